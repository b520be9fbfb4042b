//! A device's primary context. Every driver call that needs it goes through
//! [`Context::with_current`].

use std::time::Duration;

use parking_lot::Mutex;
use plugin_api::{Code, Error, Result, Services};
use process_support::spin_then_block;

use crate::driver::*;
use crate::queue::in_flight::LaunchTracker;

/// How long a wait polls before it sleeps: waking up takes up to 0.3 ms, which stays under 2%.
pub const SPIN_TIME: Duration = Duration::from_millis(20);
/// The same under a passive wait policy. Going to sleep takes about as long.
const PASSIVE_SPIN_TIME: Duration = Duration::from_micros(20);
/// `cuStreamCreate` sometimes waits for all running kernels, including other libraries'. So this
/// many streams are created together with the first, as in LLVM's runtime.
const INITIAL_STREAMS: usize = 32;

/// One retain of a primary context, shared by the streams, events and modules in it.
pub struct Context {
    pub gpu: Gpu,
    pub handle: CUcontext,
    pub services: Services,
    /// From `cuCtxGetId`, or `None` before CUDA 12. After `cudaDeviceReset`, `handle` names a new
    /// context in which our handles and addresses are invalid, and only the id shows the change.
    id: Option<u64>,
    pub passive_waits: bool,
    /// The pool of unused streams. `None` until the first stream is needed.
    spare_streams: Mutex<Option<Vec<CUstream>>>,
    pub launches: LaunchTracker,
}

impl Context {
    pub fn retain(gpu: Gpu, passive_waits: bool) -> CuResult<Self> {
        // SAFETY: it only writes the output.
        let handle = output(|new| unsafe { gpu.driver.cuDevicePrimaryCtxRetain(new, gpu.handle) })?;
        let mut context = Self {
            gpu,
            handle,
            services: Services::default(),
            id: None,
            passive_waits,
            spare_streams: Mutex::default(),
            launches: LaunchTracker::default(),
        };
        context.id = match context.id_of(handle) {
            Err(failure) if failure.status == CUDA_ERROR_NOT_SUPPORTED => None,
            id => id?,
        };
        context.services = gpu.memory_services()? | gpu.queue_services()?;
        Ok(context)
    }

    /// Makes driver calls with this context current, and turns a failure into an [`Error`].
    #[inline]
    pub fn run<T>(&self, calls: impl FnOnce(&Driver) -> CuResult<T>) -> Result<T> {
        self.with_current(calls)
            .map_err(|failure| self.to_error(failure))
    }

    /// As [`Context::run`], for calls that free a resource. They count as successful if the driver
    /// has shut down or the context was destroyed.
    pub fn run_release(&self, calls: impl FnOnce(&Driver) -> CuResult) -> Result<()> {
        match self.with_current(calls) {
            Err(failure) if !failure.is_shutdown() => Err(self.to_error(failure)),
            _ => Ok(()),
        }
    }

    /// As [`Context::run_release`], for `Drop`: an error is only logged.
    pub fn run_in_drop(&self, calls: impl FnOnce(&Driver) -> CuResult) {
        if let Err(error) = self.run_release(calls) {
            log::debug!("{error}");
        }
    }

    /// Makes driver calls with this context current, and then restores the application's context. A
    /// thread that had no context keeps ours, which saves two driver calls each time.
    #[inline]
    pub fn with_current<T>(&self, calls: impl FnOnce(&Driver) -> CuResult<T>) -> CuResult<T> {
        let driver = self.gpu.driver;
        // `cuCtxGetId` may return another context's sticky error, which is not ours to report.
        let is_ours = |current| current == self.id;
        let is_current = self.id.is_some() && self.id_of(CUcontext::default()).is_ok_and(is_ours);
        let displaced = if is_current {
            None
        } else {
            self.make_current()?
        };
        let outcome = calls(driver);
        // SAFETY: it was current a moment ago.
        if let Some(Err(failure)) = displaced.map(|it| unsafe { driver.cuCtxSetCurrent(it) }) {
            // The calls have taken effect, so their outcome must stand.
            log::warn!("restoring the current context: {}", Error::from(failure));
        }
        outcome
    }

    /// Whether the driver has shut down, as it does during exit, or the context was destroyed.
    pub fn is_gone(&self) -> bool {
        self.with_current(|_| Ok(()))
            .is_err_and(CuError::is_shutdown)
    }

    /// A kernel's fault is a sticky error that any later call may return, so the message lists the
    /// kernels that were in flight.
    #[cold]
    pub fn to_error(&self, failure: CuError) -> Error {
        let error = Error::from(failure);
        if error.code() != Code::DEVICE_FAULT {
            return error;
        }
        let message = format!("{error}; {}", self.launches.describe_in_flight());
        Error::new(Code::DEVICE_FAULT, message)
    }

    /// Polls `done` for as long as the wait policy allows, and then calls `sleep`. The context must
    /// be current.
    #[inline]
    pub fn wait(
        &self,
        done: impl Fn() -> CuResult<bool>,
        sleep: impl FnOnce() -> CuResult,
    ) -> CuResult {
        spin_then_block(PASSIVE_SPIN_TIME, &done, || {
            match self.waits_passively()? {
                true => sleep(),
                false => spin_then_block(SPIN_TIME, &done, sleep),
            }
        })
    }

    /// Whether waits should sleep early. The context's flags are read each time, since the
    /// application may change them. The context must be current.
    pub fn waits_passively(&self) -> CuResult<bool> {
        // SAFETY: it only writes the output.
        let flags = || output(|flags| unsafe { self.gpu.driver.cuCtxGetFlags(flags) });
        Ok(self.passive_waits || flags()? & CU_CTX_SCHED_MASK == CU_CTX_SCHED_BLOCKING_SYNC)
    }

    /// Takes a `CU_STREAM_NON_BLOCKING` stream from the pool, or creates one. The context must be
    /// current.
    pub fn take_stream(&self) -> CuResult<CUstream> {
        let cu = self.gpu.driver;
        // SAFETY: it only writes the output.
        let create = || output(|new| unsafe { cu.cuStreamCreate(new, CU_STREAM_NON_BLOCKING) });
        let mut spare = self.spare_streams.lock();
        if spare.is_none() {
            let streams = spare.insert(Vec::new());
            (0..INITIAL_STREAMS).try_for_each(|_| create().map(|new| streams.insert(0, new)))?;
        }
        let stream = spare.as_mut().and_then(Vec::pop);
        drop(spare);
        stream.map_or_else(create, Ok)
    }

    /// Puts an idle stream from [`Context::take_stream`] back in the pool.
    pub fn return_stream(&self, stream: CUstream) {
        let mut spare = self.spare_streams.lock();
        spare.get_or_insert_default().push(stream);
    }

    /// Makes this context current, and returns the one that it displaced, if any.
    fn make_current(&self) -> CuResult<Option<CUcontext>> {
        let driver = self.gpu.driver;
        if self.id.is_some() && self.id_of(self.handle)? != self.id {
            return Err(CuError::CONTEXT_DESTROYED);
        }
        // SAFETY: it only writes the output.
        let previous = output(|current| unsafe { driver.cuCtxGetCurrent(current) })?;
        if previous == self.handle {
            return Ok(None);
        }
        // SAFETY: we hold a reference to the context.
        unsafe { driver.cuCtxSetCurrent(self.handle) }?;
        Ok((!previous.0.is_null()).then_some(previous))
    }

    /// The id of `context`, where null means the current one. `None` if there is none or it was
    /// destroyed.
    #[inline]
    fn id_of(&self, context: CUcontext) -> CuResult<Option<u64>> {
        // SAFETY: a primary context's handle outlives it, and the call only writes the output.
        match output(|id| unsafe { self.gpu.driver.cuCtxGetId(context, id) }) {
            Err(CuError {
                status: CUDA_ERROR_INVALID_CONTEXT | CUDA_ERROR_CONTEXT_IS_DESTROYED,
                ..
            }) => Ok(None),
            id => id.map(Some),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        for stream in self.spare_streams.get_mut().take().unwrap_or_default() {
            // SAFETY: the stream is ours.
            self.run_in_drop(|cu| unsafe { cu.cuStreamDestroy_v2(stream) });
        }
        let Gpu { driver, handle } = self.gpu;
        // SAFETY: this gives up the reference that `retain` took.
        if let Err(failure) = unsafe { driver.cuDevicePrimaryCtxRelease_v2(handle) }
            && !failure.is_shutdown()
        {
            log::debug!("{}", Error::from(failure));
        }
    }
}
