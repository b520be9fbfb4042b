//! The files that ship with the command, found from its own place.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::environment::inherited;

/// What the dynamic linker takes for a separator or a macro in a path. It has no escapes.
const LINKER_SYNTAX: [&str; 6] = [":", ";", "${", "$ORIGIN", "$LIB", "$PLATFORM"];

pub struct Installation {
    /// The folder with the runtime and the plugins.
    pub lib: PathBuf,
}

/// A library of ours that stands in for someone else's of the same name.
pub struct StandIn {
    pub folder: PathBuf,
    name: &'static str,
    /// A link to it, with a name that no other folder has.
    alias: &'static str,
}

impl Installation {
    pub fn locate() -> Result<Self> {
        let command = std::env::current_exe().context("cannot tell where Outboard is installed")?;
        let root = command.ancestors().nth(2).unwrap_or(Path::new("/"));
        Ok(Self {
            lib: root.join("lib"),
        })
    }

    pub fn runtime(&self) -> StandIn {
        StandIn {
            folder: self.lib.clone(),
            name: "libomptarget.so.19.1",
            alias: "liboutboard_runtime.so",
        }
    }

    pub fn simulator(&self) -> StandIn {
        StandIn {
            folder: self.lib.join("simulator"),
            name: "libhsa-runtime64.so.1",
            alias: "liboutboard_simulator.so",
        }
    }

    /// The absolute path of a plugin's file. Anything with a slash is a path, and all else a name.
    pub fn plugin(&self, wanted: &OsStr) -> Result<PathBuf> {
        if wanted.as_bytes().contains(&b'/') {
            let file = std::fs::metadata(wanted);
            let file = file.with_context(|| format!("cannot use the plugin {wanted:?}"))?;
            ensure!(file.is_file(), "the plugin {wanted:?} is not a file");
            return Ok(std::path::absolute(wanted)?);
        }
        let name = OsString::from_iter(["liboutboard_plugin_".as_ref(), wanted, ".so".as_ref()]);
        let mut folders = inherited("OUTBOARD_PLUGIN_PATH", b":");
        folders.push(self.lib.clone());
        match folders
            .iter()
            .map(|folder| folder.join(&name))
            .find(|file| file.is_file())
        {
            Some(file) => Ok(std::path::absolute(file)?),
            None => {
                bail!("there is no plugin named {wanted:?} in {folders:?}; a path needs a slash")
            }
        }
    }
}

impl StandIn {
    /// Fails unless the dynamic linker can be pointed at it. Otherwise a program would quietly get
    /// the library that it stands in for.
    pub fn check(&self) -> Result<()> {
        let (folder, file) = (&self.folder, self.folder.join(self.name));
        ensure!(
            file.is_file(),
            "the installation is incomplete: {file:?} is missing"
        );
        let text = folder.to_string_lossy();
        if let Some(syntax) = LINKER_SYNTAX.iter().find(|&syntax| text.contains(syntax)) {
            bail!(
                "the dynamic linker cannot search {folder:?}, because of its {syntax:?}; move Outboard"
            );
        }
        Ok(())
    }

    /// How `LD_PRELOAD` names it. That list is split at spaces too, so a folder with a space is
    /// reached through the library path.
    pub fn preload_entry(&self) -> PathBuf {
        if self.folder.as_os_str().as_bytes().contains(&b' ') {
            self.alias.into()
        } else {
            self.folder.join(self.name)
        }
    }

    /// Whether an entry of `LD_PRELOAD` is this library, or a rival for its name.
    pub fn replaces(&self, entry: &Path) -> bool {
        let stem = |path: &Path| {
            let name = path.file_name()?.as_bytes();
            name.split(|&byte| byte == b'.').next().map(<[u8]>::to_vec)
        };
        [self.name, self.alias]
            .iter()
            .any(|name| stem(name.as_ref()) == stem(entry))
    }
}
