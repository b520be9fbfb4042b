//! Calling cargo.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(toolchain::workspace_root());
    command
}

/// What one build made.
pub struct Artifacts(Vec<Artifact>);

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
}

/// Runs `cargo build` with `arguments`.
pub fn build<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<Artifacts> {
    let output = command()
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "the build failed");
    let messages = output.stdout.split(|&byte| byte == b'\n');
    let artifacts = messages.filter_map(|message| serde_json::from_slice(message).ok());
    Ok(Artifacts(artifacts.collect()))
}

impl Artifacts {
    /// The folders of the registry's crates that went into the build.
    pub fn outside_crates(&self) -> impl Iterator<Item = &Path> {
        let outside = self
            .0
            .iter()
            .filter(|artifact| artifact.package_id.starts_with("registry+"));
        outside.filter_map(|artifact| artifact.manifest_path.parent())
    }

    /// The executable or shared library of the workspace's `package`.
    pub fn of(&self, package: &str) -> Result<&Path> {
        let manifest = Path::new(package).join("Cargo.toml");
        let is_library = |file: &&PathBuf| file.extension().is_some_and(|kind| kind == "so");
        self.0
            .iter()
            .filter(|artifact| artifact.manifest_path.ends_with(&manifest))
            .find_map(|artifact| {
                let library = artifact.filenames.iter().find(is_library);
                artifact.executable.as_ref().or(library)
            })
            .map(PathBuf::as_path)
            .with_context(|| format!("{package} built no executable or shared library"))
    }
}
