//! A number that one thread raises and any thread can wait for.

use std::convert::Infallible;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use plugin_support::spin_then_block;

use crate::lock;

/// A few times the cost of a wake-up, and no more: a waiter takes its core from the kernel.
const PATIENCE: Duration = Duration::from_micros(50);
/// After this many polls a waiter gives way, in case the thread that it waits for shares its core.
const EAGER_POLLS: u32 = 64;
/// Once those polls were in vain, this many waits give way at once, before one tries them again.
const COURTEOUS_WAITS: u32 = 31;
const NOBODY: u64 = u64::MAX;

/// It has its cache lines to itself, since another core polls it.
#[repr(align(128))]
pub struct Counter {
    value: AtomicU64,
    /// The least value that a sleeper waits for. A sleeper writes this and then reads `value`, and
    /// `raise` does the reverse, all in one total order, so one of them sees the other.
    wanted: AtomicU64,
    /// How many more waits give way at once. It is a hint, so waiters may race on it.
    courteous: AtomicU32,
    sleep: Mutex<()>,
    wake: Condvar,
}

impl Default for Counter {
    fn default() -> Self {
        Self {
            value: AtomicU64::new(0),
            wanted: AtomicU64::new(NOBODY),
            courteous: AtomicU32::new(0),
            sleep: Mutex::new(()),
            wake: Condvar::new(),
        }
    }
}

impl Counter {
    #[inline]
    pub fn has_reached(&self, value: u64) -> bool {
        self.value.load(Acquire) >= value
    }

    pub fn raise(&self, value: u64) {
        self.value.store(value, SeqCst);
        if value >= self.wanted.load(SeqCst) {
            let asleep = lock(&self.sleep);
            self.wanted.store(NOBODY, SeqCst);
            drop(asleep);
            self.wake.notify_all();
        }
    }

    pub fn wait_for(&self, value: u64) {
        if self.has_reached(value) {
            return;
        }
        let courteous = self.courteous.load(Relaxed);
        let eager_polls = if courteous > 0 { 0 } else { EAGER_POLLS };
        let mut polls = 0;
        let poll = || {
            polls += 1;
            if polls > eager_polls {
                std::thread::yield_now();
            }
            Ok(self.has_reached(value))
        };
        let sleep = || {
            let too_low = |(): &mut ()| {
                if self.has_reached(value) {
                    return false;
                }
                self.wanted.fetch_min(value, SeqCst);
                self.value.load(SeqCst) < value
            };
            let woken = self.wake.wait_while(lock(&self.sleep), too_low);
            drop(woken.unwrap_or_else(PoisonError::into_inner));
            Ok(())
        };
        let Ok::<_, Infallible>(()) = spin_then_block(PATIENCE, poll, sleep);
        if polls > eager_polls {
            let left = courteous.checked_sub(1).unwrap_or(COURTEOUS_WAITS);
            self.courteous.store(left, Relaxed);
        }
    }
}
