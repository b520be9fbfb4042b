//! One function for each sub-table, named as its field, which gives the sub-table of a device type.

mod transfers;

pub use transfers::transfers;
