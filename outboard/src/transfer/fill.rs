//! Fills: the plugin's own where it has one, and otherwise a seed that copies keep doubling.

use plugin_api::{Address, Result, Services};

use super::{Placement, Stream, was_served};

/// Uploading this much costs about what one more copy does.
const SEED_BYTES: usize = 16 << 10;

impl Stream {
    /// Queues a fill with a pattern, which is free again on return.
    ///
    /// # Safety
    /// The range stays valid until a wait. The pattern's length is a power of two up to 128, and
    /// divides the address and `bytes`.
    pub unsafe fn fill(&mut self, address: Address, bytes: usize, pattern: &[u8]) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (device, pattern) = (self.device().clone(), shortest_period(pattern));
        // SAFETY: every range lies in the caller's, and the seed outlives its upload.
        unsafe {
            if device.has_native(Services::FILL)
                && was_served(self.ordered()?.fill(address, bytes, pattern))?
            {
                return Ok(());
            }
            let seed = pattern.repeat(bytes.min(SEED_BYTES) / pattern.len());
            self.upload(address, seed.as_ptr(), seed.len(), Placement::ALONE)
                .and(self.release_sources())?;
            let mut filled = seed.len();
            while filled < bytes {
                let more = filled.min(bytes - filled);
                self.copy(&device, address + filled as Address, address, more)?;
                filled += more;
            }
        }
        Ok(())
    }
}

/// Drivers have only short patterns, and a long one is often all zeroes.
fn shortest_period(mut pattern: &[u8]) -> &[u8] {
    while let (first, second) = pattern.split_at(pattern.len() / 2)
        && first == second
    {
        pattern = first;
    }
    pattern
}
