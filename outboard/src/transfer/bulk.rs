//! Large copies, cut into chunks that several threads move through pinned double buffers.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use plugin_api::{Address, Error, Result};

use super::staging::Pinned;
use super::{Outside, crew};
use crate::{Device, raw};

const SMALLEST_CHUNK: usize = 128 << 10;
const LARGEST_CHUNK: usize = 2 << 20;
/// The least work for which another thread is worth waking.
const STAGED_SHARE: usize = 512 << 10;
pub(super) const DIRECT_SHARE: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

/// What threads copy with, kept between copies.
#[derive(Default)]
pub(crate) struct Kits(Mutex<Vec<Kit>>);

struct Kit {
    // Declared first, so that it drains before the buffers are freed.
    queue: raw::Queue,
    buffers: Option<DoubleBuffer>,
}

struct DoubleBuffer {
    memory: Pinned,
    /// Each marks the last copy that used its half.
    events: [raw::Event; 2],
}

struct Job<'a> {
    direction: Direction,
    host: Outside<'a>,
    device: Address,
    bytes: usize,
    chunk: usize,
    next: AtomicUsize,
    failure: Mutex<Option<Error>>,
}

/// Whether a plain `memcpy` of this size gains from more threads.
pub(super) fn worth_sharing(bytes: usize) -> bool {
    bytes >= 2 * DIRECT_SHARE && crew::most_threads() > 1
}

/// Copies, and returns when the copy is complete. It is not ordered with any queue.
///
/// # Safety
/// Both ranges are valid, and nothing else uses them during the call.
pub(super) unsafe fn copy(
    device: &Device,
    direction: Direction,
    host: Outside<'_>,
    address: Address,
    bytes: usize,
) -> Result<()> {
    let direct = device.copies_directly() && matches!(host, Outside::Memory(_));
    let threads =
        (bytes / if direct { DIRECT_SHARE } else { STAGED_SHARE }).clamp(1, crew::most_threads());
    // A few chunks for each thread, so that its copying overlaps its transfers. `memcpy` is left
    // pieces that are large enough for it to bypass the cache.
    let chunk = (bytes / threads / 4).next_multiple_of(4096);
    let chunk = if direct {
        chunk
    } else {
        chunk.clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
    };
    let job = Job {
        direction,
        host,
        device: address,
        bytes,
        chunk,
        next: 0.into(),
        failure: None.into(),
    };
    crew::share(threads - 1, &|| {
        // SAFETY: as the caller promises; each chunk goes to one thread.
        if let Err(error) = unsafe { job.work(device) } {
            job.next.store(bytes, Relaxed);
            job.failure.lock().get_or_insert(error);
        }
    });
    job.failure.into_inner().map_or(Ok(()), Err)
}

impl Kits {
    fn take(device: &Device) -> Result<Kit> {
        let shared = &device.0;
        let spare = shared.kits.0.lock().pop();
        let mut kit = match spare {
            Some(kit) => kit,
            None => Kit {
                queue: raw::Queue::create(&shared.raw)?,
                buffers: None,
            },
        };
        if kit.buffers.is_none()
            && !device.copies_directly()
            && let Some(memory) = shared.staging.take(2 * LARGEST_CHUNK)?
        {
            let events = [
                raw::Event::create(&shared.raw)?,
                raw::Event::create(&shared.raw)?,
            ];
            kit.buffers = Some(DoubleBuffer { memory, events });
        }
        Ok(kit)
    }
}

impl Job<'_> {
    fn claim(&self) -> Option<Range<usize>> {
        let start = self.next.fetch_add(self.chunk, Relaxed);
        (start < self.bytes).then(|| start..self.bytes.min(start + self.chunk))
    }

    fn on_device(&self, chunk: &Range<usize>) -> Address {
        self.device + chunk.start as Address
    }

    unsafe fn work(&self, device: &Device) -> Result<()> {
        if self.next.load(Relaxed) >= self.bytes {
            return Ok(());
        }
        let mut kit = Kits::take(device)?;
        // SAFETY: the job's ranges are valid, and the queue is waited for below.
        let queued = unsafe {
            match (&kit.buffers, self.direction) {
                (None, _) => self.move_unstaged(&mut kit.queue),
                (Some(buffers), Direction::ToDevice) => self.upload(&mut kit.queue, buffers),
                (Some(buffers), Direction::ToHost) => self.download(&mut kit.queue, buffers),
            }
        };
        queued.and(kit.queue.wait())?;
        device.0.kits.0.lock().push(kit);
        Ok(())
    }

    unsafe fn move_unstaged(&self, queue: &mut raw::Queue) -> Result<()> {
        let Outside::Memory(host) = self.host else {
            // SAFETY: as the caller promises.
            return unsafe { self.bounce(queue) };
        };
        while let Some(chunk) = self.claim() {
            let (host, device) = ((host + chunk.start) as *mut u8, self.on_device(&chunk));
            // SAFETY: the chunk lies in the job's ranges.
            unsafe {
                match self.direction {
                    Direction::ToDevice => queue.submit(device, host, chunk.len())?,
                    Direction::ToHost => queue.retrieve(host, device, chunk.len())?,
                }
            }
        }
        Ok(())
    }

    /// Moves a file through ordinary memory, one chunk at a time.
    unsafe fn bounce(&self, queue: &mut raw::Queue) -> Result<()> {
        let mut memory = vec![0; self.chunk];
        let between = memory.as_mut_ptr();
        while let Some(chunk) = self.claim() {
            let (device, bytes) = (self.on_device(&chunk), chunk.len());
            // SAFETY: the chunk lies in the job's ranges, and each wait frees the memory again.
            unsafe {
                if self.direction == Direction::ToDevice {
                    self.host.read(&chunk, between)?;
                    queue.submit(device, between, bytes).and(queue.wait())?;
                } else {
                    queue.retrieve(between, device, bytes).and(queue.wait())?;
                    self.host.write(&chunk, between)?;
                }
            }
        }
        Ok(())
    }

    unsafe fn upload(&self, queue: &mut raw::Queue, buffers: &DoubleBuffer) -> Result<()> {
        for (turn, chunk) in std::iter::from_fn(|| self.claim()).enumerate() {
            let (staged, event) = buffers.half(turn, self.chunk);
            if turn >= 2 {
                event.wait()?;
            }
            // SAFETY: the chunk lies in the job's ranges, and this half's last copy is complete.
            unsafe {
                self.host.read(&chunk, staged)?;
                queue.submit(self.on_device(&chunk), staged, chunk.len())?;
            }
            queue.record(event)?;
        }
        Ok(())
    }

    unsafe fn download(&self, queue: &mut raw::Queue, buffers: &DoubleBuffer) -> Result<()> {
        let mut arriving: Option<Range<usize>> = None;
        for turn in 0.. {
            let next = self.claim();
            if let Some(chunk) = &next {
                let (staged, event) = buffers.half(turn, self.chunk);
                // SAFETY: the chunk lies in the job's ranges, and this half has been emptied.
                unsafe { queue.retrieve(staged, self.on_device(chunk), chunk.len()) }?;
                queue.record(event)?;
            }
            if let Some(chunk) = arriving {
                let (staged, event) = buffers.half(turn - 1, self.chunk);
                event.wait()?;
                // SAFETY: the chunk lies in the job's ranges, and has arrived in this half.
                unsafe { self.host.write(&chunk, staged) }?;
            }
            arriving = next;
            if arriving.is_none() {
                break;
            }
        }
        Ok(())
    }
}

impl DoubleBuffer {
    fn half(&self, turn: usize, chunk: usize) -> (*mut u8, &raw::Event) {
        (self.memory.at(turn % 2 * chunk), &self.events[turn % 2])
    }
}
