//! Packages of Debian and Ubuntu, from whichever mirrors this machine uses.

use crate::{Error, Result, run, store};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Installs those of `packages` that are missing, system-wide.
pub fn install(packages: &[&str]) -> Result<()> {
    require_apt(packages)?;
    let _lock = store::lock("apt")?;
    let missing: Vec<&str> = packages
        .iter()
        .copied()
        .filter(|package| !is_installed(package))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = run(Command::new("id").arg("-u"))?.trim() == "0";
    let how = if is_root { "apt-get" } else { "sudo apt-get" };
    store::announce(&format!("installing with {how}: {}", missing.join(" ")))?;
    let apt_get = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", "-y"]);
        command
    };
    // One unreachable repository fails the update, yet the others may have all that we need.
    let updated = run(apt_get().arg("update"));
    require_offered(&missing).map_err(|error| updated.err().unwrap_or(error))?;
    run(apt_get()
        .args(["install", "--no-install-recommends"])
        .args(&missing))?;
    Ok(())
}

/// A program on `PATH`, which is installed from the package of that name if it is missing.
pub fn program(name: &str) -> Result<PathBuf> {
    match store::on_path(name) {
        Some(path) => Ok(path),
        None => install(&[name]).map(|()| name.into()),
    }
}

/// The store's folder `name`, holding the files of `packages` and nothing that they depend on.
/// This is the way to have packages that conflict with installed ones.
pub fn unpacked(name: &str, packages: &[&str]) -> Result<PathBuf> {
    store::cached_folder(name, |folder| {
        require_apt(packages)?;
        store::announce(&format!(
            "unpacking into {}: {}",
            folder.display(),
            packages.join(" ")
        ))?;
        let apt = PrivateApt::new("deb")?;
        let downloads = tempfile::tempdir()?;
        require_offered_by(|| apt.command("apt-cache"), packages)?;
        run(apt
            .command("apt-get")
            .arg("download")
            .args(packages)
            .current_dir(&downloads))?;
        for archive in fs::read_dir(&downloads)? {
            run(Command::new("dpkg")
                .arg("-x")
                .arg(archive?.path())
                .arg(folder))?;
        }
        Ok(())
    })
}

/// The store's folder `name`, holding the folder `path` of a source package's upstream tarball,
/// under that same path.
pub fn source(name: &str, package: &str, path: &str) -> Result<PathBuf> {
    store::cached_folder(name, |folder| {
        require_apt(&[package])?;
        store::announce(&format!(
            "unpacking into {}: {path} of the source package {package}",
            folder.display()
        ))?;
        let downloads = tempfile::tempdir()?;
        run(PrivateApt::new("deb-src")?
            .command("apt-get")
            .args(["source", "--download-only", package])
            .current_dir(&downloads))?;
        let tarball = fs::read_dir(&downloads)?
            .filter_map(|entry| Some(entry.ok()?.path()))
            .find(|path| path.to_string_lossy().ends_with(".orig.tar.xz"))
            .ok_or_else(|| Error::Failed(format!("{package} has no upstream tarball")))?;
        fs::create_dir(folder)?;
        run(Command::new("tar")
            .arg("-xf")
            .arg(tarball)
            .args(["--no-same-owner", "--strip-components=1", "--wildcards"])
            .args(["--no-wildcards-match-slash", &format!("*/{path}")])
            .current_dir(folder))?;
        Ok(())
    })
}

fn require_apt(packages: &[&str]) -> Result<()> {
    match store::on_path("apt-get") {
        Some(_) => Ok(()),
        None => Err(Error::unavailable(format!(
            "this is not Debian or Ubuntu, so install what these packages hold there: {}",
            packages.join(" ")
        ))),
    }
}

fn is_installed(package: &str) -> bool {
    run(Command::new("dpkg-query").args(["-W", "-f=${db:Status-Status}", package]))
        .is_ok_and(|status| status.starts_with("installed"))
}

fn require_offered(packages: &[&str]) -> Result<()> {
    require_offered_by(|| Command::new("apt-cache"), packages)
}

fn require_offered_by(apt_cache: impl Fn() -> Command, packages: &[&str]) -> Result<()> {
    let is_offered = |package| {
        run(apt_cache().args(["show", package])).is_ok_and(|record| record.contains("Filename:"))
    };
    match packages.iter().find(|package| !is_offered(package)) {
        Some(package) => Err(Error::unavailable(format!(
            "this distribution has no package {package}"
        ))),
        None => Ok(()),
    }
}

/// An apt with fresh package lists of its own, which needs no root and changes nothing outside.
struct PrivateApt(tempfile::TempDir);

impl PrivateApt {
    /// `kind` is `deb` or `deb-src`.
    fn new(kind: &str) -> Result<Self> {
        let apt = Self(tempfile::tempdir()?);
        let targets = run(Command::new("apt-get").args([
            "indextargets",
            "--no-release-info",
            "--format",
            "$(REPO_URI) $(RELEASE) $(COMPONENT)",
            "Created-By: Packages",
        ]))?;
        let lines: BTreeSet<String> = targets
            .lines()
            .filter(|target| !target.contains("$("))
            .map(|target| format!("{kind} {target}\n"))
            .collect();
        fs::write(apt.path().join("sources.list"), String::from_iter(lines))?;
        fs::create_dir_all(apt.path().join("lists/partial"))?;
        fs::create_dir(apt.path().join("none"))?;
        // Third parties' repositories may fail here; a lack of ours shows in the next step.
        let _ = run(apt.command("apt-get").arg("update"));
        Ok(apt)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (option, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "none"),
            ("Dir::State::Lists", "lists"),
            ("Dir::Cache", "."),
        ] {
            command.arg(format!("-o{option}={}", self.path().join(name).display()));
        }
        command
    }
}
