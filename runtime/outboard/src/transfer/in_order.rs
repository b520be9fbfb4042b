//! Copies that behave as CUDA's asynchronous ones do, for a caller that cannot wait for the queue
//! before the program looks at the host's memory.

use plugin_api::{Address, Result};

use super::batching_queue::BULK_BYTES;
use super::{BatchingQueue, MergeHint};

/// A large copy waits for its queue and then runs on another. A blocking CUDA stream waits for the
/// default stream only when it has work, and an event is none, so this much goes ahead on the queue.
const PILOT_BYTES: usize = 1;

impl BatchingQueue {
    /// Queues a copy to the device. Pinned memory is read when the copy's turn comes, and any other
    /// before this returns.
    ///
    /// # Safety
    /// The device range stays valid until a wait, and so does a source that is pinned.
    pub unsafe fn upload_in_order(
        &mut self,
        to: Address,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            if self.device().is_pinned(from, bytes) {
                return self.flushed()?.submit(to, from, bytes);
            }
            if bytes >= BULK_BYTES {
                self.upload(to, from, PILOT_BYTES, MergeHint::NONE)?;
            }
            self.upload(to, from, bytes, MergeHint::NONE)?;
        }
        self.release_sources()
    }

    /// Queues a copy to the host. Pinned memory is written when the copy's turn comes, and any
    /// other before this returns.
    ///
    /// # Safety
    /// Both ranges stay valid until a wait.
    pub unsafe fn download_in_order(
        &mut self,
        to: *mut u8,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            if self.device().is_pinned(to, bytes) {
                self.finish_downloads()?;
                return self.flushed()?.retrieve(to, from, bytes);
            }
            if bytes >= BULK_BYTES {
                self.download(to, from, PILOT_BYTES, MergeHint::NONE)?;
            }
            self.download(to, from, bytes, MergeHint::NONE)?;
        }
        self.wait()
    }
}

impl crate::Device {
    /// Whether this whole range of host memory is pinned, by anyone.
    #[doc(hidden)]
    #[must_use]
    pub fn is_pinned(&self, host: *const u8, bytes: usize) -> bool {
        self.0.raw.is_pinned(host, bytes)
    }
}
