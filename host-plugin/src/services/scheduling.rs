//! A CPU kernel is one block, which is always resident.

use plugin_api::services::Scheduling;
use plugin_api::{Launch, Queue, Result};

use crate::device::HostDevice;
use crate::kernel::Kernel;
use crate::queue::HostQueue;

impl Scheduling for HostDevice {
    fn resident_blocks(&self, _: &Kernel, _: u32, _: u32) -> Result<u32> {
        Ok(1)
    }

    unsafe fn launch_cooperative(
        queue: &mut HostQueue,
        kernel: &Kernel,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { queue.launch(kernel, launch) }
    }
}
