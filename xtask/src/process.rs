//! Running other programs.

use anyhow::{Context, Result, ensure};
use std::process::Command;

/// Runs `command` on our own streams. A failure is an error.
pub fn run_visibly(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
