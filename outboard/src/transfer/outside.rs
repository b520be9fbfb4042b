//! The end of a bulk copy that is not on the device.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use plugin_api::{Code, Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Outside<'a> {
    /// Host memory at this address.
    Memory(usize),
    /// A file, from this position on.
    File(&'a File, u64),
}

impl Outside<'_> {
    /// Copies a chunk to `staged`.
    ///
    /// # Safety
    /// The chunk is valid, and `staged` has room for it that nothing else uses.
    pub(super) unsafe fn read(self, chunk: &Range<usize>, staged: *mut u8) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::Memory(host) => {
                    staged.copy_from_nonoverlapping((host + chunk.start) as *const u8, chunk.len())
                }
                Self::File(file, start) => {
                    let (room, at) = (
                        std::slice::from_raw_parts_mut(staged, chunk.len()),
                        start + chunk.start as u64,
                    );
                    file.read_exact_at(room, at)
                        .map_err(|cause| failed("read", at, &cause))?;
                }
            }
        }
        Ok(())
    }

    /// Copies a chunk from `staged`.
    ///
    /// # Safety
    /// The chunk is valid, and has arrived at `staged`.
    pub(super) unsafe fn write(self, chunk: &Range<usize>, staged: *const u8) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Self::Memory(host) => {
                    staged.copy_to_nonoverlapping((host + chunk.start) as *mut u8, chunk.len())
                }
                Self::File(file, start) => {
                    let (bytes, at) = (
                        std::slice::from_raw_parts(staged, chunk.len()),
                        start + chunk.start as u64,
                    );
                    file.write_all_at(bytes, at)
                        .map_err(|cause| failed("write", at, &cause))?;
                }
            }
        }
        Ok(())
    }
}

fn failed(doing: &str, position: u64, cause: &std::io::Error) -> Error {
    Error::new(
        Code::FAILED,
        format!("cannot {doing} the file at position {position}: {cause}"),
    )
}
