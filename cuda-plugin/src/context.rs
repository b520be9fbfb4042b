//! A device's primary context, and the one way to make calls in it.

use plugin_api::{Code, Error, Result};

use crate::driver::*;
use crate::in_flight::Kernels;
use crate::plugin::Gpu;

/// One reference to a primary context. All that lives in the context shares it.
pub struct Context {
    pub gpu: Gpu,
    pub handle: CUcontext,
    pub kernels: Kernels,
}

impl Context {
    pub fn retain(gpu: Gpu) -> Call<Self> {
        // SAFETY: it only writes the output.
        let handle = output(|new| unsafe { gpu.driver.cuDevicePrimaryCtxRetain(new, gpu.handle) })?;
        Ok(Self {
            gpu,
            handle,
            kernels: Kernels::default(),
        })
    }

    /// Makes calls with this context current, and explains their failure.
    #[inline]
    pub fn run<T>(&self, calls: impl FnOnce(&Driver) -> Call<T>) -> Result<T> {
        self.enter(calls).map_err(|failure| self.explain(failure))
    }

    /// As [`Context::run`], for a release: what went down with the driver counts as released.
    pub fn release(&self, calls: impl FnOnce(&Driver) -> Call) -> Result<()> {
        match self.enter(calls) {
            Err(failure) if !failure.is_shutdown() => Err(self.explain(failure)),
            _ => Ok(()),
        }
    }

    /// As [`Context::release`], where there is nobody to tell.
    pub fn discard(&self, calls: impl FnOnce(&Driver) -> Call) {
        if let Err(error) = self.release(calls) {
            log::debug!("{error}");
        }
    }

    /// Makes calls with this context current. The application may have switched contexts since
    /// our last call, and gets its own back. A thread that had none keeps ours, which saves two
    /// calls each time.
    #[inline]
    pub fn enter<T>(&self, calls: impl FnOnce(&Driver) -> Call<T>) -> Call<T> {
        let driver = self.gpu.driver;
        let previous = self.current()?;
        if previous != self.handle {
            // SAFETY: we hold a reference to the context.
            unsafe { driver.cuCtxSetCurrent(self.handle) }?;
        }
        let outcome = calls(driver);
        if previous != self.handle && !previous.0.is_null() {
            // SAFETY: it was current a moment ago.
            if let Err(failure) = unsafe { driver.cuCtxSetCurrent(previous) } {
                // The calls have taken effect, so their outcome must stand.
                log::warn!("restoring the current context: {}", Error::from(failure));
            }
        }
        outcome
    }

    /// Whether the driver has shut down, as it does during exit.
    pub fn is_gone(&self) -> bool {
        self.current().is_err_and(Failure::is_shutdown)
    }

    /// A fault spoils the whole context, so any call may be the one that reports it.
    #[cold]
    pub fn explain(&self, failure: Failure) -> Error {
        let error = Error::from(failure);
        if error.code() != Code::DEVICE_FAULT {
            return error;
        }
        let message = format!("{error}; {}", self.kernels.describe_in_flight());
        Error::new(Code::DEVICE_FAULT, message)
    }

    #[inline]
    fn current(&self) -> Call<CUcontext> {
        // SAFETY: it only writes the output.
        output(|current| unsafe { self.gpu.driver.cuCtxGetCurrent(current) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let Gpu { driver, handle } = self.gpu;
        // SAFETY: this gives up the reference that `retain` took.
        if let Err(failure) = unsafe { driver.cuDevicePrimaryCtxRelease_v2(handle) }
            && !failure.is_shutdown()
        {
            log::debug!("{}", Error::from(failure));
        }
    }
}
