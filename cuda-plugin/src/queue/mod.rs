//! Queues, which are `CU_STREAM_NON_BLOCKING` streams unless the extension asks otherwise.

pub mod in_flight;

use std::ffi::c_void;
use std::sync::Arc;

use cuda_extension::StreamKind;
use plugin_api::{Address, Code, Launch, LaunchFlags, Result};

use self::in_flight::RecentLaunches;
use crate::device::Device;
use crate::device::context::Context;
use crate::driver::*;
use crate::event::{Event, RawEvent};
use crate::kernel::Kernel;
use crate::memory::pins::pinned_until;
use crate::services::timestamps::Intervals;

pub struct Queue {
    pub(crate) context: Arc<Context>,
    pub(crate) stream: Stream,
    pub(crate) intervals: Intervals,
}

/// A queue's state, with the operations that need its context to be current.
pub(crate) struct Stream {
    pub handle: CUstream,
    kind: StreamKind,
    launches: Arc<RecentLaunches>,
    /// Work was queued since the stream was last seen idle.
    pub busy: bool,
    /// Some of that work may have called `printf`.
    may_have_printed: bool,
    /// The application has the `CUstream`, so it may have queued work of its own.
    pub is_exported: bool,
    /// The `CU_EVENT_BLOCKING_SYNC` event that long waits sleep on, created by the first.
    blocking_event: Option<RawEvent>,
    /// The contexts for which `cuCtxEnablePeerAccess` has been tried.
    peers: Vec<CUcontext>,
}

impl Queue {
    pub(crate) fn create(context: &Arc<Context>) -> Result<Self> {
        let kind = crate::extension::chosen_streams();
        let handle = context.run(|cu| match kind {
            StreamKind::NonBlocking => context.take_stream(),
            StreamKind::Blocking => {
                // SAFETY: it only writes the output.
                output(|new| unsafe { cu.cuStreamCreate(new, CU_STREAM_DEFAULT) })
            }
            // The pool is filled all the same, while no kernel runs.
            StreamKind::Default => {
                context.return_stream(context.take_stream()?);
                Ok(CUstream::default())
            }
        })?;
        let mut queue = Self::from_stream(context, handle);
        queue.stream.kind = kind;
        Ok(queue)
    }

    /// Takes ownership of an idle stream.
    pub(crate) fn from_stream(context: &Arc<Context>, handle: CUstream) -> Self {
        let stream = Stream {
            handle,
            kind: StreamKind::NonBlocking,
            launches: context.launches.track_queue(),
            busy: false,
            may_have_printed: false,
            is_exported: false,
            blocking_event: None,
            peers: Vec::new(),
        };
        let context = context.clone();
        Self {
            context,
            stream,
            intervals: Intervals::default(),
        }
    }

    #[inline]
    pub(crate) fn enqueue(
        &mut self,
        calls: impl FnOnce(&Driver, &mut Stream) -> CuResult,
    ) -> Result<()> {
        self.stream.busy = true;
        self.intervals.just_ended_ns = None;
        self.context.run(|cu| calls(cu, &mut self.stream))
    }

    /// Has `call` launch a kernel on the stream, and remembers that it may be running.
    #[inline]
    pub(crate) fn enqueue_kernel(
        &mut self,
        kernel: &Kernel,
        launch: &Launch<'_>,
        call: impl FnOnce(&Driver, CUstream) -> CuResult,
    ) -> Result<()> {
        let Self {
            context, stream, ..
        } = self;
        if launch.flags.contains(LaunchFlags::NAME_ON_FAULT) {
            context.run(|_| stream.launches.announce(context, stream.handle, kernel.id))?;
        }
        let launched = self.enqueue(|cu, stream| {
            call(cu, stream.handle)?;
            stream.launches.push(kernel.id);
            stream.may_have_printed |= kernel.may_print;
            Ok(())
        });
        // A fault is an earlier kernel's, and its message must not name this one.
        launched.map_err(|error| match error.code() {
            Code::DEVICE_FAULT => error,
            _ => error.context(kernel.describe(launch)),
        })
    }

    /// Calls `check` to learn whether the stream is idle, unless nothing was queued since it last
    /// was.
    #[inline]
    fn check_completion(
        &mut self,
        check: impl FnOnce(&Driver, &Arc<Context>, &mut Stream) -> CuResult<bool>,
    ) -> Result<bool> {
        let Self {
            context, stream, ..
        } = self;
        if !stream.busy && !stream.is_exported {
            return Ok(true);
        }
        let checked = context.with_current(|cu| {
            let done = check(cu, context, stream)?;
            // The driver is only guaranteed to flush `printf` output when it synchronizes.
            if done && stream.may_have_printed {
                stream.synchronize(cu)?;
            }
            Ok(done)
        });
        match checked {
            Ok(false) => Ok(false),
            Ok(true) => {
                (stream.busy, stream.may_have_printed) = (false, false);
                stream.launches.clear();
                Ok(true)
            }
            Err(failure) => {
                // The caller may now free its host memory, so nothing may be left running.
                let _ = context.with_current(|cu| stream.synchronize(cu));
                Err(context.to_error(failure))
            }
        }
    }
}

impl Stream {
    #[inline]
    fn query(&self, cu: &Driver) -> CuResult<bool> {
        // SAFETY: the handle is live.
        CuError::is_ready(unsafe { cu.cuStreamQuery(self.handle) })
    }

    fn synchronize(&self, cu: &Driver) -> CuResult {
        // SAFETY: the handle is live.
        unsafe { cu.cuStreamSynchronize(self.handle) }
    }

    /// `cuStreamSynchronize` spins unless the context's flags say otherwise, and those belong to
    /// the application. So a long wait sleeps on a blocking event.
    #[inline]
    fn wait(&mut self, cu: &Driver, context: &Arc<Context>) -> CuResult {
        if self.kind != StreamKind::NonBlocking && !context.passive_waits {
            self.may_have_printed = false;
            return self.synchronize(cu);
        }
        let mut blocking_event = self.blocking_event.take();
        let sleep = || {
            let blocking_event = match &mut blocking_event {
                Some(blocking_event) => blocking_event,
                none => none.insert(RawEvent::create(context, cu, CU_EVENT_BLOCKING_SYNC)?),
            };
            blocking_event.record(cu, self.handle)?;
            blocking_event.synchronize(cu)
        };
        let outcome = context.wait(|| self.query(cu), sleep);
        self.blocking_event = blocking_event;
        outcome
    }

    /// A failure is ignored: without peer access the driver copies through the host.
    fn enable_peer_access(&mut self, cu: &Driver, peer: CUcontext) {
        if !self.peers.contains(&peer) {
            self.peers.push(peer);
            // SAFETY: the peer's context is live.
            let _ = unsafe { cu.cuCtxEnablePeerAccess(peer, 0) };
        }
    }
}

/// Copies a host range by calling `copy` with an offset and a size. The driver refuses a range that
/// starts in pinned memory and runs past its end, and only such a range is split.
#[inline]
fn copy_host_range(
    cu: &Driver,
    host: usize,
    bytes: usize,
    copy: impl Fn(usize, usize) -> CuResult,
) -> CuResult {
    let mut offset = 0;
    loop {
        let refusal = match copy(offset, bytes - offset) {
            Err(failure) if failure.status == CUDA_ERROR_INVALID_VALUE => failure,
            outcome => return outcome,
        };
        let end = pinned_until(cu, host + offset..host + bytes)?.filter(|&end| end < host + bytes);
        let end = end.ok_or(refusal)? - host;
        copy(offset, end - offset)?;
        offset = end;
    }
}

impl plugin_api::Queue<Device> for Queue {
    unsafe fn submit(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<()> {
        self.enqueue(|cu, stream| {
            // SAFETY: each piece lies within the ranges that the caller vouches for.
            copy_host_range(cu, from as usize, bytes, |at, bytes| unsafe {
                cu.cuMemcpyHtoDAsync_v2(to + at as u64, from.add(at).cast(), bytes, stream.handle)
            })
        })
    }

    unsafe fn retrieve(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        self.enqueue(|cu, stream| {
            // SAFETY: each piece lies within the ranges that the caller vouches for.
            copy_host_range(cu, to as usize, bytes, |at, bytes| unsafe {
                cu.cuMemcpyDtoHAsync_v2(to.add(at).cast(), from + at as u64, bytes, stream.handle)
            })
        })
    }

    unsafe fn copy(
        &mut self,
        device: &Device,
        to: Address,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        let (ours, theirs) = (self.context.handle, device.context.handle);
        self.enqueue(|cu, stream| {
            if ours == theirs {
                // SAFETY: the caller vouches for both ranges.
                return unsafe { cu.cuMemcpyDtoDAsync_v2(to, from, bytes, stream.handle) };
            }
            stream.enable_peer_access(cu, theirs);
            // SAFETY: the caller vouches for both ranges.
            unsafe { cu.cuMemcpyPeerAsync(to, theirs, from, ours, bytes, stream.handle) }
        })
    }

    unsafe fn launch(&mut self, kernel: &Kernel, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its arguments.
        self.enqueue_kernel(kernel, launch, |cu, on| unsafe {
            kernel.launch(cu, on, launch)
        })
    }

    fn record_event(&mut self, event: &Event) -> Result<()> {
        self.context.run(|cu| event.record(cu, self.stream.handle))
    }

    fn await_event(&mut self, event: &Event) -> Result<()> {
        self.enqueue(|cu, stream| event.make_stream_wait(cu, stream.handle))
    }

    fn query(&mut self) -> Result<bool> {
        self.check_completion(|cu, _, stream| stream.query(cu))
    }

    fn wait(&mut self) -> Result<()> {
        self.check_completion(|cu, context, stream| stream.wait(cu, context).map(|()| true))
            .map(drop)
    }

    fn native(&mut self) -> *mut c_void {
        self.stream.is_exported = true;
        self.stream.handle.0
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.stream.kind != StreamKind::Default {
            // SAFETY: the stream is ours.
            self.context
                .run_in_drop(|cu| unsafe { cu.cuStreamDestroy_v2(self.stream.handle) });
        }
    }
}
