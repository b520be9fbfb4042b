//! The notices of the crates that are linked into what we ship.

use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each licence text in these crates' folders, once, under the names of the crates that have it.
pub fn of<'a>(crates: impl Iterator<Item = &'a Path>) -> Result<String> {
    let mut texts = BTreeMap::<_, BTreeSet<_>>::new();
    for folder in crates {
        for file in fs::read_dir(folder)? {
            let file = file?;
            let name = file.file_name().to_string_lossy().to_uppercase();
            let is_notice = ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"]
                .iter()
                .any(|start| name.starts_with(start));
            if is_notice && file.path().is_file() {
                let holders = texts.entry(fs::read_to_string(file.path())?).or_default();
                holders.extend(folder.file_name().map(|name| name.to_string_lossy()));
            }
        }
    }
    let section =
        |(text, holders)| format!("==== {}\n\n{text}\n", Vec::from_iter(holders).join(", "));
    Ok(texts.into_iter().map(section).collect())
}
