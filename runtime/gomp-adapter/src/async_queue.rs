//! OpenACC's queues.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use cuda_extension::StreamKind;
use parking_lot::Mutex;

use crate::device::Device;
use crate::nvptx::Stream;
use crate::queue::Queue;
use crate::report::{Failure, Outcome};

/// With this many callbacks waiting, new work first asks whether the queue is idle.
const CALLBACKS_BEFORE_QUERY: usize = 64;
/// With this many it waits, so that a program which never does cannot pile up memory.
const CALLBACKS_BEFORE_WAIT: usize = 1024;

thread_local!(static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

pub(crate) fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

/// libgomp's callbacks only free what earlier work has used. So they need no thread and no stop in
/// the queue: they run when the queue is next found idle.
pub(crate) struct Callback {
    pub(crate) function: unsafe extern "C" fn(*mut c_void),
    pub(crate) data: usize,
}

pub(crate) struct AsyncQueue {
    pub(crate) device: &'static Device,
    /// The plugin's own stream, which stays in use when another is adopted.
    own_stream: Stream,
    /// Work may be on `own_stream`.
    may_be_busy: AtomicBool,
    state: Mutex<State>,
}

struct State {
    queue: Queue,
    callbacks: Vec<Callback>,
    /// The program's stream, from `acc_set_cuda_stream`. Each operation waits for it, and makes it
    /// wait in turn.
    adopted: Option<Stream>,
    /// The program has `own_stream`, and may put work on it at any time.
    is_exported: bool,
}

impl AsyncQueue {
    /// On an NVIDIA GPU it is a blocking stream, as with GCC's plugin. Programs rely on that when they
    /// call a library on the default stream without `acc wait`.
    pub(crate) fn new(device: &'static Device) -> Outcome<Self> {
        let queue = Queue::new(device, StreamKind::Blocking)?;
        Ok(Self {
            device,
            own_stream: queue.stream,
            may_be_busy: AtomicBool::new(false),
            state: Mutex::new(State {
                queue,
                callbacks: Vec::new(),
                adopted: None,
                is_exported: false,
            }),
        })
    }

    /// Its own stream, if that may have work.
    pub(crate) fn busy_stream(&self) -> Option<Stream> {
        self.may_be_busy
            .load(Ordering::Acquire)
            .then_some(self.own_stream)
    }

    pub(crate) fn enqueue<T>(&self, work: impl FnOnce(&mut Queue) -> Outcome<T>) -> Outcome<T> {
        let state = &mut *self.state.lock();
        let waiting = state.callbacks.len();
        if waiting >= CALLBACKS_BEFORE_WAIT
            || waiting >= CALLBACKS_BEFORE_QUERY && state.queue.work.is_idle()?
        {
            self.finish(state)?;
        }
        self.may_be_busy.store(true, Ordering::Release);
        self.device.follow(&mut state.queue, state.adopted)?;
        let result = work(&mut state.queue)?;
        state.queue.work.flush()?;
        if let (Some(cuda), Some(adopted)) = (self.device.target.cuda(), state.adopted) {
            cuda.order(self.own_stream, adopted)?;
        }
        Ok(result)
    }

    pub(crate) fn add_callback(&self, callback: Callback) {
        self.state.lock().callbacks.push(callback);
    }

    /// Whether all work is complete.
    pub(crate) fn test(&self) -> Outcome<bool> {
        let state = &mut *self.state.lock();
        let is_idle = match (self.device.target.cuda(), state.adopted) {
            (Some(cuda), Some(adopted)) => cuda.is_idle(adopted)?,
            _ => state.queue.work.is_idle()?,
        };
        if is_idle {
            self.finish(state)?;
        }
        Ok(is_idle)
    }

    pub(crate) fn wait(&self) -> Outcome {
        let state = &mut *self.state.lock();
        if self.device.follow(&mut state.queue, state.adopted)? {
            self.may_be_busy.store(true, Ordering::Release);
        }
        self.finish(state)
    }

    /// As `wait`, but leaves an adopted stream alone, since the program may have destroyed it.
    pub(crate) fn wait_for_own_work(&self) -> Outcome {
        self.finish(&mut self.state.lock())
    }

    /// Makes this queue's later work wait for what `first` has now.
    pub(crate) fn follow(&self, first: &Self) -> Outcome {
        if std::ptr::eq(self, first) {
            return Ok(());
        }
        if self.device.target.cuda().is_some() {
            let stream = first.state.lock().adopted.unwrap_or(first.own_stream);
            return self.enqueue(|queue| self.device.follow(queue, [stream]).map(drop));
        }
        let event = self.device.handle.create_event()?;
        first.enqueue(|queue| Ok(queue.work.record(&event)?))?;
        self.enqueue(|queue| Ok(queue.work.await_event(&event)?))
    }

    pub(crate) fn export_stream(&self) -> Stream {
        let mut state = self.state.lock();
        state.adopted.unwrap_or_else(|| {
            state.is_exported = true;
            self.may_be_busy.store(true, Ordering::Release);
            self.own_stream
        })
    }

    pub(crate) fn adopt_stream(&self, stream: Stream) -> Outcome {
        if self.device.target.cuda().is_none() {
            return Err(Failure::other("this device has no CUDA streams"));
        }
        self.wait()?;
        self.state.lock().adopted = Some(stream).filter(|&stream| stream != self.own_stream);
        Ok(())
    }

    fn finish(&self, state: &mut State) -> Outcome {
        if self.busy_stream().is_some() {
            state.queue.finish()?;
            self.may_be_busy.store(state.is_exported, Ordering::Release);
        }
        let was_in_callback = IS_IN_CALLBACK.replace(true);
        for Callback { function, data } in state.callbacks.drain(..) {
            // SAFETY: the work that was queued before it is complete.
            unsafe { function(data as *mut c_void) };
        }
        IS_IN_CALLBACK.set(was_in_callback);
        Ok(())
    }
}
