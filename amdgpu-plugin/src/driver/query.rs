//! ROCr's `get_info` and `iterate` calls, as values.

use std::ffi::c_void;

use hsa_sys::*;
use plugin_api::{Code, Error, Result};

use super::Driver;

/// A type for which any bytes are a value.
pub(crate) trait Plain: Copy {}
impl Plain for i8 {}
impl Plain for u8 {}
impl Plain for u16 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for usize {}
impl<T: Plain, const N: usize> Plain for [T; N] {}

/// The callback of ROCr's `iterate` functions.
type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

impl Driver {
    /// Reads an attribute that every ROCr has.
    pub fn get<T: Plain>(
        &self,
        subject: &str,
        attribute: u32,
        call: impl FnOnce(*mut c_void) -> hsa_status_t,
    ) -> Result<T> {
        let unknown = || {
            Error::new(
                Code::FAILED,
                format!("ROCr knows no attribute {attribute:#x} of {subject}"),
            )
        };
        self.get_newer(subject, attribute, call)?
            .ok_or_else(unknown)
    }

    /// Reads an attribute, or gives `None` if it is newer than the library.
    pub fn get_newer<T: Plain>(
        &self,
        subject: &str,
        attribute: u32,
        call: impl FnOnce(*mut c_void) -> hsa_status_t,
    ) -> Result<Option<T>> {
        // More than any attribute needs, so that a wrong `T` cannot make ROCr overrun it.
        let mut room = [0u64; 32];
        const { assert!(size_of::<T>() <= 256) };
        let status = call(room.as_mut_ptr().cast());
        if status == HSA_STATUS_ERROR_INVALID_ARGUMENT {
            return Ok(None);
        }
        self.check(
            status,
            format_args!("cannot read attribute {attribute:#x} of {subject}"),
        )?;
        // SAFETY: `T` fits, and is plain.
        Ok(Some(unsafe { room.as_ptr().cast::<T>().read() }))
    }

    /// Gives everything that `iterate` visits.
    pub fn list<T>(
        &self,
        doing: &str,
        iterate: impl FnOnce(Visitor<T>, *mut c_void) -> hsa_status_t,
    ) -> Result<Vec<T>> {
        unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
            // SAFETY: `items` is the vector below, which nothing else uses meanwhile.
            unsafe { (*items.cast::<Vec<T>>()).push(item) };
            HSA_STATUS_SUCCESS
        }
        self.produce(doing, |items: *mut Vec<T>| {
            iterate(Some(push::<T>), items.cast())
        })
    }
}
