//! A started device.

use std::ffi::c_void;
use std::sync::Arc;

use plugin_api::{DeviceOptions, Import, Result};

use crate::context::Context;
use crate::driver::*;
use crate::event::Event;
use crate::module::Module;
use crate::plugin::Gpu;
use crate::queue::Queue;

pub struct Device {
    pub(crate) context: Arc<Context>,
    pub(crate) memory_bytes: u64,
}

impl Device {
    pub(crate) fn open(gpu: Gpu, options: &DeviceOptions) -> Result<Self> {
        let context = Context::retain(gpu)?;
        for (what, limit, bytes) in [
            ("stack", CU_LIMIT_STACK_SIZE, options.stack_bytes),
            ("heap", CU_LIMIT_MALLOC_HEAP_SIZE, options.heap_bytes),
        ] {
            if bytes != 0 {
                // SAFETY: the driver checks the value.
                let set = context.run(|cu| unsafe { cu.cuCtxSetLimit(limit, bytes as usize) });
                set.map_err(|error| error.context(format!("setting a {what} of {bytes} bytes")))?;
            }
        }
        Ok(Self {
            context: Arc::new(context),
            memory_bytes: gpu.memory_bytes()?,
        })
    }
}

impl plugin_api::Device for Device {
    type Module = Module;
    type Queue = Queue;
    type Event = Event;

    unsafe fn load_module(&self, image: &[u8], _: &[Import<'_>]) -> Result<Module> {
        Module::load(&self.context, image)
    }

    fn create_queue(&self) -> Result<Queue> {
        self.context.run(|cu| Queue::create(&self.context, cu))
    }

    fn create_event(&self) -> Result<Event> {
        self.context.run(|cu| Event::create(&self.context, cu))
    }

    fn native(&self) -> (*mut c_void, *mut c_void) {
        let device = std::ptr::without_provenance_mut(self.context.gpu.handle as usize);
        (device, self.context.handle.0)
    }
}
