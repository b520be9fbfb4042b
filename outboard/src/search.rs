//! Where plugins are looked for. The working directory is never one of the places.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use plugin_api::{Code, Error, Result};

const PREFIX: &str = "liboutboard_plugin_";
const SUFFIX: &str = ".so";

/// The absolute folders of `OUTBOARD_PLUGIN_PATH`, then the one beside the runtime.
#[must_use]
pub fn plugin_folders() -> Vec<PathBuf> {
    let listed = list_variable("OUTBOARD_PLUGIN_PATH")
        .into_iter()
        .filter(|folder| {
            if folder.is_relative() {
                log::warn!("OUTBOARD_PLUGIN_PATH: ignoring {folder:?}, which is not absolute");
            }
            folder.is_absolute()
        });
    listed.chain(home_folder()).collect()
}

/// The plugins that `OUTBOARD_PLUGINS` selects, or else every plugin in the folders. Of two files
/// with one name, the one in the earlier folder wins.
#[must_use]
pub fn plugin_paths() -> Vec<Result<PathBuf>> {
    let selected = list_variable("OUTBOARD_PLUGINS");
    if !selected.is_empty() {
        return selected
            .iter()
            .map(|choice| locate(choice.as_os_str()))
            .collect();
    }
    let mut by_name = BTreeMap::new();
    for entry in plugin_folders()
        .iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten()
    {
        let name = entry.file_name();
        if name.as_bytes().starts_with(PREFIX.as_bytes())
            && name.as_bytes().ends_with(SUFFIX.as_bytes())
        {
            by_name.entry(name).or_insert_with(|| entry.path());
        }
    }
    by_name.into_values().map(Ok).collect()
}

/// The file of a plugin that is given by path (anything with a `/`) or by name.
pub fn locate(choice: &OsStr) -> Result<PathBuf> {
    if choice.as_bytes().contains(&b'/') {
        return Ok(choice.into());
    }
    let file = format!("{PREFIX}{}{SUFFIX}", choice.display());
    let folders = plugin_folders();
    folders
        .iter()
        .map(|folder| folder.join(&file))
        .find(|path| path.exists())
        .ok_or_else(|| {
            let message =
                format!("no plugin is named {choice:?}: {file:?} is in none of {folders:?}");
            Error::new(Code::NOT_FOUND, message)
        })
}

fn list_variable(name: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(name).unwrap_or_default();
    std::env::split_paths(&value)
        .filter(|entry| !entry.as_os_str().is_empty())
        .collect()
}

/// The file that holds this code, by the name under which it was loaded.
#[must_use]
pub fn own_file() -> Option<PathBuf> {
    containing_object(own_file as *const () as usize).map(|(_, name)| name)
}

/// The folder of the shared library that holds this code; for a program, its `../lib`.
fn home_folder() -> Option<PathBuf> {
    let (base, name) = containing_object(home_folder as *const () as usize)?;
    // SAFETY: reading the auxiliary vector has no preconditions.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    if containing_object(program_headers as usize).is_some_and(|program| program.0 == base) {
        return Some(
            std::env::current_exe()
                .ok()?
                .parent()?
                .parent()?
                .join("lib"),
        );
    }
    name.canonicalize().ok()?.parent().map(Path::to_owned)
}

fn containing_object(address: usize) -> Option<(usize, PathBuf)> {
    // SAFETY: `Dl_info` is plain pointers, and on success its name is a terminated string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &raw mut info) != 0).then(|| {
            let name = OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes());
            (info.dli_fbase as usize, name.into())
        })
    }
}
