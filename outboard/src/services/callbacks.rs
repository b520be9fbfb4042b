//! The `callbacks` service.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use plugin_api::{Result, Services};

use crate::Queue;

impl Queue {
    /// Queues a call of a host function. It sees what earlier work wrote, and later work starts
    /// when it has returned. If the device fails first, it is dropped instead.
    ///
    /// It must neither use nor release anything of a device, since a driver may deadlock on that;
    /// and it should not wait for another callback. A panic ends only the callback. Where the
    /// service is built, or [`Queue::read_raw`] has bytes to deliver, this waits for earlier work.
    pub fn callback<F: FnOnce() + Send + 'static>(&mut self, callback: F) -> Result<()> {
        unsafe extern "C" fn call<F: FnOnce()>(slot: *mut c_void) {
            // SAFETY: the queue holds the slot until the callback is complete or cancelled.
            let callback = unsafe { &*slot.cast::<Mutex<Option<F>>>() }.lock().take();
            // The panic hook has reported it, and it must not reach the plugin.
            _ = callback.map(|callback| catch_unwind(AssertUnwindSafe(callback)));
        }
        let slot = Arc::new(Mutex::new(Some(callback)));
        let data = Arc::as_ptr(&slot).cast_mut().cast();
        if !self.device().has_native(Services::CALLBACKS) {
            // SAFETY: the slot is of that type.
            return self.wait().map(|()| unsafe { call::<F>(data) });
        }
        self.stream.settle_downloads()?;
        self.hold(&slot);
        // SAFETY: the slot is of that type, and is held.
        unsafe { self.stream.ordered()?.callback(call::<F>, data) }
    }
}
