//! The optional services.

pub mod timestamps;
