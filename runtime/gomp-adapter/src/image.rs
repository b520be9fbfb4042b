//! An image that is loaded on one device.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use outboard::{Address, Buffer, Code, Global, Module};

use crate::report::Outcome;
use crate::source::{self, Place};

/// The version that the compiler gave an image. It decides the layout, whatever libgomp's is.
#[derive(Clone, Copy)]
pub(crate) struct Version(pub(crate) u32);

impl Version {
    pub(crate) fn of_device_code(self) -> u32 {
        self.0 & 0xffff
    }

    /// From GCC 14 on.
    pub(crate) fn has_indirect_functions(self) -> bool {
        self.0 >> 16 >= 3
    }
}

pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) handle: outboard::Kernel,
    /// The gangs, workers and vector length that were compiled into it, or 0.
    pub(crate) sizes: [u32; 3],
    /// Its own PTX has a compare-and-swap, with which GCC combines the gangs of a reduction.
    pub(crate) may_reduce: bool,
    /// Where its image's `malloc` takes memory from, on an AMD GPU.
    pub(crate) heap: Address,
    /// The address of its image's record, in the host's program or library.
    pub(crate) record: usize,
}

impl Kernel {
    pub(crate) fn find(module: &Module, name: &str) -> outboard::Result<Self> {
        Ok(Self {
            name: name.into(),
            handle: module.kernel(name)?,
            sizes: [0; 3],
            may_reduce: false,
            heap: 0,
            record: 0,
        })
    }

    /// Where its region is. This reads the program's file.
    pub(crate) fn place(&self) -> Place {
        source::of_kernel(self.record, &self.name)
    }
}

pub(crate) struct Image {
    /// libgomp holds each by its address. A region that runs on the host, by reverse offload, has a
    /// place in the list but no kernel.
    pub(crate) kernels: Box<[Option<Kernel>]>,
    pub(crate) variables: Vec<Range<Address>>,
    /// The addresses of the functions that are declared `indirect`.
    pub(crate) indirect_functions: Vec<Address>,
    pub(crate) constructors: Option<Kernel>,
    pub(crate) destructors: Option<Kernel>,
    /// Memory that its globals point to.
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) module: Module,
}

impl Image {
    /// The variable in which libgomp stores the device's number and settings.
    pub(crate) fn settings(&self, release: u32) -> Outcome<Range<Address>> {
        let name = match release {
            12 => "__gomp_device_num",
            _ => "__gomp_additional_icvs",
        };
        Ok(optional(self.module.global(name))?.map_or(0..0, range_of))
    }
}

pub(crate) fn range_of(global: Global) -> Range<Address> {
    global.address..global.address + global.bytes
}

/// The result of looking up a symbol that an image need not have.
pub(crate) fn optional<T>(found: outboard::Result<T>) -> Outcome<Option<T>> {
    match found {
        Err(error) if error.code() == Code::NOT_FOUND => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// One of an image's tables, whose address may be null if it is empty.
///
/// # Safety
/// The table has that many entries, and its object is loaded.
pub(crate) unsafe fn table<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        // SAFETY: as the caller promises.
        _ => unsafe { std::slice::from_raw_parts(start, count) },
    }
}

/// # Safety
/// The name is terminated.
pub(crate) unsafe fn name(start: *const c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}
