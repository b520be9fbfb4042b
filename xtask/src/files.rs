//! Writing files that other processes may be using: each is replaced in one step, or left alone.

use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let contents = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
    if !to.is_symlink() && fs::read(to).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    replace(to, |new| fs::copy(from, new).map(drop))
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace(path, |new| fs::write(new, contents))
}

pub fn symlink(target: impl AsRef<Path>, link: &Path) -> Result<()> {
    replace(link, |new| std::os::unix::fs::symlink(target, new))
}

fn replace(path: &Path, create: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let folder = path.parent().context("a file needs a folder")?;
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let new = scratch.path().join("new");
    create(&new)
        .and_then(|()| fs::rename(&new, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
