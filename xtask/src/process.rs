//! Running other programs.

use anyhow::{Context, Result, ensure};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `main` reads it first: a task that runs cargo may relink this file, and the kernel then adds
/// " (deleted)" to its name.
pub static THIS_PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_exe().expect("/proc names the running program"));

/// Runs `command` on our own streams. A failure is an error.
pub fn run_visibly(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

/// `LD_LIBRARY_PATH` with `folders` in front. What it held stays, since a GPU's driver may be there.
pub fn library_path(folders: &[impl AsRef<Path>]) -> Result<OsString> {
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|folder| !folder.as_os_str().is_empty());
    let folders = folders.iter().map(|folder| folder.as_ref().to_owned());
    Ok(env::join_paths(folders.chain(inherited))?)
}
