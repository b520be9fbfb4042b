//! The optional services.

mod managed;
mod memory;
mod ordering;
mod scheduling;
pub mod timestamps;
mod transfers;
mod virtual_memory;
