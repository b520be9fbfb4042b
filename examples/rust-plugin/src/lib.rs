//! A complete Outboard plugin: one device, which is the x86-64 host.
//!
//! ```sh
//! cargo build --release
//! outboard conform target/release/liboutboard_plugin_example_rust.so
//! ```

mod module;
mod queue;

use std::alloc::{self, Layout};
use std::ffi::CStr;

use plugin_api::abi::ALLOCATION_ALIGNMENT;
use plugin_api::{
    Address, Code, Device, DeviceFlags, DeviceInfo, DeviceKind, DeviceOptions, Error, Import,
    Memory, MemoryKind, Plugin, Result, Text,
};

plugin_api::export_plugin!(Example);

struct Example;

impl Plugin for Example {
    const NAME: &'static CStr = c"example_rust";
    type Device = Cpu;

    fn recognizes_image(image: &[u8]) -> bool {
        module::is_for_x86_64(image)
    }

    fn open() -> Result<Self> {
        Ok(Self)
    }

    fn device_count(&self) -> u32 {
        1
    }

    fn describe_device(&self, _index: u32) -> Result<DeviceInfo> {
        let mut info = DeviceInfo::default();
        info.kind = DeviceKind::CPU;
        info.flags = DeviceFlags::UNIFIED_MEMORY | DeviceFlags::DIRECT_COPIES;
        info.name.set_text("Example device in Rust");
        info.architecture.set_text("x86-64");
        info.uid.set_text("example-rust-0");
        info.memory_bytes = rustix::system::sysinfo().totalram;
        info.compute_units = std::thread::available_parallelism().map_or(1, |n| n.get() as u32);
        (info.threads_per_unit, info.warp_size) = (1, 1);
        (info.max_block_threads, info.max_threads_per_dimension) = (1, 1);
        (info.max_block, info.max_grid) = ([1; 3], [1; 3]);
        Ok(info)
    }

    fn check_image(&self, _index: u32, image: &[u8]) -> Result<()> {
        module::parse(image).map(drop)
    }

    fn open_device(&self, _index: u32, _options: &DeviceOptions) -> Result<Cpu> {
        Ok(Cpu)
    }
}

struct Cpu;

impl Device for Cpu {
    type Module = module::Library;
    type Queue = queue::Immediate;
    type Event = queue::Complete;

    unsafe fn load_module(&self, image: &[u8], imports: &[Import<'_>]) -> Result<Self::Module> {
        // SAFETY: the caller vouches for the image and its imports.
        unsafe { module::Library::load(image, imports) }
    }

    fn create_queue(&self) -> Result<Self::Queue> {
        Ok(queue::Immediate)
    }

    fn create_event(&self) -> Result<Self::Event> {
        Ok(queue::Complete)
    }
}

impl Memory for Cpu {
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        if ![MemoryKind::DEVICE, MemoryKind::HOST, MemoryKind::SHARED].contains(&kind) {
            return Err(Error::new(
                Code::UNSUPPORTED,
                format!("no memory of {kind}"),
            ));
        }
        // SAFETY: the layout is not empty.
        let memory = unsafe { alloc::alloc(layout(bytes)?) };
        if memory.is_null() {
            return Err(exhausted(bytes));
        }
        Ok(memory as Address)
    }

    unsafe fn free(&self, _kind: MemoryKind, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller passes the address and size of a live allocation.
        unsafe { alloc::dealloc(address as *mut u8, layout(bytes)?) };
        Ok(())
    }
}

fn layout(bytes: usize) -> Result<Layout> {
    Layout::from_size_align(bytes.max(1), ALLOCATION_ALIGNMENT).map_err(|_| exhausted(bytes))
}

fn exhausted(bytes: usize) -> Error {
    Error::new(
        Code::OUT_OF_MEMORY,
        format!("cannot allocate {bytes} bytes"),
    )
}
