//! The optional services: a safe face for each, and the forms that are built from the basic calls.

mod support;

pub use support::Support;
