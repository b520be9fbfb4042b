//! The cache's policy: which idle device memory is kept, and which block serves an allocation. It
//! makes no driver call.
//!
//! Other libraries and processes cannot use memory that is idle here. So beyond a small allowance,
//! a block is kept only if its size has recurred, and the cache never holds more than twice the
//! peak of live memory.

use std::collections::VecDeque;

use plugin_api::Address;

use super::slab::{CLASS_COUNT, Slab, size_class};

/// This much may stay idle for good. It is little beside what a GPU's driver takes for a context, and
/// it is what glibc's `malloc` allows itself.
pub(super) const ALLOWANCE: usize = 32 << 20;
/// Keeps the searches through large blocks short.
const MOST_BLOCKS: usize = 256;
const LARGE_GRANULE: usize = 64 << 10;

/// Device memory from a [`Heap`](super::Heap), which is not freed when this is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    /// The first byte.
    pub address: Address,
    /// The usable size, at least what was asked for.
    pub bytes: usize,
    /// The base of the driver allocation that this lies in. One copy may not span two of those.
    pub driver_base: Address,
    pub(super) origin: Origin,
    /// Whether the program knows the address, and so may have passed it to other libraries.
    pub(super) escaped: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Origin {
    /// Straight from the driver, and not tracked by the cache.
    #[default]
    Driver,
    /// A slot of the slab with that index.
    Slab(u32),
    /// A whole driver allocation with the size of a slot.
    Small,
    /// A larger one. It `recurs` if a block of about its size has been freed and wanted again.
    Large { recurs: bool },
    /// A part of the heap's host memory.
    Host,
}

/// Driver allocations that the cache no longer tracks, and that the caller must free.
pub(super) type Evicted = Vec<(Address, usize)>;

#[derive(Clone, Copy)]
struct Idle {
    address: Address,
    bytes: usize,
    since: u64,
}

pub(super) struct Cache {
    /// Keyed by the index in `Origin::Slab`.
    slabs: ::slab::Slab<Slab>,
    /// For each size class, the slabs that have a free slot. Slots are taken from the last one.
    open: [Vec<u32>; CLASS_COUNT],
    /// For each size class, the idle small blocks, oldest first.
    small: [VecDeque<Idle>; CLASS_COUNT],
    /// The idle large blocks, oldest first.
    large: VecDeque<Idle>,
    /// The sizes of the large blocks that were evicted last, which show whether a size recurs.
    released: VecDeque<usize>,
    /// The size of all driver allocations, live or idle.
    held_bytes: usize,
    /// The size of the idle blocks and the empty slabs.
    idle_bytes: usize,
    peak_live_bytes: usize,
    /// While no more than this is idle, a block is kept even if its size has not recurred.
    grace_bytes: usize,
    /// A coarse clock that the trimmer advances, so that a free reads no real one.
    pub(super) tick: u64,
}

impl Allocation {
    pub(super) fn whole(address: Address, bytes: usize, origin: Origin) -> Self {
        Self {
            address,
            bytes,
            driver_base: address,
            origin,
            escaped: false,
        }
    }
}

/// By how much a reused block may exceed a request for `bytes`.
fn slack(bytes: usize) -> usize {
    ALLOWANCE.min(bytes / 4)
}

fn granules(bytes: usize) -> usize {
    bytes
        .checked_next_multiple_of(LARGE_GRANULE)
        .unwrap_or(bytes)
}

impl Cache {
    pub(super) fn new(grace_bytes: usize) -> Self {
        Self {
            slabs: ::slab::Slab::new(),
            open: [const { Vec::new() }; CLASS_COUNT],
            small: [const { VecDeque::new() }; CLASS_COUNT],
            large: VecDeque::new(),
            released: VecDeque::new(),
            held_bytes: 0,
            idle_bytes: 0,
            peak_live_bytes: 0,
            grace_bytes,
            tick: 0,
        }
    }

    pub(super) fn idle_bytes(&self) -> usize {
        self.idle_bytes
    }

    pub(super) fn take_slot(&mut self, class: usize, bytes: usize) -> Option<Allocation> {
        let index = *self.open[class].last()?;
        let slab = &mut self.slabs[index as usize];
        let no_longer_idle = slab.is_empty().then(|| slab.bytes());
        let allocation = Allocation {
            address: slab.take(),
            ..Allocation::whole(slab.base, bytes, Origin::Slab(index))
        };
        if slab.is_full() {
            self.open[class].pop();
        }
        if let Some(bytes) = no_longer_idle {
            self.mark_live(bytes);
        }
        Some(allocation)
    }

    pub(super) fn take_small(&mut self, class: usize) -> Option<Allocation> {
        let Idle { address, bytes, .. } = self.small[class].pop_back()?;
        self.mark_live(bytes);
        Some(Allocation::whole(address, bytes, Origin::Small))
    }

    /// The smallest idle block that fits; of equals, the most recent.
    pub(super) fn take_large(&mut self, bytes: usize) -> Option<Allocation> {
        let bytes = granules(bytes);
        let fits = bytes..=bytes.saturating_add(slack(bytes));
        let candidates = self.large.iter().enumerate().rev();
        let (index, _) = candidates
            .filter(|(_, idle)| fits.contains(&idle.bytes))
            .min_by_key(|(_, idle)| idle.bytes)?;
        let Idle { address, bytes, .. } = self.large.remove(index)?;
        self.mark_live(bytes);
        Some(Allocation::whole(
            address,
            bytes,
            Origin::Large { recurs: true },
        ))
    }

    /// What to ask the driver for when no idle block fits. A block that was only just too small
    /// belongs to an array that grows: it is evicted, and its successor gets room to grow in.
    pub(super) fn plan_large(&mut self, bytes: usize, evicted: &mut Evicted) -> (usize, Origin) {
        let bytes = granules(bytes);
        let headroom = slack(bytes) / 2;
        let fits = bytes..=bytes.saturating_add(slack(bytes));
        let outgrown = bytes - headroom..bytes;
        if self.take_released(|size| fits.contains(size)) {
            return (bytes, Origin::Large { recurs: true });
        }
        if let Some(index) = (self.large.iter()).rposition(|idle| outgrown.contains(&idle.bytes)) {
            self.evict_large(index, evicted);
        }
        if self.take_released(|size| outgrown.contains(size)) {
            let roomy = granules(bytes.saturating_add(headroom));
            return (roomy, Origin::Large { recurs: true });
        }
        (bytes, Origin::Large { recurs: false })
    }

    /// Evicts what must go before the driver is asked for `bytes` more.
    pub(super) fn make_room(&mut self, bytes: usize, evicted: &mut Evicted) {
        let live = self.live_bytes().saturating_add(bytes);
        let most_held = self.peak_live_bytes.max(live).saturating_mul(2);
        self.evict(ALLOWANCE.max(most_held - live), u64::MAX, evicted);
    }

    /// Counts a new driver allocation as live.
    pub(super) fn add_block(&mut self, bytes: usize) {
        self.held_bytes += bytes;
        self.peak_live_bytes = self.peak_live_bytes.max(self.live_bytes());
    }

    /// Takes over a new driver allocation, and gives its first slot.
    pub(super) fn add_slab(
        &mut self,
        base: Address,
        class: usize,
        slot_bytes: usize,
    ) -> Allocation {
        let slab = Slab::new(base, slot_bytes);
        self.held_bytes += slab.bytes();
        self.idle_bytes += slab.bytes();
        self.open[class].push(self.slabs.insert(slab) as u32);
        self.take_slot(class, slot_bytes)
            .expect("the slab that was just added")
    }

    /// Takes an allocation back, and keeps at most `limit` idle.
    #[inline]
    pub(super) fn give_back(
        &mut self,
        allocation: Allocation,
        limit: usize,
        evicted: &mut Evicted,
    ) {
        let (Allocation { address, bytes, .. }, since) = (allocation, self.tick);
        let idle = Idle {
            address,
            bytes,
            since,
        };
        match allocation.origin {
            Origin::Driver => evicted.push((address, bytes)),
            Origin::Host => unreachable!("host memory goes back to its arena"),
            Origin::Slab(index) => {
                let slab = &mut self.slabs[index as usize];
                let was_full = slab.is_full();
                slab.give_back(address);
                if slab.is_empty() {
                    slab.idle_since = since;
                    self.idle_bytes += slab.bytes();
                }
                if was_full {
                    self.open[size_class(bytes).0].push(index);
                }
            }
            Origin::Small => {
                self.idle_bytes += bytes;
                self.small[size_class(bytes).0].push_back(idle);
            }
            Origin::Large { recurs } => {
                self.idle_bytes += bytes;
                self.large.push_back(idle);
                if bytes > limit || (!recurs && self.idle_bytes > self.grace_bytes) {
                    self.evict_large(self.large.len() - 1, evicted);
                } else if self.large.len() > MOST_BLOCKS {
                    self.evict_large(0, evicted);
                }
            }
        }
        if self.idle_bytes > limit {
            self.evict(limit, u64::MAX, evicted);
        }
    }

    /// Evicts memory that became idle before a tick, large blocks first, until `keep` is left.
    #[cold]
    pub(super) fn evict(&mut self, keep: usize, before: u64, evicted: &mut Evicted) {
        while self.idle_bytes > keep && self.large.front().is_some_and(|idle| idle.since < before) {
            self.evict_large(0, evicted);
        }
        let mut forget = |address, bytes, since| {
            let is_due = self.idle_bytes > keep && since < before;
            if is_due {
                self.idle_bytes -= bytes;
                self.held_bytes -= bytes;
                evicted.push((address, bytes));
            }
            is_due
        };
        for open in &mut self.open {
            open.retain(|&index| {
                let slab = &self.slabs[index as usize];
                let is_gone = slab.is_empty() && forget(slab.base, slab.bytes(), slab.idle_since);
                if is_gone {
                    self.slabs.remove(index as usize);
                }
                !is_gone
            });
        }
        for small in &mut self.small {
            while (small.front()).is_some_and(|idle| forget(idle.address, idle.bytes, idle.since)) {
                small.pop_front();
            }
        }
    }

    fn evict_large(&mut self, index: usize, evicted: &mut Evicted) {
        let Idle { address, bytes, .. } = self.large.remove(index).expect("an idle block");
        self.idle_bytes -= bytes;
        self.held_bytes -= bytes;
        evicted.push((address, bytes));
        if self.released.len() == MOST_BLOCKS {
            self.released.pop_front();
        }
        self.released.push_back(bytes);
    }

    /// Removes one matching size from `released`, so that an eviction counts for one recurrence
    /// only.
    fn take_released(&mut self, matches: impl Fn(&usize) -> bool) -> bool {
        let index = self.released.iter().rposition(matches);
        index
            .and_then(|index| self.released.remove(index))
            .is_some()
    }

    fn mark_live(&mut self, bytes: usize) {
        self.idle_bytes -= bytes;
        self.peak_live_bytes = self.peak_live_bytes.max(self.live_bytes());
    }

    fn live_bytes(&self) -> usize {
        self.held_bytes - self.idle_bytes
    }
}

#[test]
fn a_block_of_a_new_size_is_left_to_the_trimmer_only_within_the_grace() {
    let (mut cache, mut evicted) = (Cache::new(4 * ALLOWANCE), Evicted::new());
    let blocks = [(1, 3 * ALLOWANCE), (2, 2 * ALLOWANCE)];
    for (address, bytes) in blocks {
        cache.add_block(bytes);
        let block = Allocation::whole(address, bytes, Origin::Large { recurs: false });
        cache.give_back(block, usize::MAX, &mut evicted);
    }
    assert_eq!(evicted, [blocks[1]]);
    cache.evict(ALLOWANCE, cache.tick + 1, &mut evicted);
    assert_eq!(evicted, [blocks[1], blocks[0]]);
}
