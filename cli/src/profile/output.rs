//! A file for a report, which no other process or run shares.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Where Open MPI, other PMIx launchers, MPICH, Cray's PALS and Slurm put the rank in the whole job.
const RANK_VARIABLES: [&str; 5] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];

pub struct Output {
    path: PathBuf,
    file: File,
    /// It was made here and is still empty, so a run that does not start leaves nothing.
    is_placeholder: bool,
}

impl Output {
    /// Creates `a.json` or `a.rank3.json`; if that exists, `a-2.json` and so on.
    pub fn claim(wanted: &Path) -> Result<Self> {
        let cannot = || format!("cannot write {wanted:?}");
        // A pipe or a terminal has nothing to lose, and a folder is refused.
        if wanted.metadata().is_ok_and(|found| !found.is_file()) {
            let file = File::create(wanted).with_context(cannot)?;
            return Ok(Self {
                path: wanted.into(),
                file,
                is_placeholder: false,
            });
        }
        let mut ranks = RANK_VARIABLES
            .iter()
            .filter_map(|name| std::env::var(name).ok()?.parse::<u32>().ok());
        let rank = ranks
            .next()
            .map(|rank| format!(".rank{rank}"))
            .unwrap_or_default();
        let (mut path, mut attempt) = (with_suffix(wanted, &rank), 1);
        loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    attempt += 1;
                    path = with_suffix(wanted, &format!("{rank}-{attempt}"));
                }
                file => {
                    return Ok(Self {
                        file: file.with_context(cannot)?,
                        path,
                        is_placeholder: true,
                    });
                }
            }
        }
    }

    /// Returns the name that the file got.
    pub fn fill(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<PathBuf> {
        self.is_placeholder = false;
        let mut out = BufWriter::new(&self.file);
        let written = write(&mut out)
            .and_then(|()| writeln!(out))
            .and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {:?}", self.path))?;
        Ok(self.path.clone())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_placeholder {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}
