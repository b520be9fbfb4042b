//! Threads that kernels run on.
//!
//! They are plain POSIX threads. A Rust thread takes the dynamic linker's lock as it starts, and
//! so would deadlock with a library whose constructor waits for a kernel.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{fs, io, ptr};

use rustix::process::{Pid, Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Stands in for no limit. Only the pages that are used take memory.
const UNLIMITED_STACK_BYTES: u64 = 1 << 30;

/// The stack that kernels are promised.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    bytes: u64,
    /// Whether it is no more than the program's own threads can be expected to have.
    pub is_ordinary: bool,
}

impl Stack {
    pub fn at_least(requested: u64) -> Self {
        let limit = getrlimit(Resource::Stack).current;
        let ordinary = limit.unwrap_or(UNLIMITED_STACK_BYTES);
        Self {
            bytes: ordinary.max(requested),
            is_ordinary: requested <= ordinary,
        }
    }
}

/// A thread that has been neither joined nor detached.
pub struct Thread(libc::pthread_t);

type Body = Box<dyn FnOnce() + Send>;

impl Thread {
    /// A panic in `body` ends the process.
    pub fn spawn(stack: Stack, body: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        extern "C" fn start(body: *mut c_void) -> *mut c_void {
            // SAFETY: `spawn` gave this box away.
            let body = unsafe { Box::from_raw(body.cast::<Body>()) };
            body();
            ptr::null_mut()
        }

        let affinity = process_affinity();
        let body: Body = Box::new(move || {
            // Should either fail, the thread works as well with what it inherited.
            let _ = sched_setaffinity(None, &affinity);
            let _ = rustix::thread::set_name(c"outboard-queue");
            body();
        });
        let body = Box::into_raw(Box::new(body));
        let (mut thread, mut attributes) = (0, MaybeUninit::uninit());
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are set up before use, and `body` has one owner either way.
        unsafe {
            libc::pthread_attr_init(attributes);
            libc::pthread_attr_setstacksize(attributes, stack.bytes as usize);
            let status = libc::pthread_create(&raw mut thread, attributes, start, body.cast());
            libc::pthread_attr_destroy(attributes);
            if status != 0 {
                drop(Box::from_raw(body));
                let cause = io::Error::from_raw_os_error(status);
                return Err(io::Error::other(format!(
                    "{cause}, with a stack of {} bytes",
                    stack.bytes
                )));
            }
        }
        Ok(Self(thread))
    }

    pub fn join(self) {
        // SAFETY: `self` stands for the one right to join or detach the thread.
        unsafe { libc::pthread_join(self.0, ptr::null_mut()) };
    }

    pub fn detach(self) {
        // SAFETY: as in `join`.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// Tells the calling thread from all others that are running.
pub fn current_id() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() }
}

/// The processors that any thread of the process may use. One thread's mask would not do, since
/// OpenMP and MPI bind each thread, the main one too, to its own place.
pub fn process_affinity() -> CpuSet {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten();
    let ids =
        threads.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    let mut union = CpuSet::new();
    for mask in ids.filter_map(|id| sched_getaffinity(Some(id)).ok()) {
        for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)) {
            union.set(cpu);
        }
    }
    union
}

/// The process as it is between forks. Threads of an earlier generation do not exist here.
#[derive(Clone, Copy, Debug)]
pub struct Generation(u64);

static FORKS: AtomicU64 = AtomicU64::new(0);

impl Generation {
    pub fn current() -> Self {
        static COUNTING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count() {
            FORKS.fetch_add(1, Relaxed);
        }
        // A race may count a fork twice, which is harmless. A `Once` could be forked while locked.
        if !COUNTING.load(Relaxed) {
            // SAFETY: the handler is async-signal-safe, and is removed if the plugin is unloaded.
            let status = unsafe { libc::pthread_atfork(None, None, Some(count)) };
            COUNTING.store(status == 0, Relaxed);
        }
        Self(FORKS.load(Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}
