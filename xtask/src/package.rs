//! `cargo xtask package`: the dist tree as a tarball and as a Debian package.

use crate::{dist, files};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::run as output_of;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Readable by all, whatever the umask was.
const MODES: &str = "u=rwX,go=rX";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Tarball,
    Deb,
}

#[derive(clap::Args)]
pub struct Options {
    /// Make only this one
    only: Option<Format>,
    /// The folder to write them to [default: target/package]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    // A fresh tree, since `target/dist` may hold old files and plugins that someone has put there.
    let scratch = tempfile::tempdir()?;
    let dist = match std::env::var_os("OUTBOARD_DIST") {
        Some(dist) => dist.into(),
        None => dist::build_in(scratch.path().into())?,
    };
    let out = options.out.clone();
    let out = std::path::absolute(out.unwrap_or(toolchain::target_dir().join("package")))?;
    fs::create_dir_all(&out)?;
    if options.only != Some(Format::Deb) {
        println!("{}", tarball(&dist, &out)?.display());
    }
    if options.only != Some(Format::Tarball) {
        println!("{}", deb(&dist, &out)?.display());
    }
    Ok(())
}

fn tarball(dist: &Path, out: &Path) -> Result<PathBuf> {
    let (scratch, name) = (tempfile::tempdir()?, format!("outboard-{VERSION}"));
    copy_tree(dist, &scratch.path().join(&name))?;
    let tarball = out.join(format!("{name}-x86_64-linux.tar.gz"));
    output_of(
        Command::new("tar")
            .args(["--owner=0", "--group=0", "--sort=name", "--mode", MODES])
            .arg("-czf")
            .arg(&tarball)
            .arg(name)
            .current_dir(&scratch),
    )?;
    Ok(tarball)
}

/// The tree goes to `/usr/lib/outboard`, where the dynamic linker does not look, so the system's
/// libomptarget stays the default.
fn deb(dist: &Path, out: &Path) -> Result<PathBuf> {
    toolchain::apt::install(&["dpkg-dev"])?;
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("debian/outboard");
    let (usr, tree) = (root.join("usr"), root.join("usr/lib/outboard"));
    copy_tree(dist, &tree)?;

    files::symlink("../lib/outboard/bin/outboard", &usr.join("bin/outboard"))?;
    let cmake = usr.join("lib/cmake/Outboard");
    files::symlink("../outboard/lib/cmake/Outboard", &cmake)?;
    let pkg_config = dist::template("outboard.pc")?.replace("/../..", "/../outboard");
    files::write(&usr.join("lib/pkgconfig/outboard.pc"), pkg_config)?;
    let share = usr.join("share");
    fs::rename(tree.join("share"), &share)?;
    fs::rename(
        share.join("zsh/site-functions"),
        share.join("zsh/vendor-completions"),
    )?;
    output_of(
        Command::new("gzip")
            .arg("-9n")
            .arg(share.join("man/man1/outboard.1")),
    )?;
    let licences = ["LICENSE-MIT", "LICENSE-APACHE", "LICENSE-THIRD-PARTY"]
        .map(|name| fs::read_to_string(tree.join(name)));
    let licences: String = licences.into_iter().collect::<Result<_, _>>()?;
    let copyright = format!(
        "Outboard is under either of the first two licences. The rest are those of crates that it uses.\n\n{licences}"
    );
    files::write(&share.join("doc/outboard/copyright"), copyright)?;

    let usage = output_of(Command::new("du").arg("-sk").arg(&usr))?;
    let control = dist::template("control")?
        .replace("@KIB@", usage.split('\t').next().unwrap_or_default())
        .replace("@DEPENDS@", &dependencies(scratch.path(), &tree)?);
    files::write(&root.join("DEBIAN/control"), control)?;

    let deb = out.join(format!("outboard_{VERSION}_amd64.deb"));
    output_of(Command::new("chmod").args(["-R", MODES]).arg(&root))?;
    output_of(
        Command::new("dpkg-deb")
            .args(["--root-owner-group", "-Zgzip", "-z6", "--build"])
            .args([&root, &deb]),
    )?;
    Ok(deb)
}

/// The packages that the executables and libraries in `tree` need, as a `Depends` field.
fn dependencies(source: &Path, tree: &Path) -> Result<String> {
    // The tool runs only in a folder that looks like a source package.
    files::write(&source.join("debian/control"), "")?;
    let answer = output_of(
        Command::new("dpkg-shlibdeps")
            .arg("-O")
            .args(dist::binaries().map(|path| tree.join(path)))
            .current_dir(source),
    )?;
    let field = answer.trim().strip_prefix("shlibs:Depends=");
    Ok(field.context("dpkg-shlibdeps named no packages")?.into())
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    output_of(Command::new("cp").arg("-R").arg(from.join(".")).arg(to))?;
    Ok(())
}
