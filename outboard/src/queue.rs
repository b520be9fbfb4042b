//! Queues and events, with checked ranges, and memory that is kept alive while it is in flight.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use plugin_api::{Address, Launch, Result};

use crate::services::{Group, Watcher};
use crate::transfer::{Placement, Stream};
use crate::{Buffer, Device, Kernel, invalid, raw};

/// Copies and launches that take effect one after another. Dropping it waits for them.
pub struct Queue {
    // Declared first, so that the work has drained before what it uses is let go.
    pub(crate) stream: Stream,
    pub(crate) group: Group,
    pub(crate) watcher: Option<Watcher>,
    pub(crate) has_options: bool,
    in_flight: Vec<Arc<dyn Any + Send + Sync>>,
}

/// A point in a [`Queue`] that the host and other queues can wait for. It outlives the queue.
pub struct Event(pub(crate) raw::Event);

impl Queue {
    pub(crate) fn new(stream: Stream) -> Self {
        Self {
            stream,
            group: Group::default(),
            watcher: None,
            has_options: false,
            in_flight: Vec::new(),
        }
    }

    /// The device that it runs on.
    #[must_use]
    pub fn device(&self) -> &Device {
        self.stream.device()
    }

    /// Queues a copy of `bytes` into a buffer. The slice is free again on return.
    pub fn write(&mut self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        let address = self.claim(buffer, offset, bytes.len())?;
        // SAFETY: the buffer is held, and the stream is done with the slice before this returns.
        let queued = unsafe { self.write_raw(address, bytes.as_ptr(), bytes.len()) };
        queued.and(self.stream.release_sources())
    }

    /// Copies out of a buffer, after all earlier work, and returns when the bytes have arrived.
    pub fn read(&mut self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let address = self.claim(buffer, offset, bytes.len())?;
        // SAFETY: the buffer is held, and the wait ends the stream's use of the slice.
        let queued = unsafe { self.read_raw(bytes.as_mut_ptr(), address, bytes.len()) };
        queued.and(self.wait())
    }

    /// Queues a copy from a buffer of this device to a buffer of any device, of any plugin. A copy
    /// between devices may block.
    pub fn copy(
        &mut self,
        to: &Buffer,
        to_offset: usize,
        from: &Buffer,
        from_offset: usize,
        bytes: usize,
    ) -> Result<()> {
        let destination = to.range(to_offset, bytes)?;
        let source = self.claim(from, from_offset, bytes)?;
        if to.device() == from.device() && destination.abs_diff(source) < bytes as u64 {
            return Err(invalid(format!("the two ranges of {bytes} bytes overlap")));
        }
        self.keep(to);
        // SAFETY: both ranges lie in buffers that are held, and they do not overlap.
        unsafe { self.stream.copy(to.device(), destination, source, bytes) }
    }

    /// Queues a copy from any host memory to any address of this device.
    ///
    /// # Safety
    /// Both ranges stay valid, and the host leaves them alone, until the queue has been waited for.
    pub unsafe fn write_raw(
        &mut self,
        destination: Address,
        source: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        let queued = unsafe {
            self.stream
                .upload(destination, source, bytes, Placement::ALONE)
        };
        queued.and_then(|()| self.stream.flush())
    }

    /// Queues a copy from any address of this device to any host memory, which is valid once
    /// [`Queue::wait`] or [`Queue::query`] has found the work complete.
    ///
    /// # Safety
    /// As for [`Queue::write_raw`].
    pub unsafe fn read_raw(
        &mut self,
        destination: *mut u8,
        source: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        let queued = unsafe {
            self.stream
                .download(destination, source, bytes, Placement::ALONE)
        };
        queued.and_then(|()| self.stream.flush())
    }

    /// Queues a kernel.
    ///
    /// # Safety
    /// The kernel is sound for these arguments, and the memory that it uses stays valid until it
    /// is complete; [`Queue::keep`] sees to that for a buffer.
    pub unsafe fn launch(&mut self, kernel: &Kernel, launch: &Launch<'_>) -> Result<()> {
        self.hold(&kernel.0.module);
        // SAFETY: as the caller promises, and the module is held.
        unsafe { self.stream.launch(kernel, launch) }
    }

    /// Keeps a buffer's memory allocated until this queue's work is next found complete.
    pub fn keep(&mut self, buffer: &Buffer) {
        self.hold(&buffer.0);
    }

    /// Makes an event of this device stand for all work queued so far.
    pub fn record(&mut self, event: &Event) -> Result<()> {
        self.stream.record(event)
    }

    /// Holds later work until the work that an event of this device now stands for has finished.
    pub fn await_event(&mut self, event: &Event) -> Result<()> {
        self.stream.await_event(event)
    }

    /// Whether all work is complete. It does not block.
    pub fn query(&mut self) -> Result<bool> {
        let done = self.stream.is_idle()?;
        if done {
            self.wait()?;
        }
        Ok(done)
    }

    /// Returns when all work is complete.
    pub fn wait(&mut self) -> Result<()> {
        let outcome = self.stream.wait();
        self.in_flight.clear();
        outcome
    }

    /// The driver's own handle, such as a `CUstream`, or null. From then on, waits also cover the
    /// work that others put on it.
    pub fn native(&mut self) -> *mut c_void {
        self.stream.native()
    }

    /// Checks a range of one of this device's buffers, and holds the buffer.
    pub(crate) fn claim(
        &mut self,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Address> {
        self.device().check_owns(&buffer.device().0.raw, "buffer")?;
        let address = buffer.range(offset, bytes)?;
        self.keep(buffer);
        Ok(address)
    }

    pub(crate) fn hold<T: Any + Send + Sync>(&mut self, value: &Arc<T>) {
        // A loop over a few objects must not grow the list without end.
        const RECENT: usize = 16;
        let same = |held: &Arc<dyn Any + Send + Sync>| {
            std::ptr::addr_eq(Arc::as_ptr(held), Arc::as_ptr(value))
        };
        if !self.in_flight.iter().rev().take(RECENT).any(same) {
            self.in_flight.push(value.clone());
        }
    }
}

impl Event {
    /// Whether the work that it stands for has finished. It does not block.
    pub fn query(&self) -> Result<bool> {
        self.0.query()
    }

    /// Returns when the work that it now stands for has finished.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Queue").field(self.device()).finish()
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event").finish_non_exhaustive()
    }
}
