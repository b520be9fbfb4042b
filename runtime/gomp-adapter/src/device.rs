//! A started device, and the operations that are complete when they return.

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuda_extension::StreamKind;
use outboard::direct::MergeHint;
use outboard::{Address, DeviceOptions, MemoryKind};
use parking_lot::Mutex;
use process_support::fork::Generation;

use crate::async_queue::{self, AsyncQueue};
use crate::gate::{Admission, Gate, Shape};
use crate::gcn::Gcn;
use crate::image::{Image, Kernel, Version};
use crate::indirect;
use crate::memory::Blocks;
use crate::nowait::{Region, Regions};
use crate::nvptx::{self, Cuda, Nvptx, Stream};
use crate::plugin::Vendor;
use crate::queue::Queue;
use crate::report::{Failure, Outcome};
use crate::source::Place;
use crate::target::{Clauses, Geometry, Target};
use crate::tools::{self, Action};

/// The stacks of kernels that overlap take at most this part of the device's memory. That is two to
/// six kernels which each fill the GPU, and it is within what the cache keeps.
const SHARE_FOR_STACKS: usize = 32;

pub(crate) struct Device {
    pub(crate) handle: outboard::Device,
    /// Its number in its plugin.
    pub(crate) index: usize,
    pub(crate) target: Box<dyn Target>,
    pub(crate) blocks: Blocks,
    /// Its name, its vendor's and its driver's.
    pub(crate) names: [CString; 3],
    /// By the address of the record that libgomp has for each.
    images: Mutex<BTreeMap<usize, Arc<Image>>>,
    /// An NVIDIA GPU's default stream, from its first use on.
    default_queue: Mutex<Option<Queue>>,
    /// Operations have overlapped, which later ones could not if one were on the default stream.
    has_overlapped: AtomicBool,
    idle_queues: Mutex<Vec<Queue>>,
    async_queues: Mutex<Vec<Arc<AsyncQueue>>>,
    gate: Gate,
    nowait: Regions,
    generation: Generation,
}

impl Device {
    pub(crate) fn open(vendor: Vendor, plugin: &outboard::Plugin, index: usize) -> Outcome<Self> {
        let mut options = DeviceOptions::default();
        options.passive_waits = env_vars::passive_waits().into();
        if vendor == Vendor::Nvptx {
            options.stack_bytes = nvptx::native_stack_bytes()?;
        }
        log::debug!("opening device {index}");
        let handle = plugin.open_device(index, &options)?;
        let target: Box<dyn Target> = match vendor {
            Vendor::Nvptx => Box::new(Nvptx::new(plugin, &handle)?),
            Vendor::Gcn => Box::new(Gcn::new(&handle)?),
        };
        tools::say_what_is_checked();
        let names = target.names();
        Ok(Self {
            names: [&names.device, names.vendor, &names.driver]
                .map(|it| CString::new(it).unwrap_or_default()),
            index,
            target,
            blocks: Blocks::new(&handle),
            images: Mutex::default(),
            default_queue: Mutex::default(),
            has_overlapped: AtomicBool::new(false),
            idle_queues: Mutex::default(),
            async_queues: Mutex::default(),
            gate: Gate::new(handle.info().memory_bytes as usize / SHARE_FOR_STACKS),
            nowait: Regions::default(),
            generation: Generation::current(),
            handle,
        })
    }

    /// Itself, except in the child of a fork.
    #[inline]
    pub(crate) fn in_this_process(&self) -> Outcome<&Self> {
        let lost =
            || Failure::other("the child of a fork cannot use a GPU that its parent has started");
        self.generation
            .is_current()
            .then_some(self)
            .ok_or_else(lost)
    }

    /// Makes it the thread's device for CUDA libraries.
    pub(crate) fn attach(&self) -> Outcome {
        self.target.cuda().map_or(Ok(()), Cuda::attach)
    }

    /// Ends the device's use, at exit or for `acc_shutdown`. Only the second unloads the images first.
    pub(crate) fn stop(&self) -> Outcome {
        self.drain()?;
        let images = Vec::from_iter(self.images.lock().values().cloned());
        if images.is_empty() {
            self.blocks.free_all();
            self.handle.release_cache();
        }
        tools::record_exit();
        // At exit nothing needs to be given back, and other threads may still be using it.
        images
            .iter()
            .try_for_each(|image| self.run_once(&image.destructors))
    }

    /// Completes all work that was left running.
    fn drain(&self) -> Outcome {
        self.nowait.wait();
        let queues = self.async_queues.lock().clone();
        queues
            .iter()
            .try_for_each(|queue| queue.wait_for_own_work())
    }

    pub(crate) fn allocate(&self, kind: MemoryKind, bytes: usize) -> Outcome<Address> {
        let attempt = || self.blocks.allocate(kind, bytes);
        self.watch(Action::Allocate, bytes, || match attempt() {
            // Work in flight holds stacks, and blocks that its callbacks will free.
            Err(failure) if failure.is_out_of_memory() => {
                self.drain()?;
                self.blocks.release_retired();
                attempt()
            }
            outcome => outcome,
        })
    }

    /// Outside a queue's callback it waits for OpenACC's queues, as GCC's plugin does through
    /// `cuMemFree`.
    pub(crate) fn free(&self, address: Address) -> Outcome {
        if async_queue::is_in_callback() {
            return self.blocks.free_later(address);
        }
        let is_busy = |queue: &Arc<AsyncQueue>| queue.busy_stream().is_some();
        if self.async_queues.lock().iter().any(is_busy) {
            self.at_once(|_| Ok(()))?;
        }
        self.blocks.free(address)
    }

    /// Runs one of the program's operations, and tells any tool of it.
    #[inline]
    pub(crate) fn watch<T>(
        &self,
        action: Action,
        bytes: usize,
        work: impl FnOnce() -> Outcome<T>,
    ) -> Outcome<T> {
        tools::watch(self.index, action, bytes, work)
    }

    /// Makes a queue's later work wait for what is now on some streams of an NVIDIA GPU, and says
    /// whether there was any.
    pub(crate) fn follow(
        &self,
        queue: &mut Queue,
        streams: impl IntoIterator<Item = Stream>,
    ) -> Outcome<bool> {
        let Some(cuda) = self.target.cuda() else {
            return Ok(false);
        };
        let follow = |had_work, stream| match cuda.is_idle(stream)? {
            true => Ok(had_work),
            false => cuda.order(stream, queue.stream).map(|()| true),
        };
        let outcome = streams.into_iter().try_fold(false, follow);
        // After a fault, the plugin's own error names the kernels that were running.
        outcome.or_else(|failure| queue.finish().and(Err(failure)))
    }

    /// A queue whose work starts after the default stream's, as if it were on that stream.
    fn take_queue(&self) -> Outcome<Queue> {
        self.has_overlapped.store(true, Relaxed);
        let idle = self.idle_queues.lock().pop();
        let mut queue = idle.map_or_else(|| Queue::new(self, StreamKind::NonBlocking), Ok)?;
        let others = self.async_queues.lock();
        let busy = others.iter().filter_map(|other| other.busy_stream());
        self.follow(&mut queue, busy.chain([Stream::DEFAULT]))?;
        Ok(queue)
    }

    pub(crate) fn return_queue(&self, queue: Queue) {
        self.idle_queues.lock().push(queue);
    }

    /// Runs work to its end, even an upload: the program may next hand the memory to a stream of
    /// its own, and libgomp would not tell us.
    ///
    /// GCC's plugin for NVIDIA does such work on the default stream, so it comes after that of CUDA
    /// libraries and of OpenACC's queues. Programs rely on that. Until operations overlap, they use
    /// that stream here too, which spares each the query of `take_queue`.
    pub(crate) fn at_once<T>(&self, work: impl FnOnce(&mut Queue) -> Outcome<T>) -> Outcome<T> {
        let complete = |queue: &mut Queue| {
            let queued = work(queue);
            queue.finish().map(|()| queued)
        };
        let is_alone = self.target.cuda().is_some() && !self.has_overlapped.load(Relaxed);
        if is_alone && let Some(mut default) = self.default_queue.try_lock() {
            return complete(match &mut *default {
                Some(queue) => queue,
                none => none.insert(Queue::new(self, StreamKind::Default)?),
            })?;
        }
        let mut queue = self.take_queue()?;
        let queued = complete(&mut queue)?;
        self.return_queue(queue);
        queued
    }

    /// Copies to memory of the adapter's own, or to a global.
    pub(crate) fn write_words(&self, to: Address, words: &[u64]) -> Outcome {
        let (from, bytes) = (words.as_ptr().cast(), size_of_val(words));
        // SAFETY: the source outlives the copy, and a device's memory is not Rust's.
        self.at_once(|queue| Ok(unsafe { queue.work.upload(to, from, bytes, MergeHint::NONE) }?))
    }

    /// The first words of one of an image's tables.
    pub(crate) fn read_table(
        &self,
        module: &outboard::Module,
        name: &str,
        count: usize,
    ) -> Outcome<Vec<u64>> {
        let mut words = vec![0u64; count];
        if count > 0 {
            let (to, bytes) = (words.as_mut_ptr().cast(), size_of_val(&*words));
            let from = module.global(name)?.address;
            self.at_once(|queue| {
                // SAFETY: the vector outlives the copy.
                Ok(unsafe { queue.work.download(to, from, bytes, MergeHint::NONE) }?)
            })?;
        }
        Ok(words)
    }

    /// Loads an image, and runs its constructors.
    ///
    /// # Safety
    /// `data` is the record of an image of this version, and `host_functions` are its indirect ones.
    pub(crate) unsafe fn load(
        &self,
        version: Version,
        data: *const c_void,
        host_functions: *const Address,
    ) -> Outcome<Arc<Image>> {
        // SAFETY: as the caller promises.
        let mut image = unsafe { self.target.load(self, version, data) }?;
        image
            .kernels
            .iter_mut()
            .flatten()
            .for_each(|kernel| kernel.record = data as usize);
        if let count @ 1.. = image.indirect_functions.len() {
            // SAFETY: as the caller promises.
            indirect::install(self, &mut image, unsafe {
                crate::image::table(host_functions, count)
            })?;
        }
        let image = Arc::new(image);
        self.images.lock().insert(data as usize, image.clone());
        self.run_once(&image.constructors)?;
        Ok(image)
    }

    pub(crate) fn unload(&self, data: *const c_void) -> Outcome {
        self.drain()?;
        let image = self.images.lock().remove(&(data as usize));
        image.map_or(Ok(()), |image| self.run_once(&image.destructors))
    }

    fn run_once(&self, kernel: &Option<Kernel>) -> Outcome {
        let Some(kernel) = kernel else {
            return Ok(());
        };
        let _alone = self.gate.enter(None, 0);
        // SAFETY: constructors and destructors take no data.
        self.at_once(|queue| unsafe { queue.launch(self, kernel, Geometry::STARTUP, 0) })
    }

    /// Each loaded kernel that has one of these names, with its place in the source.
    pub(crate) fn sources_of(&self, names: &[String]) -> Vec<(String, Place)> {
        let images = self.images.lock();
        let kernels = images.values().flat_map(|image| &image.kernels).flatten();
        let named = kernels.filter(|kernel| names.contains(&kernel.name));
        named
            .map(|kernel| (kernel.name.clone(), kernel.place()))
            .collect()
    }

    fn admit(&self, kernel: &Kernel, clauses: Clauses) -> (Geometry, Admission<'_>) {
        let geometry = self.target.openmp_geometry(kernel, clauses);
        let scratch_bytes = self.target.scratch_bytes(geometry);
        (
            geometry,
            self.gate.enter(Shape::of(clauses, geometry), scratch_bytes),
        )
    }

    /// Runs an OpenMP region.
    ///
    /// # Safety
    /// The kernel is sound for `data`.
    pub(crate) unsafe fn run(&self, kernel: &Kernel, data: Address, clauses: Clauses) -> Outcome {
        let (geometry, _admission) = self.admit(kernel, clauses);
        // SAFETY: as the caller promises.
        let launch = |queue: &mut Queue| unsafe { queue.launch(self, kernel, geometry, data) };
        self.watch(Action::Kernel, 0, || self.at_once(launch))
    }

    /// Starts an OpenMP region, and tells libgomp when it has ended.
    ///
    /// # Safety
    /// The kernel is sound for `data`, and `task` is the region's.
    pub(crate) unsafe fn start(
        &'static self,
        kernel: &Kernel,
        data: Address,
        clauses: Clauses,
        task: usize,
    ) -> Outcome {
        let (geometry, admission) = self.admit(kernel, clauses);
        let mut queue = self.take_queue()?;
        // SAFETY: as the caller promises, and an image is not unloaded before its regions end.
        let mut launch = || unsafe { queue.launch(self, kernel, geometry, data) };
        self.watch(Action::Kernel, 0, || match launch() {
            // The earlier regions hold stacks, which they would not if each had been waited for.
            Err(failure) if failure.is_out_of_memory() => {
                self.nowait.wait();
                launch()
            }
            outcome => outcome,
        })?;
        self.nowait.add(
            self,
            Region {
                queue,
                admission,
                task,
            },
        )
    }

    pub(crate) fn create_async_queue(&'static self) -> Outcome<Arc<AsyncQueue>> {
        let queue = Arc::new(AsyncQueue::new(self)?);
        self.async_queues.lock().push(queue.clone());
        Ok(queue)
    }

    pub(crate) fn destroy_async_queue(&self, queue: &Arc<AsyncQueue>) -> Outcome {
        self.async_queues
            .lock()
            .retain(|other| !Arc::ptr_eq(other, queue));
        queue.wait_for_own_work()
    }
}
