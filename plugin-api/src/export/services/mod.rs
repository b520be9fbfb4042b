//! One function for each sub-table, named as its field, which gives the sub-table of a device type.

mod timestamps;
mod transfers;

pub use timestamps::timestamps;
pub use transfers::transfers;
