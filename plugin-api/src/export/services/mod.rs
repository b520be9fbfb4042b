//! One function for each sub-table, named as its field, which gives the sub-table of a device type.

mod managed;
mod ordering;
mod scheduling;
mod timestamps;
mod transfers;
mod virtual_memory;

pub use managed::managed;
pub use ordering::ordering;
pub use scheduling::scheduling;
pub use timestamps::timestamps;
pub use transfers::transfers;
pub use virtual_memory::virtual_memory;
