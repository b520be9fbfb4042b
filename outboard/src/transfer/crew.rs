//! Helper threads that join a caller in one large copy.
//!
//! The caller does the work itself and never waits for a helper to arrive, only for those that
//! have joined to leave. So a slow wake-up, a failed spawn or a busy crew costs speed and no more.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// More threads than this do not fill a PCIe 5 link any further.
const MOST_THREADS: usize = 12;
/// An upload is often followed by a short kernel and a download, so a helper stays awake this long.
const LINGER: Duration = Duration::from_micros(300);

type Task = &'static (dyn Fn() + Sync);

struct Offer {
    id: u64,
    task: Task,
    vacancies: usize,
    working: usize,
    panicked: bool,
}

#[derive(Default)]
struct Board {
    offers: Vec<Offer>,
    last_id: u64,
    helpers: usize,
}

#[derive(Default)]
pub(super) struct Crew {
    board: Mutex<Board>,
    offered: Condvar,
    left: Condvar,
    /// These change with each offer and each departure, so that waiters can spin without the lock.
    offers_made: AtomicUsize,
    departures: AtomicUsize,
}

fn affinity() -> Option<&'static CpuSet> {
    static MASK: OnceLock<Option<CpuSet>> = OnceLock::new();
    MASK.get_or_init(|| sched_getaffinity(None).ok()).as_ref()
}

/// Takes the calling thread's CPU mask as the process's, to which helpers keep. Call it early:
/// OpenMP may later bind each thread to one core.
pub fn remember_affinity() {
    affinity();
}

/// How many threads, the caller included, may work on one copy.
pub(super) fn most_threads() -> usize {
    affinity()
        .map_or(1, |mask| mask.count() as usize)
        .clamp(1, MOST_THREADS)
}

/// Runs `task` here and on up to `helpers` other threads, and returns when all have finished.
pub(super) fn share(helpers: usize, task: &(dyn Fn() + Sync)) {
    lead(helpers, task, task);
}

/// As [`share`], where the caller has its `own` part, and any part can fail.
pub(super) fn try_lead<E: Send>(
    helpers: usize,
    task: &(dyn Fn() -> Result<(), E> + Sync),
    own: impl FnOnce() -> Result<(), E>,
) -> Result<(), E> {
    let failure = Mutex::<Option<E>>::default();
    let help = || {
        if let Err(error) = task() {
            failure.lock().get_or_insert(error);
        }
    };
    lead(helpers, &help, own)?;
    failure.lock().take().map_or(Ok(()), Err)
}

fn lead<T>(helpers: usize, task: &(dyn Fn() + Sync), own: impl FnOnce() -> T) -> T {
    if helpers == 0 {
        return own();
    }
    static CREW: LazyLock<Crew> = LazyLock::new(Crew::default);
    CREW.lead(helpers, task, own)
}

impl Crew {
    pub(super) fn lead<T>(
        &'static self,
        helpers: usize,
        task: &(dyn Fn() + Sync),
        own: impl FnOnce() -> T,
    ) -> T {
        // SAFETY: only the lifetime changes. Helpers use the task while they count as working, and
        // this function neither returns nor unwinds before that count is zero for good.
        let task = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Task>(task) };
        let id = self.post(task, helpers);
        let outcome = catch_unwind(AssertUnwindSafe(own));
        let helper_panicked = self.withdraw(id);
        let value = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        assert!(
            !helper_panicked,
            "a thread that helped with a copy panicked"
        );
        value
    }

    fn post(&'static self, task: Task, vacancies: usize) -> u64 {
        let mut board = self.board.lock();
        board.last_id += 1;
        let id = board.last_id;
        board.offers.push(Offer {
            id,
            task,
            vacancies,
            working: 0,
            panicked: false,
        });
        let missing = vacancies.saturating_sub(board.helpers);
        board.helpers += missing;
        drop(board);
        self.offers_made.fetch_add(1, Relaxed);
        // Each helper that joins wakes the next, which keeps the system calls off this thread.
        self.offered.notify_one();
        for _ in 0..missing {
            if let Err(error) = std::thread::Builder::new()
                .name("outboard-copy".into())
                .spawn(|| self.help())
            {
                log::warn!("copying with fewer threads: {error}");
            }
        }
        id
    }

    /// Closes an offer and waits for its helpers. Tells whether one of them panicked.
    fn withdraw(&self, id: u64) -> bool {
        let mut board = self.board.lock();
        loop {
            let index = board.position(id);
            board.offers[index].vacancies = 0;
            if board.offers[index].working == 0 {
                return board.offers.swap_remove(index).panicked;
            }
            let seen = self.departures.load(Relaxed);
            if !MutexGuard::unlocked(&mut board, || linger(&self.departures, seen))
                && self.departures.load(Relaxed) == seen
            {
                self.left.wait(&mut board);
            }
        }
    }

    fn help(&self) {
        if let Some(mask) = affinity()
            && let Err(error) = sched_setaffinity(None, mask)
        {
            log::debug!("a copy thread keeps its creator's CPU mask: {error}");
        }
        let mut board = self.board.lock();
        loop {
            let Some(offer) = board.offers.iter_mut().find(|offer| offer.vacancies > 0) else {
                let seen = self.offers_made.load(Relaxed);
                let offered = MutexGuard::unlocked(&mut board, || linger(&self.offers_made, seen));
                if !offered && board.offers.iter().all(|offer| offer.vacancies == 0) {
                    self.offered.wait(&mut board);
                }
                continue;
            };
            offer.vacancies -= 1;
            offer.working += 1;
            let (id, task, vacancies) = (offer.id, offer.task, offer.vacancies);
            let outcome = MutexGuard::unlocked(&mut board, || {
                for _ in 0..vacancies.min(2) {
                    self.offered.notify_one();
                }
                catch_unwind(AssertUnwindSafe(task))
            });
            let index = board.position(id);
            let offer = &mut board.offers[index];
            // A task returns when no work is left, so nobody else need join.
            offer.vacancies = 0;
            offer.working -= 1;
            offer.panicked |= outcome.is_err();
            self.departures.fetch_add(1, Relaxed);
            self.left.notify_all();
        }
    }
}

/// Watches a counter for a short while, and tells whether it moved.
fn linger(counter: &AtomicUsize, seen: usize) -> bool {
    let start = Instant::now();
    while counter.load(Relaxed) == seen {
        if start.elapsed() > LINGER {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

impl Board {
    fn position(&self, id: u64) -> usize {
        self.offers
            .iter()
            .position(|offer| offer.id == id)
            .expect("an offer that has not been withdrawn")
    }
}
