//! Notices when the process exits or forks.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use crate::boundary::guard;
use crate::failure::{Failure, Outcome};
use crate::library::Library;
use crate::tasks;

/// The thread that is running the exit handlers, or 0.
static EXITING_THREAD: AtomicI32 = AtomicI32::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);

fn this_thread() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::gettid() }
}

/// Call this when a library has come into use. The same call unregisters a library at `dlclose`
/// and at exit, and a handler that is added after the library's own runs first only at exit.
pub(crate) fn watch() {
    extern "C" fn exiting() {
        if !is_forked() {
            guard(begin_exit);
        }
    }
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    unsafe { libc::atexit(exiting) };
}

fn begin_exit() {
    // libomp waits for these too, but only after it has stopped the threads that poll them, and
    // after the drivers have shut down.
    tasks::wait_for_children();
    EXITING_THREAD.store(this_thread(), Ordering::Release);
    // A library that has unregistered at exit stays in use, and a later handler could close it
    // without another word to us.
    for library in super::libraries() {
        library.object.hold();
    }
}

/// Call this before a driver or device starts. The child of a later `fork` lacks its threads and may
/// find locks taken, so it is refused all devices.
pub(crate) fn refuse_forked_children() {
    extern "C" fn forked() {
        FORKED.store(true, Ordering::Relaxed);
        EXITING_THREAD.store(0, Ordering::Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler touches only atomics, and this library is never unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
}

pub(crate) fn is_exiting() -> bool {
    EXITING_THREAD.load(Ordering::Acquire) != 0
}

#[inline]
pub(crate) fn another_thread_is_exiting() -> bool {
    let exiting = EXITING_THREAD.load(Ordering::Acquire);
    exiting != 0 && exiting != this_thread()
}

pub(crate) fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

/// The child of a `fork` has the devices' state but not their threads.
#[inline]
pub(crate) fn check_not_forked() -> Outcome {
    if is_forked() {
        return Err(Failure::other(
            "this process was forked after a device or its driver had started, and the child of a fork cannot use them: exec in the child, or load the offloading code only after the fork",
        ));
    }
    Ok(())
}

/// Gives another thread the time to end the process. Drivers shut down under this one then, and its
/// failure must not replace the program's exit status. But an exit handler may be waiting for it.
pub(crate) fn wait_if_exiting() {
    if another_thread_is_exiting() {
        std::thread::sleep(Duration::from_secs(10));
    }
}

/// Notes that a library has unregistered, and tells whether it was the last one at exit.
pub(super) fn retire(library: &Library) -> bool {
    library.retired.store(true, Ordering::Relaxed);
    is_exiting()
        && super::find_library(|library| !library.retired.load(Ordering::Relaxed)).is_none()
}
