//! Starts a GPU in the background while the program sets itself up, if it is certain which.
//!
//! The thread does only what the program cannot tell from a slow first construct. It runs none of
//! the image's code, numbers no device, emits no event and reports no failure: whatever it has not
//! done, the first construct does as usual.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use device_image::Format;
use outboard::direct::{BatchingQueue, MergeHint};
use outboard::{DeviceKind, ForeignRuntime, MemoryKind, Module, Plugin};
use process_support::fork::Generation;
use process_support::loaded;
use process_support::thread::{self, Thread};

use crate::image::device_options;
use crate::library::Library;
use crate::plugins;
use crate::process::imports::{imports, is_named};
use crate::process::settings::SETTINGS;

/// How long a `fork` or an exit waits for the thread. Either may hold a lock that the driver wants.
const PATIENCE: Duration = Duration::from_secs(10);

/// The device, and the process in which its thread was started.
static TARGET: OnceLock<(&'static Plugin, usize, Generation)> = OnceLock::new();
// These are `std`'s, since a thread that is not busy must not sleep on `parking_lot`'s.
static STATE: Mutex<State> = Mutex::new(State {
    waiting: Vec::new(),
    thread: None,
    is_running: false,
    is_awaited: false,
    is_closed: false,
    prepared: None,
});
static STOPPED: Condvar = Condvar::new();

thread_local!(static IS_THE_THREAD: Cell<bool> = const { Cell::new(false) });

struct State {
    /// The libraries whose images are still to be loaded.
    waiting: Vec<Arc<Library>>,
    thread: Option<Thread>,
    is_running: bool,
    /// The program has come to use the device.
    is_awaited: bool,
    /// No more work is begun: the device is in use, or has failed, or the process is exiting.
    is_closed: bool,
    prepared: Option<Prepared>,
}

/// What the first construct takes over.
pub(super) struct Prepared {
    pub(super) handle: outboard::Device,
    pub(super) queue: Option<BatchingQueue>,
    /// Linked and not started, each with its library's descriptor.
    modules: Vec<(usize, Module)>,
}

/// Whether the program or one of its libraries imports a function that must not run beside the
/// thread.
///
/// - A new variable, such as `MPI_Init` adds, frees the array of the environment, in which the
///   driver may be looking for one.
/// - An opened library may add one too. And its constructors hold the loader's lock, so one that
///   offloads would deadlock with a driver that opens a library of its own on the thread.
///
/// The first call decides. Make it before any driver is loaded, so that their imports do not count.
pub(crate) fn may_be_disturbed() -> bool {
    const UNSAFE_BESIDE: [&CStr; 5] = [c"setenv", c"putenv", c"clearenv", c"dlopen", c"dlmopen"];
    // libomp and this runtime call them only as they start.
    const RUNTIMES: [&[u8]; 2] = [b"libomp", b"liboutboard_"];
    static ANSWER: OnceLock<bool> = OnceLock::new();
    let disturbs = |object: &loaded::Object<'_>| {
        !is_named(object, &RUNTIMES)
            && imports(object).any(|(name, _)| UNSAFE_BESIDE.contains(&name))
    };
    *ANSWER.get_or_init(|| loaded::find(|object| disturbs(object).then_some(())).is_some())
}

/// Call this when the executable, or a library that it names, has registered. One that is opened may
/// be closed under the thread, and its constructors hold the loader's lock.
pub(crate) fn prepare_for(library: Arc<Library>) {
    let is_allowed = |_: &_| SETTINGS.early_start && !has_another_client();
    let Some((plugin, index)) = certain_device().filter(is_allowed) else {
        return;
    };
    let &(plugin, index, generation) = TARGET.get_or_init(|| {
        // SAFETY: the handlers do not unwind, and this library is never unloaded. They are added
        // after the driver's, so they run before those.
        unsafe {
            libc::pthread_atfork(Some(before_fork), None, None);
            libc::atexit(at_exit);
        }
        wait_before_any_exit_handler();
        (plugin, index, Generation::current())
    });
    if !generation.is_current() {
        return;
    }
    let mut state = lock();
    if state.is_closed {
        return;
    }
    state.waiting.push(library);
    if !state.is_running {
        state.join_stopped_thread();
        state.thread = thread::spawn(c"outboard-start", move || run(plugin, index)).ok();
        state.is_running = state.thread.is_some();
    }
}

/// Waits for the thread if it is starting this device, and returns what it has made.
pub(super) fn take(plugin: &Plugin, index: usize) -> Option<Prepared> {
    TARGET
        .get()
        .filter(|it| ptr::eq(it.0, plugin) && it.1 == index)?;
    let mut state = lock();
    state.is_awaited = true;
    let stopped = STOPPED.wait_while(state, |state| state.is_running);
    let mut state = stopped.unwrap_or_else(PoisonError::into_inner);
    state.join_stopped_thread();
    state.is_closed = true;
    state.waiting.clear();
    let prepared = state.prepared.take()?;
    drop(state);
    // The program may have reset the device since, as some do at the start of `main`.
    prepared.handle.create_event().is_ok().then_some(prepared)
}

impl State {
    /// A thread that has stopped still runs the driver's thread-local destructors, which take locks.
    fn join_stopped_thread(&mut self) {
        if let Some(thread) = self.thread.take_if(|_| !self.is_running) {
            thread.join();
        }
    }
}

impl Prepared {
    pub(super) fn take_module(&mut self, library: &Library) -> Option<Module> {
        let position = (self.modules.iter()).position(|it| it.0 == library.descriptor)?;
        Some(self.modules.swap_remove(position).1)
    }

    fn open(plugin: &Plugin, index: usize) -> outboard::Result<Self> {
        let handle = plugin.open_device(index, &device_options())?;
        Ok(Self {
            queue: Some(warm_up(&handle)?),
            handle,
            modules: Vec::new(),
        })
    }

    fn link(&mut self, plugin: &Plugin, index: usize, library: &Library) -> outboard::Result<()> {
        let image = plugin.prepare_image(index, &library.images)?;
        // For anything else a driver may open its compiler, and so wait for the loader's lock.
        if matches!(device_image::classify(&image), Format::Elf(_)) {
            // SAFETY: the image is the program's own, and `LoadedImage::load` starts it.
            let module = unsafe { self.handle.link_module(&image, &[]) }?;
            self.modules.push((library.descriptor, module));
        }
        Ok(())
    }
}

/// Pins the memory that small copies and a region's scalars use, and returns the queue that has it.
fn warm_up(handle: &outboard::Device) -> outboard::Result<BatchingQueue> {
    let mut word = [0_u8; 8];
    let buffer = handle.allocate(MemoryKind::DEVICE, word.len())?;
    let (mut queue, address) = (BatchingQueue::new(handle)?, buffer.address());
    // SAFETY: both ends have this size, and outlive the queue's work even after a failure.
    unsafe {
        queue.upload(address, word.as_ptr(), word.len(), MergeHint::NONE)?;
        queue.download(word.as_mut_ptr(), address, word.len(), MergeHint::NONE)?;
    }
    queue.wait()?;
    if let Some(allocation) = handle.heap().allocate_on_host(1, 1) {
        // SAFETY: nothing has used it.
        unsafe { handle.heap().free(allocation) };
    }
    Ok(queue)
}

/// Does what only some programs need, for as long as none is kept waiting by it.
fn use_spare_time(handle: &outboard::Device) -> outboard::Result<()> {
    let has_time = || {
        let state = lock();
        !state.is_awaited && !state.is_closed
    };
    if has_time() {
        handle.prepare_large_copies()?;
    }
    // The driver sets up its stream-ordered allocator at the plugin's first free, in 7 to 11 ms.
    if has_time() && handle.info().foreign_runtime == ForeignRuntime::CUDA {
        handle.heap().prepare_frees()?;
    }
    Ok(())
}

/// The default device, if it is the only GPU that can run the program or is the rank's own.
fn certain_device() -> Option<(&'static Plugin, usize)> {
    let is_gpu = |&(_, plugin, index): &(usize, &Plugin, usize)| {
        plugin
            .devices()
            .is_ok_and(|all| all[index].kind == DeviceKind::GPU)
    };
    let gpus = Vec::from_iter(plugins::expected_numbers().filter(is_gpu));
    let default = env_vars::number("OMP_DEFAULT_DEVICE").ok()?;
    let is_certain = gpus.len() == 1 || (SETTINGS.device_per_rank && default.is_some());
    let is_default = |it: &&(usize, _, _)| it.0 == default.unwrap_or(0) as usize;
    let &(_, plugin, index) = gpus.iter().find(is_default).filter(|_| is_certain)?;
    Some((plugin, index))
}

/// Whether the program links CUDA or HIP itself. It may then reset the device in `main`, which no
/// other thread may use meanwhile, or set a limit that must precede every module.
fn has_another_client() -> bool {
    [
        c"cudaDeviceReset",
        c"cuDevicePrimaryCtxReset",
        c"cuDevicePrimaryCtxReset_v2",
        c"hipDeviceReset",
    ]
    .iter()
    // SAFETY: it only looks the name up.
    .any(|name| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null())
}

/// Whether a library or the executable opens NVIDIA's driver itself, as a CUDA runtime that was
/// linked statically does. That leaves no symbol, only the driver's name among the constants.
fn opens_the_driver(library: &Library) -> bool {
    const NAME: &[u8] = b"libcuda.so";
    let is_constant = |kind, flags| kind == libc::PT_LOAD && flags == libc::PF_R;
    let mut constants = Vec::new();
    loaded::for_each(|object| {
        let is_wanted =
            |it: &Range<usize>| object.path.is_empty() || library.span.contains(&it.start);
        constants.extend(object.segments(is_constant).filter(is_wanted));
    });
    constants.iter().any(|segment| {
        // SAFETY: the segment is readable, and its object is never closed.
        let bytes =
            unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
        memchr::memmem::find(bytes, NAME).is_some()
    })
}

fn run(plugin: &'static Plugin, index: usize) {
    IS_THE_THREAD.set(true);
    loop {
        let mut state = lock();
        let Some(library) = state.waiting.pop().filter(|_| !state.is_closed) else {
            state.is_running = false;
            return STOPPED.notify_all();
        };
        let earlier = state.prepared.take();
        drop(state);
        let work = std::panic::AssertUnwindSafe(|| {
            if opens_the_driver(&library) {
                return None;
            }
            let log = |error: &outboard::Error| log::debug!("in the early start: {error}");
            let is_first = earlier.is_none();
            let opened = earlier.map_or_else(|| Prepared::open(plugin, index), Ok);
            let mut prepared = opened.inspect_err(log).ok()?;
            if !lock().is_closed {
                _ = prepared.link(plugin, index, &library).inspect_err(log);
            }
            if is_first {
                _ = use_spare_time(&prepared.handle).inspect_err(log);
            }
            Some(prepared)
        });
        let prepared = std::panic::catch_unwind(work).ok().flatten();
        let mut state = lock();
        state.is_closed |= prepared.is_none();
        state.prepared = prepared;
    }
}

/// A child must not inherit the driver's locks from the thread, since it runs the driver's exit
/// handlers.
extern "C" fn before_fork() {
    wait_for_the_thread(false);
}

/// The driver must not shut down under the thread.
extern "C" fn at_exit() {
    wait_for_the_thread(true);
}

/// A driver may add exit handlers as it opens a device, and those precede `at_exit`. But the
/// destructors of the exiting thread's thread-locals precede them all, so this adds one.
fn wait_before_any_exit_handler() {
    type Destructor = extern "C" fn(*mut c_void);
    type Register = unsafe extern "C" fn(Destructor, *mut c_void, *const c_void) -> c_int;
    extern "C" fn destructor(_: *mut c_void) {
        at_exit();
    }
    // SAFETY: that is glibc's function, and its last argument is any address in this library.
    unsafe {
        // Our libraries are linked so that `std` cannot find it.
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_thread_atexit_impl".as_ptr());
        if let Some(register) = std::mem::transmute::<*mut c_void, Option<Register>>(found) {
            register(destructor, ptr::null_mut(), destructor as *const c_void);
        }
    }
}

fn wait_for_the_thread(closes: bool) {
    // A driver may itself fork, to run a helper.
    if !IS_THE_THREAD.get() && TARGET.get().is_some_and(|it| it.2.is_current()) {
        let mut state = lock();
        state.is_closed |= closes;
        let stopped = STOPPED.wait_timeout_while(state, PATIENCE, |state| state.is_running);
        stopped
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .join_stopped_thread();
    }
}

fn lock() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
