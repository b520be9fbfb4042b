//! Keeps panics on this side of the table, and turns values into handles and back.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::{Code, ErrorInfo};
use crate::error::{Error, Result};

/// Runs a fallible call, and reports its error or panic through `error`.
#[inline]
pub(super) unsafe fn guard(error: *mut ErrorInfo, call: impl FnOnce() -> Result<()>) -> Code {
    let failure = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => return Code::OK,
        Ok(Err(failure)) => failure,
        Err(panic) => panicked(&*panic),
    };
    // SAFETY: `error` is the table's error argument.
    unsafe { failure.write(error) }
}

/// As [`guard`], for a call that yields one value.
#[inline]
pub(super) unsafe fn produce<T>(
    output: *mut T,
    error: *mut ErrorInfo,
    call: impl FnOnce() -> Result<T>,
) -> Code {
    // SAFETY: `output` and `error` are the table's output arguments.
    unsafe { guard(error, || call().map(|value| output.write(value))) }
}

/// Runs a call that has no way to report an error, so a panic is logged.
pub(super) fn contain<T>(fallback: T, call: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        log::error!("{}", panicked(&*panic));
        fallback
    })
}

#[cold]
fn panicked(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    Error::new(Code::INTERNAL, format!("the plugin panicked: {text}"))
}

pub(super) fn into_handle<T, Handle>(value: T) -> *mut Handle {
    Box::into_raw(Box::new(value)).cast()
}

pub(super) unsafe extern "C" fn release<T, Handle>(handle: *mut Handle) {
    // SAFETY: the handle came from `into_handle`, and is released once.
    contain((), || drop(unsafe { Box::from_raw(handle.cast::<T>()) }));
}

/// A slice from C, where an empty one may be null.
pub(super) unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    if length == 0 {
        &[]
    } else {
        // SAFETY: the table's caller vouches for `length` elements.
        unsafe { std::slice::from_raw_parts(start, length) }
    }
}
