//! Fills and rectangular copies. All the devices share one address space.

use plugin_api::services::Transfers;
use plugin_api::{Address, Extent, Pitched, Result};

use crate::device::HostDevice;
use crate::queue::HostQueue;

/// A fill doubles what it has written up to this size, and then repeats that from the cache.
const TILE_BYTES: usize = 16 << 10;

impl Transfers for HostDevice {
    unsafe fn fill(queue: &mut HostQueue, to: Address, bytes: usize, pattern: &[u8]) -> Result<()> {
        let (mut kept, length) = ([0; 128], pattern.len());
        kept[..length].copy_from_slice(pattern);
        // SAFETY: the caller keeps the range valid, and the pattern's length divides it.
        queue.run_in_order(move || unsafe { fill(to as *mut u8, bytes, &kept[..length]) })
    }

    unsafe fn copy_rect(
        queue: &mut HostQueue,
        &to: &Pitched,
        &from: &Pitched,
        &extent: &Extent,
    ) -> Result<()> {
        queue.run_in_order(move || {
            for slice in 0..extent.depth {
                for row in 0..extent.height {
                    let at = |side: Pitched| {
                        side.address as usize + slice * side.slice_pitch + row * side.row_pitch
                    };
                    // SAFETY: the caller keeps both boxes valid.
                    unsafe { (at(to) as *mut u8).copy_from(at(from) as *const u8, extent.width) };
                }
            }
        })
    }

    fn reaches_peer(&self, _: &Self) -> bool {
        true
    }
}

unsafe fn fill(start: *mut u8, bytes: usize, pattern: &[u8]) {
    // SAFETY: the caller vouches for `bytes`, a multiple of the pattern, and no copy passes them.
    unsafe {
        if let &[byte] = pattern {
            return start.write_bytes(byte, bytes);
        }
        start.copy_from_nonoverlapping(pattern.as_ptr(), pattern.len());
        let mut filled = pattern.len();
        while filled < bytes {
            let more = filled.min(TILE_BYTES).min(bytes - filled);
            start.add(filled).copy_from_nonoverlapping(start, more);
            filled += more;
        }
    }
}
