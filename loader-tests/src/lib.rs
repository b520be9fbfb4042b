//! Builds plugins outside the workspace, and runs the `outboard` command on them.

mod build;
mod command;

pub use build::{altered, c_library, c_plugin, rust_plugin, scratch};
pub use command::{Run, conform, outboard};

use std::path::PathBuf;

/// A file of the checkout.
pub fn source(path: &str) -> PathBuf {
    toolchain::workspace_root().join(path)
}

/// A file of the dist tree.
pub fn shipped(path: &str) -> PathBuf {
    toolchain::dist().expect("the dist tree builds").join(path)
}

/// Checks that `text` has each of `parts`.
#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
