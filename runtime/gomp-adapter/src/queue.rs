//! A queue, with the memory that its kernels use in turn.

use cuda_extension::StreamKind;
use outboard::direct::{BatchingQueue, MergeHint};
use outboard::{Address, Buffer, MemoryKind};

use crate::device::Device;
use crate::gcn::Console;
use crate::image::Kernel;
use crate::nvptx::Stream;
use crate::report::Outcome;
use crate::target::{Geometry, Model};
use crate::tools::Launches;

pub(crate) struct Queue {
    // Declared first, so that it drains before the memory below is freed.
    pub(crate) work: BatchingQueue,
    /// Its `CUstream`, on an NVIDIA GPU.
    pub(crate) stream: Stream,
    /// Stacks and arenas. Between runs the device's cache has them, and may release them.
    scratch: Option<Buffer>,
    /// The addresses that an OpenACC kernel gets under libgomp 12.
    arguments: Option<Buffer>,
    pub(crate) console: Option<Console>,
    profiled: Option<Launches>,
}

impl Queue {
    /// The kind applies on an NVIDIA GPU.
    pub(crate) fn new(device: &Device, kind: StreamKind) -> Outcome<Self> {
        let create = || BatchingQueue::new(&device.handle);
        let mut work = match device.target.cuda() {
            Some(cuda) => cuda.with_streams(kind, create),
            None => create(),
        }?;
        let stream = device.target.cuda().map(|_| Stream::new(work.native()));
        Ok(Self {
            profiled: Launches::new(device.index, &mut work),
            work,
            stream: stream.unwrap_or_default(),
            scratch: None,
            arguments: None,
            console: None,
        })
    }

    /// The address of one of the queue's buffers, which is replaced if it is too small.
    fn reserve(
        &mut self,
        which: fn(&mut Self) -> &mut Option<Buffer>,
        bytes: usize,
    ) -> Outcome<Address> {
        if let Some(buffer) = which(self) {
            if buffer.size() >= bytes {
                return Ok(buffer.address());
            }
            self.work.wait()?;
            *which(self) = None;
        }
        let buffer = self.work.device().allocate(MemoryKind::DEVICE, bytes)?;
        Ok(which(self).insert(buffer).address())
    }

    /// Queues the upload of a kernel's addresses, and says where they will be.
    pub(crate) fn upload_arguments(&mut self, addresses: &[Address]) -> Outcome<Address> {
        let bytes = size_of_val(addresses);
        if bytes == 0 {
            return Ok(0);
        }
        let table = self.reserve(
            |queue| &mut queue.arguments,
            bytes.next_power_of_two().max(4096),
        )?;
        // SAFETY: the queue holds the table, and releases the source below.
        unsafe {
            self.work
                .upload(table, addresses.as_ptr().cast(), bytes, MergeHint::NONE)
        }?;
        self.work.release_sources()?;
        Ok(table)
    }

    /// # Safety
    /// The kernel is sound for `data`, and both last until the queue has finished.
    pub(crate) unsafe fn launch(
        &mut self,
        device: &Device,
        kernel: &Kernel,
        geometry: Geometry,
        data: Address,
    ) -> Outcome {
        log::debug!("launching {} with {geometry:?}", kernel.name);
        let scratch = match device.target.scratch_bytes(geometry) {
            0 => 0,
            bytes => self.reserve(|queue| &mut queue.scratch, bytes)?,
        };
        // SAFETY: as the caller promises, and the queue holds the scratch memory.
        unsafe { device.target.launch(self, kernel, geometry, data, scratch) }?;
        if let Some(launches) = &mut self.profiled {
            launches.push((geometry.model != Model::Startup).then_some(kernel));
        }
        Ok(())
    }

    /// Returns when all work is complete, and its output is printed.
    pub(crate) fn finish(&mut self) -> Outcome {
        let waited = self.work.wait();
        self.scratch = None;
        if let Some(launches) = &mut self.profiled {
            launches.record(&mut self.work);
        }
        // After one thread's `abort` the others may fault, and the first cause is the better one.
        self.console.as_mut().map_or(Ok(()), Console::finish)?;
        Ok(waited?)
    }
}
