//! Makes and unpacks the archives of a pack.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Compresses the folder `name` of `root`, unless that was done before for the same contents.
pub fn compress(root: &Path, name: &str) -> Result<PathBuf> {
    let tar = root.join(format!("{name}.tar"));
    toolchain::run(
        Command::new("tar")
            .args([
                "--create",
                "--sort=name",
                "--mtime=@0",
                "--owner=0",
                "--group=0",
            ])
            .args(["--exclude=*.stamp", "--exclude=__pycache__", "--file"])
            .arg(&tar)
            .arg(name)
            .current_dir(root),
    )?;
    let sum = toolchain::run(Command::new("md5sum").stdin(File::open(&tar)?))?;
    let sum = sum.split(' ').next().unwrap_or_default();
    let cache =
        toolchain::cached_folder(&format!("packed-{name}"), |new| Ok(fs::create_dir(new)?))?;
    let archive = cache.join(format!("{sum}.tar.xz"));
    if !archive.exists() {
        eprintln!("Compressing {name}");
        let mut xz = Command::new("xz");
        toolchain::run(
            xz.args(["--threads=0", "--x86", "--lzma2=preset=6"])
                .arg(&tar),
        )?;
        for old in archives_in(&cache)? {
            fs::remove_file(old)?;
        }
        crate::files::copy(&tar.with_extension("tar.xz"), &archive)?;
    }
    Ok(archive)
}

pub fn archives_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    let is_archive = |path: &PathBuf| path.to_string_lossy().ends_with(".tar.xz");
    Ok(entries.filter(is_archive).collect())
}

/// Unpacks all archives of `pack` at once. Minimal systems lack xz, but Python has it.
pub fn unpack_all(pack: &Path, root: &Path) -> Result<()> {
    let unpack = |archive: &PathBuf| {
        Command::new("python3")
            .args(["-Wignore", "-m", "tarfile", "--extract"])
            .args([archive, root])
            .spawn()
    };
    let archives = archives_in(pack)?;
    let children = Vec::from_iter(archives.iter().map(unpack));
    for (archive, child) in archives.iter().zip(children) {
        let status = child.context("cannot run python3")?.wait()?;
        ensure!(status.success(), "cannot unpack {}", archive.display());
    }
    Ok(())
}
