//! The host's OpenMP runtime. It is looked up, not linked, so that this library loads anywhere.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A function of libomp, found on first use.
pub struct Function<F> {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    signature: std::marker::PhantomData<F>,
}

impl<F: Copy> Function<F> {
    /// # Safety
    /// `F` is the `extern "C"` function pointer type of the named function.
    #[must_use]
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicPtr::new(std::ptr::null_mut()),
            signature: std::marker::PhantomData,
        }
    }

    /// `None` if libomp is not loaded, or lacks the function.
    #[inline]
    pub fn get(&self) -> Option<F> {
        let mut address = self.address.load(Relaxed);
        if address.is_null() {
            address = find(self.name);
            self.address.store(address, Relaxed);
        }
        // SAFETY: `new`'s caller vouched for the type.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}

#[cold]
fn find(name: &CStr) -> *mut c_void {
    // A libomp that came with a `dlopen`ed library is not in the global scope. The handle is never
    // closed, so the address stays good after that library is.
    // SAFETY: nothing is loaded, and a null handle is `RTLD_DEFAULT`.
    unsafe {
        let library = libc::dlopen(c"libomp.so.5".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        libc::dlsym(library, name.as_ptr())
    }
}

/// Declares functions of libomp as statics of [`Function`].
#[macro_export]
macro_rules! libomp_functions {
    ($($visibility:vis $binding:ident = $name:literal: $signature:ty;)*) => {$(
        $visibility static $binding: $crate::libomp::Function<$signature> = {
            let name = $name;
            // SAFETY: the signature is the one that libomp declares for this name.
            unsafe { $crate::libomp::Function::new(name) }
        };
    )*};
}

libomp_functions! {
    DEFAULT_DEVICE = c"omp_get_default_device": extern "C" fn() -> c_int;
    LEVEL = c"omp_get_level": extern "C" fn() -> c_int;
    TEAM_COUNT = c"omp_get_num_teams": extern "C" fn() -> c_int;
    THREAD_NUMBER = c"__kmpc_global_thread_num": unsafe extern "C" fn(*const c_void) -> i32;
    HAS_TASK_TEAM = c"__kmpc_omp_has_task_team": unsafe extern "C" fn(i32) -> bool;
    TASK_HANDLE = c"__kmpc_omp_get_target_async_handle_ptr": unsafe extern "C" fn(i32) -> *mut *mut c_void;
}

/// Looks up what every construct needs, at a time when the loader's lock is ours already.
pub(crate) fn connect() {
    DEFAULT_DEVICE.get();
    LEVEL.get();
    TEAM_COUNT.get();
}

#[inline]
#[must_use]
pub fn default_device() -> i64 {
    DEFAULT_DEVICE.get().map_or(0, |function| function().into())
}

/// Whether the caller is known to be in no parallel or teams region. Only then may a region, which is a new initial
/// task, run on the caller's thread.
#[inline]
pub(crate) fn is_outside_teams() -> bool {
    // A call into a libomp that the exit has shut down would start it again, and abort.
    !crate::registry::another_thread_is_exiting()
        && LEVEL.get().is_none_or(|level| level() == 0)
        && TEAM_COUNT.get().is_none_or(|count| count() == 1)
}

/// libomp's number for the calling thread.
#[must_use]
pub fn thread_number() -> Option<i32> {
    // SAFETY: the location may be null.
    THREAD_NUMBER
        .get()
        .map(|function| unsafe { function(std::ptr::null()) })
}

/// Where the current task keeps unfinished device work. While that is not null, libomp polls it
/// through `__tgt_target_nowait_query` in place of completing the task.
pub(crate) fn task_handle() -> Option<*mut *mut c_void> {
    let (thread, has_task_team, task_handle) =
        (thread_number()?, HAS_TASK_TEAM.get()?, TASK_HANDLE.get()?);
    // SAFETY: the number is the calling thread's. Without a task team, a task cannot be queued again.
    unsafe { has_task_team(thread).then(|| task_handle(thread)) }.filter(|handle| !handle.is_null())
}
