//! Fills, rectangular copies and peers.

use plugin_api::services::Transfers;
use plugin_api::{Address, Code, Error, Extent, Pitched, Result};

use crate::device::Device;
use crate::driver::*;
use crate::queue::Queue;

impl Transfers for Device {
    unsafe fn fill(queue: &mut Queue, to: Address, bytes: usize, pattern: &[u8]) -> Result<()> {
        if pattern.len() > 4 {
            return Err(Error::new(
                Code::UNSUPPORTED,
                "the driver's patterns have at most 4 bytes",
            ));
        }
        let (count, word) = (
            bytes / pattern.len(),
            u32::from_ne_bytes([0, 1, 2, 3].map(|at| pattern[at % pattern.len()])),
        );
        // SAFETY: the caller vouches for the range, which is aligned to the pattern.
        queue.enqueue(|cu, stream| unsafe {
            match pattern.len() {
                1 => cu.cuMemsetD8Async(to, word as u8, count, stream.handle),
                2 => cu.cuMemsetD16Async(to, word as u16, count, stream.handle),
                _ => cu.cuMemsetD32Async(to, word, count, stream.handle),
            }
        })
    }

    unsafe fn copy_rect(
        queue: &mut Queue,
        to: &Pitched,
        from: &Pitched,
        extent: &Extent,
    ) -> Result<()> {
        // The driver counts the distance between slices in rows.
        let rows = |side: &Pitched| match extent.depth {
            1 => Ok(extent.height),
            _ if side.slice_pitch.is_multiple_of(side.row_pitch) => {
                Ok(side.slice_pitch / side.row_pitch)
            }
            _ => Err(Error::new(
                Code::UNSUPPORTED,
                "the slices are not whole rows apart",
            )),
        };
        if to.row_pitch.max(from.row_pitch) > i32::MAX as usize {
            return Err(Error::new(Code::UNSUPPORTED, "the rows are too far apart"));
        }
        let copy = CUDA_MEMCPY3D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: from.address,
            srcPitch: from.row_pitch,
            srcHeight: rows(from)?,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: to.address,
            dstPitch: to.row_pitch,
            dstHeight: rows(to)?,
            WidthInBytes: extent.width,
            Height: extent.height,
            Depth: extent.depth,
            ..Default::default()
        };
        // SAFETY: the caller vouches for both boxes.
        let queued =
            queue.enqueue(|cu, stream| unsafe { cu.cuMemcpy3DAsync_v2(&copy, stream.handle) });
        // Its documentation lets the driver refuse pitches that it did not choose itself.
        queued.map_err(|error| match error.code() {
            Code::INVALID_ARGUMENT => Error::new(Code::UNSUPPORTED, error.message()),
            _ => error,
        })
    }

    fn reaches_peer(&self, peer: &Self) -> bool {
        let (ours, theirs) = (self.context.gpu, peer.context.gpu.handle);
        // SAFETY: it only writes the output.
        let ask = |can| unsafe { ours.driver.cuDeviceCanAccessPeer(can, ours.handle, theirs) };
        ours.handle == theirs || output(ask).is_ok_and(|can| can != 0)
    }
}
