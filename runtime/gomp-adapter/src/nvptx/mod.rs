//! GCC's code for NVIDIA GPUs: PTX objects, which the driver links.

mod cuda;
mod geometry;
mod pool;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::{c_char, c_uint, c_void};

use cuda_extension::{Object, Properties};
use outboard::{Address, Launch, Module, Text};
use parking_lot::Mutex;

pub(crate) use self::cuda::{Cuda, Stream};
use self::geometry::Limits;
use self::pool::Pool;
use crate::device::Device;
use crate::image::{self, Image, Kernel, Version, optional, range_of};
use crate::libgomp::Libgomp;
use crate::queue::Queue;
use crate::report::{Failure, Outcome};
use crate::target::{Clauses, Geometry, Model, Names, Target};

/// The stack that GCC's code keeps in global memory for each OpenMP thread. It has no guard.
const STACK_BYTES: usize = 128 << 10;
/// The shared memory behind `omp_low_lat_mem_alloc`, from GCC 14 on.
const DEFAULT_LOW_LATENCY_BYTES: u64 = 8 << 10;
/// What the name of a kernel for constructors or destructors ends with if it needs a stack.
const WITH_STACK: &str = "__mgomp";

/// What the compiler records of an image.
#[repr(C)]
struct Record {
    objects: *const Object,
    object_count: c_uint,
    variables: *const *const c_char,
    variable_count: c_uint,
    kernels: *const KernelRecord,
    kernel_count: c_uint,
    /// Padding before GCC 14.
    indirect_count: c_uint,
}

#[repr(C)]
struct KernelRecord {
    name: *const c_char,
    sizes: [u16; 3],
}

pub(crate) struct Nvptx {
    cuda: Cuda,
    name: String,
    properties: Properties,
    limits: Limits,
    optimization: Option<u8>,
    low_latency_bytes: u32,
    pool: Mutex<Option<Pool>>,
}

/// The size of the GPU's own stack for each thread, or 0 for the driver's default.
pub(crate) fn native_stack_bytes() -> Outcome<u64> {
    Ok(env_vars::number("GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE")?.unwrap_or(0))
}

impl Nvptx {
    pub(crate) fn new(plugin: &outboard::Plugin, device: &outboard::Device) -> Outcome<Self> {
        let cuda = Cuda::new(plugin, device)?;
        let properties = cuda.properties()?;
        let level = |text: &str| {
            text.rsplit(' ')
                .next()?
                .strip_prefix("-O")?
                .parse()
                .ok()
                .filter(|&it| it <= 4)
        };
        let low_latency = match Libgomp::get().release {
            ..14 => 0,
            _ => env_vars::number("GOMP_NVPTX_LOWLAT_POOL")?.unwrap_or(DEFAULT_LOW_LATENCY_BYTES),
        };
        Ok(Self {
            cuda,
            name: device.info().name.text(),
            limits: Limits::new(device.info(), &properties),
            properties,
            optimization: env_vars::read("GOMP_NVPTX_JIT", "-O0 to -O4", level)?,
            low_latency_bytes: low_latency.try_into().unwrap_or(u32::MAX),
            pool: Mutex::default(),
        })
    }

    /// # Safety
    /// The texts are the program's device code.
    unsafe fn link(&self, device: &Device, mut texts: Vec<Cow<'_, [u8]>>) -> Outcome<Module> {
        let uses_pool = pool::interpose(&mut texts);
        log::debug!("linking {} objects", texts.len());
        let cubin = self.cuda.link(&texts, self.optimization)?;
        log::debug!("linked them into {} bytes", cubin.len());
        // SAFETY: as the caller promises.
        let module = unsafe { device.handle.load_module(&cubin) }?;
        if uses_pool {
            match &mut *self.pool.lock() {
                Some(pool) => pool,
                none => none.insert(Pool::new(device)?),
            }
            .attach(device, &module)?;
        }
        if let Some(tick) = optional(module.global("__nvptx_clocktick"))? {
            let seconds = 1e-3 / f64::from(self.properties.clock_khz);
            device.write_words(tick.address, &[seconds.to_bits()])?;
        }
        Ok(module)
    }
}

impl Target for Nvptx {
    fn names(&self) -> Names {
        let version = self.properties.driver_version;
        Names {
            device: self.name.clone(),
            vendor: "Nvidia",
            driver: format!("CUDA Driver {}.{}", version / 1000, version % 1000 / 10),
        }
    }

    fn cuda(&self) -> Option<&Cuda> {
        Some(&self.cuda)
    }

    unsafe fn load(
        &self,
        device: &Device,
        version: Version,
        data: *const c_void,
    ) -> Outcome<Image> {
        if version.of_device_code() > 1 {
            return Err(Failure::other(
                "it is from a later GCC than 16: run the program without Outboard",
            ));
        }
        // SAFETY: the caller vouches for the record, and so for its tables, texts and names.
        unsafe {
            let record = &*data.cast::<Record>();
            let objects = image::table(record.objects, record.object_count as usize);
            let texts = objects.iter().map(|it| image::table(it.text, it.bytes));
            let module = self.link(device, texts.clone().map(Cow::from).collect())?;
            let reducing = HashSet::<_>::from_iter(texts.flat_map(geometry::reducing_kernels));
            let kernel = |entry: &KernelRecord| {
                let name = image::name(entry.name);
                Ok(Kernel {
                    sizes: entry.sizes.map(u32::from),
                    may_reduce: reducing.contains(name.as_bytes()),
                    ..Kernel::find(&module, &name)?
                })
            };
            let variable = |&name| Ok(range_of(module.global(image::name(name))?));
            let startup = |name: &str| match optional(Kernel::find(&module, name))? {
                None => optional(Kernel::find(&module, &format!("{name}{WITH_STACK}"))),
                found => Ok(found),
            };
            let indirect_count = if version.has_indirect_functions() {
                record.indirect_count
            } else {
                0
            };
            let kernels = image::table(record.kernels, record.kernel_count as usize);
            let variables = image::table(record.variables, record.variable_count as usize);
            Ok(Image {
                kernels: kernels
                    .iter()
                    .map(|entry| kernel(entry).map(Some))
                    .collect::<Outcome<_>>()?,
                variables: variables.iter().map(variable).collect::<Outcome<_>>()?,
                indirect_functions: device.read_table(
                    &module,
                    "$offload_ind_func_table",
                    indirect_count as usize,
                )?,
                constructors: startup("__do_global_ctors__entry")?,
                destructors: startup("__do_global_dtors__entry")?,
                buffers: Vec::new(),
                module,
            })
        }
    }

    fn openmp_geometry(&self, kernel: &Kernel, clauses: Clauses) -> Geometry {
        self.limits.openmp(kernel.handle.info(), clauses)
    }

    fn openacc_geometry(&self, kernel: &Kernel, sizes: [Option<u32>; 3]) -> Outcome<Geometry> {
        self.limits
            .openacc(kernel, sizes, Libgomp::get().default_dimensions())
    }

    fn scratch_bytes(&self, geometry: Geometry) -> usize {
        match geometry.model {
            Model::OpenAcc => 0,
            Model::OpenMp | Model::Startup => geometry.all_threads() * STACK_BYTES,
        }
    }

    unsafe fn launch(
        &self,
        queue: &mut Queue,
        kernel: &Kernel,
        geometry: Geometry,
        data: Address,
        stacks: Address,
    ) -> Outcome {
        let stack_bytes = STACK_BYTES as u64;
        let (words, count, shared_bytes) = match geometry.model {
            Model::OpenMp => ([data, stacks, stack_bytes], 3, self.low_latency_bytes),
            Model::OpenAcc => ([data, 0, 0], 1, 0),
            Model::Startup => (
                [stacks + stack_bytes, 0, 0],
                kernel.name.ends_with(WITH_STACK).into(),
                0,
            ),
        };
        let arguments = words.map(u64::to_ne_bytes);
        let block = [geometry.lanes, geometry.threads, 1];
        let mut launch = Launch::new(
            [geometry.teams, 1, 1],
            block,
            arguments[..count].as_flattened(),
        );
        launch.dynamic_shared_bytes = shared_bytes;
        // SAFETY: as the caller promises.
        Ok(unsafe { queue.work.launch(&kernel.handle, &launch) }?)
    }
}
