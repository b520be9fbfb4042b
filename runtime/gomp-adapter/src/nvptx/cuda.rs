//! The CUDA plugin's extension, for one device.

use std::ffi::{c_int, c_void};

use cuda_extension::{Handle, Object, Properties, Reply, StreamKind, Table};

use crate::report::{Failure, Outcome};

/// A `CUstream` that the driver or the program has vouched for.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stream(usize);

impl Stream {
    /// The legacy default stream. It is idle only when every blocking stream is too.
    pub(crate) const DEFAULT: Self = Self(0);

    pub(crate) fn new(handle: *mut c_void) -> Self {
        Self(handle as usize)
    }
}

pub(crate) struct Cuda {
    table: &'static Table,
    context: usize,
    /// The `CUdevice`.
    pub(crate) device: c_int,
}

impl Cuda {
    /// The device must stay open for as long as this is used.
    pub(crate) fn new(plugin: &outboard::Plugin, device: &outboard::Device) -> Outcome<Self> {
        let table = plugin.extension(&cuda_extension::NAME.to_string_lossy());
        // SAFETY: an extension starts with its size, and lasts as long as the process.
        let table = table
            .filter(|table| unsafe { table.cast::<u32>().read() } as usize == size_of::<Table>());
        let table = table.ok_or_else(|| {
            Failure::other(format!(
                "{:?} is from another version of Outboard",
                plugin.path()
            ))
        })?;
        let (handle, context) = device.native();
        Ok(Self {
            // SAFETY: the name and the size say that it is this table.
            table: unsafe { table.cast().as_ref() },
            context: context as usize,
            device: handle as c_int,
        })
    }

    fn call(&self, function: impl FnOnce(&Table, Handle, Reply) -> bool) -> Outcome<Vec<u8>> {
        Reply::capture(|reply| function(self.table, self.context as Handle, reply))
            .map_err(Failure::other)
    }

    /// Leaves a context of this GPU current on the thread, as GCC's plugin does. That is how a CUDA
    /// library comes to use the device that the program has chosen in OpenACC or OpenMP.
    pub(crate) fn attach(&self) -> Outcome {
        // SAFETY: the context is live.
        self.call(|table, context, reply| unsafe { (table.attach)(context, self.device, reply) })
            .map(drop)
    }

    /// Makes a cubin of terminated PTX texts.
    pub(crate) fn link(&self, texts: &[impl AsRef<[u8]>], level: Option<u8>) -> Outcome<Vec<u8>> {
        let object = |text: &[u8]| Object {
            text: text.as_ptr(),
            bytes: text.len(),
        };
        let objects = Vec::from_iter(texts.iter().map(|text| object(text.as_ref())));
        let level = level.map_or(-1, c_int::from);
        // SAFETY: the context is live, and the texts outlive the call.
        self.call(|table, context, reply| unsafe {
            (table.link)(context, objects.as_ptr(), objects.len(), level, reply)
        })
    }

    pub(crate) fn properties(&self) -> Outcome<Properties> {
        let mut properties = Properties::default();
        // SAFETY: the context is live.
        self.call(|table, context, reply| unsafe {
            (table.describe)(context, self.device, &mut properties, reply)
        })?;
        Ok(properties)
    }

    pub(crate) fn free_memory(&self) -> Outcome<usize> {
        let mut bytes = 0;
        // SAFETY: the context is live.
        self.call(|table, context, reply| unsafe {
            (table.free_memory)(context, &mut bytes, reply)
        })?;
        Ok(bytes)
    }

    pub(crate) fn is_idle(&self, stream: Stream) -> Outcome<bool> {
        let mut idle = false;
        // SAFETY: the context and the stream are live.
        self.call(|table, context, reply| unsafe {
            (table.is_idle)(context, stream.0 as Handle, &mut idle, reply)
        })?;
        Ok(idle)
    }

    /// The queues that `create` makes are streams of this kind.
    pub(crate) fn with_streams<T>(&self, kind: StreamKind, create: impl FnOnce() -> T) -> T {
        (self.table.choose_streams)(kind);
        let created = create();
        (self.table.choose_streams)(StreamKind::NonBlocking);
        created
    }

    /// Makes the later work of `second` wait for the work that `first` has now.
    pub(crate) fn order(&self, first: Stream, second: Stream) -> Outcome {
        let (first, second) = (first.0 as Handle, second.0 as Handle);
        // SAFETY: the context and the streams are live.
        self.call(|table, context, reply| unsafe { (table.order)(context, first, second, reply) })
            .map(drop)
    }
}
