//! A cache together with its device: the part of a heap that the trimmer and other devices' heaps
//! can reach.

use std::sync::Arc;

use parking_lot::Mutex;
use plugin_api::{DeviceFlags, DeviceInfo, DeviceKind, ForeignRuntime, MemoryKind};

use super::cache::{ALLOWANCE, Allocation, Cache, Evicted, Origin};
use super::trimmer::{self, Watch};
use crate::raw;

/// CUDA's first free takes as long as uploading some 100 MB, which a short program would notice. So
/// blocks that together are within this part of a device's memory are left to the trimmer.
const CUDA_GRACE_SHARE: usize = 512;

pub(super) struct Pool {
    pub(super) device: Arc<raw::Device>,
    pub(super) limit: usize,
    pub(super) cache: Mutex<Cache>,
    pub(super) watch: Watch,
    /// Whether the host and other devices draw on the same memory.
    in_host_memory: bool,
    /// Whether blocks are ordinary pages of this process.
    in_process: bool,
}

impl Pool {
    pub(super) fn new(device: Arc<raw::Device>, info: &DeviceInfo, limit: usize) -> Arc<Self> {
        let is_cpu = info.kind == DeviceKind::CPU;
        let plain = DeviceFlags::UNIFIED_MEMORY | DeviceFlags::DIRECT_COPIES;
        let grace_bytes = match info.foreign_runtime {
            ForeignRuntime::CUDA => ALLOWANCE.max(info.memory_bytes as usize / CUDA_GRACE_SHARE),
            _ => ALLOWANCE,
        };
        Arc::new(Self {
            device,
            limit,
            cache: Mutex::new(Cache::new(grace_bytes)),
            watch: Watch::new(),
            in_host_memory: is_cpu || info.flags.contains(DeviceFlags::INTEGRATED),
            in_process: is_cpu && info.flags.contains(plain),
        })
    }

    /// Changes the cache, and frees what that evicts. The driver's free can take milliseconds, so
    /// it runs outside the lock.
    #[inline]
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Cache, &mut Evicted) -> T) -> T {
        let mut evicted = Evicted::new();
        let value = change(&mut self.cache.lock(), &mut evicted);
        for (address, bytes) in evicted {
            // SAFETY: the cache held the whole allocation, idle, and has forgotten it.
            unsafe { self.device.free(MemoryKind::DEVICE, address, bytes) };
        }
        value
    }

    /// # Safety
    /// The allocation is of this pool, is returned once, and no work uses it.
    #[inline]
    pub(super) unsafe fn give_back(self: &Arc<Self>, allocation: Allocation) {
        if self.in_process
            && allocation.origin == (Origin::Large { recurs: true })
            && self.idle_bytes() + allocation.bytes > ALLOWANCE
        {
            // SAFETY: as the caller promises.
            unsafe { let_kernel_reclaim(allocation) };
        }
        let idle_bytes = self.change(|cache, evicted| {
            cache.give_back(allocation, self.limit, evicted);
            cache.idle_bytes()
        });
        if idle_bytes > ALLOWANCE {
            trimmer::watch(self);
        }
    }

    pub(super) fn idle_bytes(&self) -> usize {
        self.cache.lock().idle_bytes()
    }

    pub(super) fn shrink_to(&self, keep: usize) {
        self.change(|cache, evicted| cache.evict(keep, u64::MAX, evicted));
    }

    /// Evicts what must go before the driver is asked for `bytes`. Linux overcommits host memory
    /// and kills the process later, so other devices in host memory shrink now, without waiting for
    /// a failure.
    pub(super) fn make_room(&self, bytes: usize) {
        self.change(|cache, evicted| cache.make_room(bytes, evicted));
        if self.in_host_memory {
            let mut wanted = bytes;
            trimmer::for_each_pool(|other| {
                if other.in_host_memory && !std::ptr::eq(other, self) {
                    let idle = other.idle_bytes();
                    other.shrink_to(ALLOWANCE.max(idle.saturating_sub(wanted)));
                    wanted = wanted.saturating_sub(idle.saturating_sub(other.idle_bytes()));
                }
            });
        }
    }
}

/// Nothing tells us when the host or its cgroup runs short of memory. With `MADV_FREE` the kernel
/// takes the pages when it does, and until then they are reused without a page fault.
///
/// # Safety
/// The allocation is memory of this process whose contents nobody needs.
unsafe fn let_kernel_reclaim(allocation: Allocation) {
    let page = rustix::param::page_size();
    let start = (allocation.address as usize).next_multiple_of(page);
    let bytes = (allocation.address as usize + allocation.bytes - start) / page * page;
    // SAFETY: these pages lie wholly in the allocation. If the advice is refused, they just stay.
    _ = unsafe { rustix::mm::madvise(start as *mut _, bytes, rustix::mm::Advice::LinuxFree) };
}
