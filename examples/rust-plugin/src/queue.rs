//! Queues that finish all work inside the call that queues it, and so have nothing to remember.

use std::sync::{Mutex, mpsc};

use plugin_api::{Address, Code, Error, Event, Launch, LaunchFlags, Queue, Result};

use crate::Cpu;

/// x86-64 passes six integers in registers and the rest on the stack, where it also puts a large
/// struct. A function ignores what it does not declare, so this one type can call every kernel.
pub type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, OnStack);

#[repr(C)]
pub struct OnStack([u64; MAX_ARGUMENTS - 6]);

const MAX_ARGUMENTS: usize = 256;

pub struct Immediate;

impl Queue<Cpu> for Immediate {
    unsafe fn submit(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges, and this device's addresses are the host's.
        unsafe { std::ptr::copy(from, to as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn retrieve(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: as for `submit`.
        unsafe { self.submit(to as Address, from as *const u8, bytes) }
    }

    unsafe fn copy(&mut self, _: &Cpu, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: as for `submit`.
        unsafe { self.submit(to, from as *const u8, bytes) }
    }

    unsafe fn launch(&mut self, kernel: &Function, launch: &Launch<'_>) -> Result<()> {
        let mut words = [0; MAX_ARGUMENTS];
        if launch.arguments.len() > size_of_val(&words) {
            let message = format!("a kernel takes at most {MAX_ARGUMENTS} arguments");
            return Err(Error::new(Code::UNSUPPORTED, message));
        }
        for (word, bytes) in words.iter_mut().zip(launch.arguments.as_chunks().0) {
            *word = u64::from_ne_bytes(*bytes);
        }
        let ([a, b, c, d, e, f, rest @ ..], kernel) = (words, *kernel);
        // SAFETY: the caller vouches that the kernel is sound for these arguments.
        let run = move || unsafe { kernel(a, b, c, d, e, f, OnStack(rest)) };
        if launch.flags.contains(LaunchFlags::CALLER_THREAD) {
            run();
        } else {
            run_on_a_worker(run);
        }
        Ok(())
    }

    fn record_event(&mut self, _: &Complete) -> Result<()> {
        Ok(())
    }

    fn await_event(&mut self, _: &Complete) -> Result<()> {
        Ok(())
    }

    fn query(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Runs `kernel` on another thread, and waits. Threads are reused and never end, because libomp
/// shuts down its helpers for `nowait` regions when any thread that has run OpenMP code ends.
fn run_on_a_worker(kernel: impl FnOnce() + Send + 'static) {
    type Job = Box<dyn FnOnce() + Send>;
    static IDLE: Mutex<Vec<mpsc::Sender<Job>>> = Mutex::new(Vec::new());
    // A panic, here or anywhere, reaches the runtime as an error.
    let idle = IDLE.lock().unwrap().pop();
    let worker = idle.unwrap_or_else(|| {
        let (worker, jobs) = mpsc::channel::<Job>();
        std::thread::spawn(move || jobs.iter().for_each(|job| job()));
        worker
    });
    let (finish, finished) = mpsc::channel();
    let job = move || {
        kernel();
        finish.send(()).unwrap();
    };
    worker.send(Box::new(job)).unwrap();
    finished.recv().unwrap();
    IDLE.lock().unwrap().push(worker);
}

pub struct Complete;

impl Event for Complete {
    fn query(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}
