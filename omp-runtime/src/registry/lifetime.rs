//! Notices when the process exits or forks.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};

use crate::failure::{Failure, Outcome};
use crate::library::Library;

/// The thread that is running the exit handlers, or 0.
static EXITING_THREAD: AtomicI32 = AtomicI32::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);
/// How many `Unforkable`s there are.
static UNFORKABLE: AtomicUsize = AtomicUsize::new(0);

fn this_thread() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::gettid() }
}

/// Call this when a library has come into use. The same call unregisters a library at `dlclose`
/// and at exit, and a handler that is added after the library's own runs first only at exit.
pub(crate) fn watch() {
    extern "C" fn exiting() {
        EXITING_THREAD.store(this_thread(), Ordering::Release);
    }
    // SAFETY: the handler only stores to an atomic, and this library is never unloaded.
    unsafe { libc::atexit(exiting) };
}

/// While one exists, the child of a `fork` lacks threads or may find locks taken, so it is refused
/// all devices.
pub(crate) struct Unforkable(());

impl Unforkable {
    pub(crate) fn new() -> Self {
        extern "C" fn forked() {
            FORKED.fetch_or(UNFORKABLE.load(Ordering::SeqCst) > 0, Ordering::Relaxed);
        }
        static WATCHING: Once = Once::new();
        // SAFETY: as in `watch`.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
        UNFORKABLE.fetch_add(1, Ordering::SeqCst);
        Self(())
    }

    /// For a driver or device, which stays started.
    pub(crate) fn for_good() {
        std::mem::forget(Self::new());
    }
}

impl Drop for Unforkable {
    fn drop(&mut self) {
        UNFORKABLE.fetch_sub(1, Ordering::SeqCst);
    }
}

pub(super) fn is_exiting() -> bool {
    EXITING_THREAD.load(Ordering::Acquire) != 0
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

/// Stops a thread for good if another is ending the process. Drivers shut down under it then, and
/// its failure must not replace the program's exit status.
pub(crate) fn wait_if_exiting() {
    while ![0, this_thread()].contains(&EXITING_THREAD.load(Ordering::Acquire)) {
        std::thread::park();
    }
}

/// Notes that a library has unregistered, and tells whether it was the last one at exit.
pub(super) fn retire(library: &Library) -> bool {
    library.retired.store(true, Ordering::Relaxed);
    is_exiting()
        && super::find_library(|library| !library.retired.load(Ordering::Relaxed)).is_none()
}
