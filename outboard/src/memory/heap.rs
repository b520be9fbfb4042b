//! The cache of device memory: slabs for small sizes, and recently freed blocks for large ones.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use plugin_api::{Address, Code, Error, MemoryKind, Result};

use super::slab::{CLASS_COUNT, LARGEST_SLOT, Slab, size_class};
use crate::raw;

/// Keeps the search through idle large blocks short.
const MOST_IDLE_BLOCKS: usize = 256;
const LARGE_GRANULE: usize = 64 << 10;

/// Device memory that is on loan from a [`Heap`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// The first byte.
    pub address: Address,
    /// The usable size, at least what was asked for.
    pub bytes: usize,
    /// The base of the driver's allocation. One copy may not span two of them.
    pub arena: Address,
    slab: Option<u32>,
}

/// Allocates a device's memory, and keeps up to `OUTBOARD_CACHE_LIMIT` of what is freed.
pub struct Heap {
    device: Arc<raw::Device>,
    limit: usize,
    cache: Mutex<Cache>,
}

struct Cache {
    slabs: Vec<Option<Slab>>,
    /// For each class, the slabs that have a free slot. The last one serves.
    open: [Vec<u32>; CLASS_COUNT],
    /// Oldest first.
    idle_blocks: VecDeque<Lease>,
    /// In idle blocks and empty slabs.
    idle_bytes: usize,
}

impl Heap {
    pub(crate) fn new(device: Arc<raw::Device>, memory_bytes: u64) -> Result<Self> {
        let default = (memory_bytes as usize / 8).clamp(16 << 20, 4 << 30);
        let limit = super::limit_from_environment("OUTBOARD_CACHE_LIMIT", default)?;
        let cache = Cache {
            slabs: Vec::new(),
            open: [const { Vec::new() }; CLASS_COUNT],
            idle_blocks: VecDeque::new(),
            idle_bytes: 0,
        };
        Ok(Self {
            device,
            limit,
            cache: Mutex::new(cache),
        })
    }

    /// False when the limit is 0. Every allocation is then the driver's own, of the exact size,
    /// which is what memory checkers need.
    #[must_use]
    pub fn is_caching(&self) -> bool {
        self.limit > 0
    }

    /// Allocates at least one byte, at a power-of-two alignment of at most 256.
    pub fn allocate(&self, bytes: usize, alignment: usize) -> Result<Lease> {
        if !self.is_caching() {
            return self.allocate_block(bytes);
        }
        if bytes > LARGEST_SLOT {
            let wanted = bytes
                .checked_next_multiple_of(LARGE_GRANULE)
                .unwrap_or(bytes);
            let reused = self.cache.lock().take_block(wanted);
            return reused.map_or_else(|| self.allocate_block(wanted), Ok);
        }
        let (class, slot_bytes) = size_class((bytes + alignment - 1) & !(alignment - 1));
        if let Some(lease) = self.cache.lock().take_slot(class, slot_bytes) {
            return Ok(lease);
        }
        match self.allocate_uncached(MemoryKind::DEVICE, Slab::bytes_for(slot_bytes)) {
            Ok(base) => {
                let mut cache = self.cache.lock();
                cache.add_slab(class, Slab::new(base, slot_bytes));
                Ok(cache
                    .take_slot(class, slot_bytes)
                    .expect("the slab that was just added"))
            }
            Err(error) if error.code() == Code::OUT_OF_MEMORY => self.allocate_block(bytes),
            Err(error) => Err(error),
        }
    }

    /// # Safety
    /// The lease is of this heap, is returned once, and no work uses it.
    pub unsafe fn free(&self, lease: Lease) {
        let mut cache = self.cache.lock();
        match lease.slab {
            Some(slab) => cache.give_back_slot(slab, lease),
            None if lease.bytes > self.limit => {
                drop(cache);
                // SAFETY: as the caller promises.
                return unsafe {
                    self.device
                        .free(MemoryKind::DEVICE, lease.address, lease.bytes)
                };
            }
            None => {
                cache.idle_bytes += lease.bytes;
                cache.idle_blocks.push_back(lease);
            }
        }
        if cache.idle_bytes > self.limit || cache.idle_blocks.len() > MOST_IDLE_BLOCKS {
            drop(cache);
            self.shrink_to(self.limit);
        }
    }

    /// Gives all idle memory back to the driver.
    pub(crate) fn release_idle(&self) {
        self.shrink_to(0);
    }

    /// Runs `attempt`, and once more with the cache released if memory was short.
    pub(crate) fn with_room<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.code() == Code::OUT_OF_MEMORY => {
                self.release_idle();
                attempt()
            }
            outcome => outcome,
        }
    }

    pub(crate) fn allocate_uncached(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        let outcome = match isize::try_from(bytes) {
            Ok(_) => self.with_room(|| self.device.allocate(kind, bytes)),
            Err(_) => Err(Error::new(
                Code::OUT_OF_MEMORY,
                "the size overflows the address space",
            )),
        };
        outcome.map_err(|error| {
            error.context(format_args!(
                "cannot allocate {bytes} bytes of {kind} memory"
            ))
        })
    }

    fn allocate_block(&self, bytes: usize) -> Result<Lease> {
        let address = self.allocate_uncached(MemoryKind::DEVICE, bytes)?;
        Ok(Lease {
            address,
            bytes,
            arena: address,
            slab: None,
        })
    }

    #[cold]
    fn shrink_to(&self, limit: usize) {
        // The driver's free can take milliseconds, so it runs outside the lock.
        let evicted = self.cache.lock().evict(limit);
        for (address, bytes) in evicted {
            // SAFETY: the cache held the whole allocation, idle, and has forgotten it.
            unsafe { self.device.free(MemoryKind::DEVICE, address, bytes) };
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.release_idle();
    }
}

impl Cache {
    fn slab(&mut self, index: u32) -> &mut Slab {
        self.slabs[index as usize]
            .as_mut()
            .expect("a slab that is in use")
    }

    fn add_slab(&mut self, class: usize, slab: Slab) {
        self.idle_bytes += slab.bytes();
        let index = self
            .slabs
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                self.slabs.push(None);
                self.slabs.len() - 1
            });
        self.slabs[index] = Some(slab);
        self.open[class].push(index as u32);
    }

    fn take_slot(&mut self, class: usize, bytes: usize) -> Option<Lease> {
        let index = *self.open[class].last()?;
        let slab = self.slab(index);
        let no_longer_idle = if slab.is_empty() { slab.bytes() } else { 0 };
        let lease = Lease {
            address: slab.take(),
            bytes,
            arena: slab.base,
            slab: Some(index),
        };
        if slab.is_full() {
            self.open[class].pop();
        }
        self.idle_bytes -= no_longer_idle;
        Some(lease)
    }

    fn give_back_slot(&mut self, index: u32, lease: Lease) {
        let slab = self.slab(index);
        let was_full = slab.is_full();
        slab.give_back(lease.address);
        self.idle_bytes += if slab.is_empty() { slab.bytes() } else { 0 };
        if was_full {
            self.open[size_class(lease.bytes).0].push(index);
        }
    }

    /// The smallest idle block that wastes at most a quarter; of equals, the most recent.
    fn take_block(&mut self, bytes: usize) -> Option<Lease> {
        let fits = bytes..=bytes.saturating_add(bytes / 4);
        let candidates = self.idle_blocks.iter().enumerate().rev();
        let (index, _) = candidates
            .filter(|(_, idle)| fits.contains(&idle.bytes))
            .min_by_key(|(_, idle)| idle.bytes)?;
        self.idle_blocks
            .remove(index)
            .inspect(|lease| self.idle_bytes -= lease.bytes)
    }

    /// Forgets idle memory until at most `limit` is left, and lists the allocations.
    fn evict(&mut self, limit: usize) -> Vec<(Address, usize)> {
        let mut evicted = Vec::new();
        while (self.idle_bytes > limit || self.idle_blocks.len() > MOST_IDLE_BLOCKS)
            && let Some(oldest) = self.idle_blocks.pop_front()
        {
            self.idle_bytes -= oldest.bytes;
            evicted.push((oldest.address, oldest.bytes));
        }
        for open in &mut self.open {
            open.retain(|&index| {
                let unwanted = |slab: &mut Slab| self.idle_bytes > limit && slab.is_empty();
                let Some(slab) = self.slabs[index as usize].take_if(unwanted) else {
                    return true;
                };
                self.idle_bytes -= slab.bytes();
                evicted.push((slab.base, slab.bytes()));
                false
            });
        }
        evicted
    }
}
