//! Builds plugins as their authors would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{shipped, source};

pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

fn run(command: &mut Command) {
    toolchain::run(command).unwrap_or_else(|error| panic!("{error}"));
}

fn file_name(plugin: &str) -> String {
    format!("liboutboard_plugin_{plugin}.so")
}

/// Compiles `arguments`, strictly, into the file in `folder` that a plugin called `name` has.
pub fn c_library(folder: &Path, name: &str, arguments: &[String]) -> PathBuf {
    let library = folder.join(file_name(name));
    run(Command::new("cc")
        .args(["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"])
        .args(["-shared", "-fPIC", "-pthread", "-fvisibility=hidden"])
        .args(arguments)
        .arg("-o")
        .arg(&library));
    library
}

/// Compiles a file of the checkout against the header in `include`, and nothing else of ours.
pub fn c_plugin(folder: &Path, name: &str, file: &str, include: &Path) -> PathBuf {
    let include = format!("-I{}", include.display());
    c_library(folder, name, &[include, source(file).display().to_string()])
}

/// The host plugin, changed by a function of `fixtures/altered.c`.
pub fn altered(folder: &Path, alteration: &str) -> PathBuf {
    let arguments = [
        format!("-DBASE={:?}", shipped("lib").join(file_name("host"))),
        format!("-DALTERATION={alteration}"),
        format!("-I{}", shipped("include").display()),
        source("loader-tests/fixtures/altered.c")
            .display()
            .to_string(),
    ];
    c_library(folder, alteration, &arguments)
}

/// Copies a crate of the checkout into `folder`, and builds it there.
pub fn rust_plugin(folder: &Path, name: &str, package: &str) -> PathBuf {
    let copy = folder.join(name);
    run(Command::new("cp").arg("-R").arg(source(package)).arg(&copy));
    // The same versions as the workspace's, which are therefore already downloaded.
    fs::copy(source("Cargo.lock"), copy.join("Cargo.lock")).unwrap();
    let manifest = fs::read_to_string(copy.join("Cargo.toml")).unwrap();
    let plugin_api = format!("{:?}", source("plugin-api"));
    let manifest = manifest.replace("\"../../plugin-api\"", &plugin_api);
    fs::write(copy.join("Cargo.toml"), manifest).unwrap();

    let target = toolchain::target_dir().join("outside");
    run(Command::new(env!("CARGO"))
        .args(["build", "--offline", "--target-dir"])
        .arg(&target)
        .current_dir(&copy));
    let plugin = folder.join(file_name(name));
    fs::copy(target.join("debug").join(file_name(name)), &plugin).unwrap();
    plugin
}
