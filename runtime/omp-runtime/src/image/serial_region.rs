//! Keeps a region on a CPU device apart from the host's task, and gives it its share of the threads.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null;

use outboard::direct::BatchingQueue;

use super::initial_task::InitialTask;
use super::league::{MAX_THREADS, SET_THREAD_LIMIT, StandIn};
use super::levels::{ACTIVE_LEVEL, OuterLevels, SET_DEFAULT_DEVICE, TEAM_SIZE};
use crate::compiler::KernelArguments;
use crate::libomp_functions;
use crate::process::libomp::{self, DEFAULT_DEVICE};
use crate::process::tasks::Undeferred;

libomp_functions! {
    BEGIN_SERIAL = c"__kmpc_serialized_parallel": unsafe extern "C" fn(*const c_void, i32);
    END_SERIAL = c"__kmpc_end_serialized_parallel": unsafe extern "C" fn(*const c_void, i32);
    THREAD_COUNT = c"omp_get_num_threads": extern "C" fn() -> c_int;
    MAX_ACTIVE_LEVELS = c"omp_get_max_active_levels": extern "C" fn() -> c_int;
    SET_THREADS = c"omp_set_num_threads": extern "C" fn(c_int);
    SET_MAX_ACTIVE_LEVELS = c"omp_set_max_active_levels": extern "C" fn(c_int);
    BLOCK_TIME = c"kmp_get_blocktime": extern "C" fn() -> c_int;
    SET_BLOCK_TIME = c"kmp_set_blocktime": extern "C" fn(c_int);
}

/// How long the idle workers of a queue's team spin, in milliseconds unless KMP_BLOCKTIME has another
/// unit. For libomp's 200, they would take cores from the program's next parallel region.
const QUEUE_BLOCK_TIME: c_int = 1;

/// A parallel region of one thread, between the host's task and the region.
pub(super) struct SerialRegion {
    thread: i32,
    task: Option<Undeferred>,
    /// The host's default device, if [`OuterLevels`] has taken its place.
    default_device: Option<c_int>,
    _league: Option<StandIn>,
}

impl SerialRegion {
    /// On the launching thread, which is at this level of parallel regions, in a league of `teams`.
    #[inline(never)]
    pub(super) fn begin_here(
        needs: InitialTask,
        arguments: &KernelArguments,
        level: c_int,
        teams: c_int,
    ) -> Option<Self> {
        let serial = Self::begin(needs, level)?;
        // The thread limit is set last. At the first change of any other setting, libomp keeps a
        // copy of all of them, which it gives to the host's task when a nested serial region ends.
        if needs.forks {
            allow_share_of_threads(arguments, serial.thread, level, teams);
        }
        Some(serial)
    }

    fn begin(needs: InitialTask, level: c_int) -> Option<Self> {
        let (thread, active) = (libomp::thread_number()?, ACTIVE_LEVEL.get()?());
        let was_serial = level > 0 && THREAD_COUNT.get()?() == 1;
        // SAFETY: this is what a compiler emits for `parallel if(0)`, and `drop` ends it.
        unsafe { BEGIN_SERIAL.get()?(null(), thread) };
        let mut serial = Self {
            thread,
            task: None,
            default_device: None,
            _league: (needs.forks_teams && needs.takes_stand_in()).then(StandIn::begin),
        };
        // Serial regions that are nested share one implicit task, and its settings.
        if was_serial && (needs.touches_task || (needs.forks && StandIn::is_possible())) {
            serial.task = Undeferred::begin();
        }
        if needs.asks_level {
            let device = DEFAULT_DEVICE.get()?();
            serial.default_device = Some(device);
            SET_DEFAULT_DEVICE.get()?(OuterLevels::pack(device, level + 1, active));
        }
        Some(serial)
    }
}

impl Drop for SerialRegion {
    fn drop(&mut self) {
        self.task = None;
        if let Some(end) = END_SERIAL.get() {
            // SAFETY: `begin` began the region on this thread.
            unsafe { end(null(), self.thread) };
        }
        if let (Some(device), Some(set)) = (self.default_device, SET_DEFAULT_DEVICE.get()) {
            set(device);
        }
    }
}

/// libomp would give the region's own `parallel` one thread, as it is nested. It gets its part of
/// the threads that the host's teams leave over, or as many as its `num_threads` asks for.
fn allow_share_of_threads(
    arguments: &KernelArguments,
    thread: i32,
    level: c_int,
    teams: c_int,
) -> Option<()> {
    // libomp 16 lacks this, and after nested teams it may abort in a later task.
    let set_limit = SET_THREAD_LIMIT.get()?;
    let active = ACTIVE_LEVEL.get()?();
    if active == 0 || MAX_ACTIVE_LEVELS.get()?() > active {
        return None;
    }
    let share = share_among(launchers(level, teams))?;
    let has_teams = !matches!(arguments.teams[0], -1 | 1);
    let limit = match arguments.threads[0] {
        asked @ 1.. if has_teams => asked.min(share),
        asked @ 1.. => asked,
        // The region's own directives may ask for any number.
        _ if arguments.teams[0] == -1 => c_int::MAX,
        _ => share,
    };
    if limit > 1 {
        SET_THREADS.get()?(share);
        SET_MAX_ACTIVE_LEVELS.get()?(active + 1);
        // SAFETY: the number is the calling thread's, and the location may be null.
        unsafe { set_limit(null(), thread, limit) };
    }
    Some(())
}

/// How many threads may launch regions at once, if all do as this one does.
pub(super) fn launchers(level: c_int, teams: c_int) -> c_int {
    let team_size = |level| TEAM_SIZE.get().map_or(1, |size| size(level));
    (1..=level).map(team_size).product::<c_int>() * teams
}

fn share_among(launchers: c_int) -> Option<c_int> {
    Some((MAX_THREADS.get()?() / launchers.max(1)).max(1))
}

/// Puts a serial region around what `launch` gives to the queue's own thread.
///
/// To libomp that is an initial thread, which would get all threads, and so would each other
/// queue's. The share does not depend on how many are busy, so that a reduction's result repeats.
pub(super) fn enclose(
    queue: &mut BatchingQueue,
    needs: InitialTask,
    launchers: c_int,
    launch: impl FnOnce(&mut BatchingQueue) -> outboard::Result<()>,
) -> outboard::Result<()> {
    // It has no destructor, since registering one takes the loader's lock.
    thread_local!(static OPEN: Cell<Option<ManuallyDrop<SerialRegion>>> = const { Cell::new(None) });
    let begin = move || {
        OPEN.set(SerialRegion::begin(needs, 0).map(ManuallyDrop::new));
        if let (Some(set), Some(share)) = (SET_THREADS.get(), share_among(launchers)) {
            set(share);
        }
        if let (Some(set), Some(time)) = (SET_BLOCK_TIME.get(), BLOCK_TIME.get()) {
            set(time().min(QUEUE_BLOCK_TIME));
        }
    };
    let end = || drop(OPEN.take().map(ManuallyDrop::into_inner));
    // SAFETY: both call nothing but libomp.
    unsafe { queue.callback(begin) }?;
    let launched = launch(queue);
    // SAFETY: as above.
    launched.and(unsafe { queue.callback(end) })
}
