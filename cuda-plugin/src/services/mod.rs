//! The optional services.

mod ordering;
mod scheduling;
pub mod timestamps;
