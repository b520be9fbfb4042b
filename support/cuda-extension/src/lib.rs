//! What the CUDA plugin offers beyond the plugin ABI: the driver's linker, some of its figures, and
//! the order with streams that are not the plugin's. The adapter for libgomp needs them.
//!
//! The two ship together, so the table is private and may change in any release.

use std::ffi::{CStr, c_int, c_void};

/// The extension's name.
pub const NAME: &CStr = c"outboard.cuda";

/// A `CUcontext` or a `CUstream`. A null stream is the legacy default stream.
pub type Handle = *mut c_void;

/// Receives a call's result, or the text of its error. The bytes last only for that call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Reply {
    pub receiver: *mut c_void,
    pub send: unsafe extern "C" fn(receiver: *mut c_void, bytes: *const u8, length: usize),
}

/// PTX text. Its length includes its terminator.
#[repr(C)]
pub struct Object {
    pub text: *const u8,
    pub bytes: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Properties {
    pub clock_khz: u32,
    pub registers_per_unit: u32,
    pub blocks_per_unit: u32,
    /// A thousand times the major version of CUDA, plus ten times the minor.
    pub driver_version: u32,
}

/// What a queue is to the driver.
///
/// Any but the first kind is waited for inside the driver, as with GCC's plugin, unless waits are
/// passive. That is 2 µs quicker than polling where a kernel may print, as all of GCC's OpenMP may.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    NonBlocking,
    /// The legacy default stream waits for it, and it waits for that.
    Blocking,
    /// The legacy default stream itself.
    Default,
}

/// A function with a reply takes a live context, and returns false after it has sent an error.
#[repr(C)]
pub struct Table {
    pub size: u32,
    /// Compiles and links objects, and sends the cubin. A negative level of optimization leaves the
    /// driver's default.
    pub link: unsafe extern "C" fn(Handle, *const Object, usize, level: c_int, Reply) -> bool,
    pub describe: unsafe extern "C" fn(Handle, device: c_int, &mut Properties, Reply) -> bool,
    pub free_memory: unsafe extern "C" fn(Handle, bytes: &mut usize, Reply) -> bool,
    /// Says, without blocking, whether all of a stream's work is complete.
    pub is_idle: unsafe extern "C" fn(Handle, stream: Handle, idle: &mut bool, Reply) -> bool,
    /// Makes the later work of `second` wait for the work that `first` has now.
    pub order: unsafe extern "C" fn(Handle, first: Handle, second: Handle, Reply) -> bool,
    /// Makes the context current for good, unless the thread's is of the same device.
    pub attach: unsafe extern "C" fn(Handle, device: c_int, Reply) -> bool,
    /// Chooses what the queues that this thread creates from now on are.
    pub choose_streams: extern "C" fn(StreamKind),
}

impl Reply {
    /// Makes one call of the table, and gives what it sent.
    pub fn capture(call: impl FnOnce(Self) -> bool) -> Result<Vec<u8>, String> {
        unsafe extern "C" fn send(receiver: *mut c_void, bytes: *const u8, length: usize) {
            // SAFETY: the receiver is the vector below, and the sender vouches for the bytes.
            unsafe { *receiver.cast() = std::slice::from_raw_parts(bytes, length).to_vec() }
        }
        let mut sent = Vec::<u8>::new();
        let receiver = (&raw mut sent).cast();
        match call(Self { receiver, send }) {
            true => Ok(sent),
            false => Err(String::from_utf8_lossy(&sent).into()),
        }
    }
}
