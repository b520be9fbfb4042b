//! The optional services: a safe face for each, and the forms that are built from the basic calls.

mod support;
mod timestamps;

pub use support::Support;
pub use timestamps::{Operation, Timing};
