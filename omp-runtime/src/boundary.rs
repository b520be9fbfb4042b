//! Keeps panics and failures on this side of the C interface.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::failure::{Failure, Outcome};
use crate::registry;
use crate::report::{self, Site};

/// Runs an entry point. After a panic the data environment cannot be trusted, so the process ends.
#[inline]
pub fn guard<T>(body: impl FnOnce() -> T) -> T {
    if !HAS_WAITED.get() {
        wait_once();
    }
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        die("the runtime panicked, which is a bug in Outboard: please report it")
    })
}

thread_local!(static HAS_WAITED: Cell<bool> = const { Cell::new(false) });

/// A thread's first wait for one of our locks registers a destructor, which takes the loader's
/// lock. A library that is being closed holds that one and wants ours, so get it over with now.
#[cold]
fn wait_once() {
    HAS_WAITED.set(true);
    // All waits share one table, which a fork can catch locked.
    if !registry::is_forked() {
        let _unforkable = registry::Unforkable::new();
        Condvar::new().wait_for(&mut Mutex::new(()).lock(), Duration::ZERO);
    }
}

/// Runs a routine. A failure is reported, and the program gets `on_failure`.
pub fn routine<T>(name: &str, on_failure: T, body: impl FnOnce() -> Outcome<T>) -> T {
    guard(|| {
        body().unwrap_or_else(|failure| {
            report::routine(name, &failure);
            crate::check::stop_after(&failure);
            on_failure
        })
    })
}

/// Ends the process with a message.
pub fn die(message: &str) -> ! {
    report::fatal(&Site::NONE, &Failure::other(message))
}
