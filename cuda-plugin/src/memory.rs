//! Memory by kind.

use std::ffi::c_void;

use plugin_api::{Address, Code, Error, Memory, MemoryKind, Result};

use crate::device::Device;
use crate::driver::*;
use crate::pin;

/// All of the machine's memory and swap.
pub fn host_memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) * u64::from(system.mem_unit)
}

fn unknown(kind: MemoryKind) -> Error {
    Error::new(Code::UNSUPPORTED, format!("there is no memory of {kind}"))
}

impl Memory for Device {
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        // The driver would promise any amount of managed memory, and fail only when it is touched.
        let capacity = match kind {
            MemoryKind::DEVICE => self.memory_bytes,
            MemoryKind::HOST => host_memory_bytes(),
            MemoryKind::SHARED => self.memory_bytes + host_memory_bytes(),
            _ => return Err(unknown(kind)),
        };
        let doing = || format!("allocating {bytes} bytes of {kind} memory");
        if bytes as u64 > capacity {
            let message = format!("{}: there are only {capacity} bytes in all", doing());
            return Err(Error::new(Code::OUT_OF_MEMORY, message));
        }
        // SAFETY: each call only writes its output.
        let allocated = self.context.run(|cu| unsafe {
            match kind {
                MemoryKind::DEVICE => output(|new| cu.cuMemAlloc_v2(new, bytes)),
                MemoryKind::HOST => {
                    let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
                    output(|new| cu.cuMemHostAlloc(new, bytes, flags)).map(|new| new as Address)
                }
                _ => output(|new| cu.cuMemAllocManaged(new, bytes, CU_MEM_ATTACH_GLOBAL)),
            }
        });
        allocated.map_err(|error| error.context(doing()))
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address, _: usize) -> Result<()> {
        // SAFETY: the caller names an idle allocation of this kind.
        self.context.release(|cu| unsafe {
            match kind {
                MemoryKind::HOST => cu.cuMemFreeHost(address as *mut c_void),
                _ => cu.cuMemFree_v2(address),
            }
        })
    }

    unsafe fn pin(&self, host: *mut u8, bytes: usize) -> Result<Address> {
        pin::pin(&self.context, host as usize, bytes)
            .map_err(|error| error.context(format!("pinning {bytes} bytes at {host:p}")))
    }

    unsafe fn unpin(&self, host: *mut u8, bytes: usize) -> Result<()> {
        pin::unpin(&self.context, host as usize, bytes)
    }

    fn is_pinned(&self, host: *const u8, bytes: usize) -> bool {
        let end = (host as usize).saturating_add(bytes);
        let pinned = self
            .context
            .enter(|cu| Ok(pin::skip_pinned(cu, host as usize..end)?.is_empty()));
        pinned.unwrap_or(false)
    }
}
