//! Events.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plugin_api::Result;
use plugin_support::spin_then_block;

use crate::context::Context;
use crate::driver::*;

/// How long a wait polls before it sleeps: about fifty times what waking up costs.
pub const PATIENCE: Duration = Duration::from_millis(5);

pub struct Event {
    /// A wait keeps the marker that it began with, and recording then takes a fresh one.
    latest: Mutex<Arc<Marker>>,
}

/// A driver event on which a thread can sleep, whatever the flags of the context.
pub struct Marker {
    context: Arc<Context>,
    handle: CUevent,
}

impl Marker {
    pub fn create(context: &Arc<Context>, cu: &Driver) -> Call<Self> {
        let flags = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING;
        // SAFETY: it only writes the output.
        let handle = output(|new| unsafe { cu.cuEventCreate(new, flags) })?;
        let context = context.clone();
        Ok(Self { context, handle })
    }

    pub fn record(&self, cu: &Driver, stream: CUstream) -> Call {
        // SAFETY: both handles are live.
        unsafe { cu.cuEventRecord(self.handle, stream) }
    }

    pub fn sleep(&self, cu: &Driver) -> Call {
        // SAFETY: the handle is live.
        unsafe { cu.cuEventSynchronize(self.handle) }
    }

    fn query(&self, cu: &Driver) -> Call<bool> {
        // SAFETY: the handle is live.
        Failure::readiness(unsafe { cu.cuEventQuery(self.handle) })
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: it is ours, and the driver keeps what queued work still needs.
        self.context
            .discard(|cu| unsafe { cu.cuEventDestroy_v2(self.handle) });
    }
}

impl Event {
    pub(crate) fn create(context: &Arc<Context>, cu: &Driver) -> Call<Self> {
        let latest = Mutex::new(Arc::new(Marker::create(context, cu)?));
        Ok(Self { latest })
    }

    pub(crate) fn record(&self, cu: &Driver, stream: CUstream) -> Call {
        let mut latest = self.latest.lock();
        if Arc::strong_count(&latest) == 1 {
            return latest.record(cu, stream);
        }
        let fresh = Marker::create(&latest.context, cu)?;
        fresh.record(cu, stream)?;
        *latest = Arc::new(fresh);
        Ok(())
    }

    pub(crate) fn hold_back(&self, cu: &Driver, stream: CUstream) -> Call {
        let latest = self.latest.lock();
        // SAFETY: both handles are live.
        unsafe { cu.cuStreamWaitEvent(stream, latest.handle, 0) }
    }
}

impl plugin_api::Event for Event {
    fn query(&self) -> Result<bool> {
        let latest = self.latest.lock();
        latest.context.run(|cu| latest.query(cu))
    }

    fn wait(&self) -> Result<()> {
        let marker = self.latest.lock().clone();
        let wait =
            |cu: &Driver| spin_then_block(PATIENCE, || marker.query(cu), || marker.sleep(cu));
        marker.context.run(wait)
    }
}
