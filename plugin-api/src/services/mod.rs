//! The traits of the optional services.
//!
//! A plugin's [`Device`](crate::Device) implements those that it has. The plugin names their
//! sub-tables in [`export_plugin!`](crate::export_plugin), and sets their bits in each
//! [`DeviceInfo::services`](crate::DeviceInfo::services). Each method stands for the sub-table's
//! function of the same name, where its contract is written.

mod managed;
mod ordering;
mod scheduling;
mod timestamps;
mod transfers;
mod virtual_memory;

pub use managed::Managed;
pub use ordering::Ordering;
pub use scheduling::{QueueOptions, Scheduling};
pub use timestamps::Timestamps;
pub use transfers::Transfers;
pub use virtual_memory::{Physical, VirtualMemory};
