use crate::abi::Priority;
use crate::{Code, Device, Error, Launch, Module, Queue, Result};

/// A queue's options, from a [`QueueInfo`](crate::abi::QueueInfo).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct QueueOptions<'a> {
    /// Its priority.
    pub priority: Priority,
    /// The compute units that its kernels may use: unit `n` is bit `n % 32` of word `n / 32`. Empty
    /// means all.
    pub unit_mask: &'a [u32],
}

/// Queue options, cooperative launches and independent ones: the sub-table `scheduling`, a
/// [`SchedulingTable`](crate::abi::SchedulingTable).
pub trait Scheduling: Device {
    /// Creates a queue with options.
    fn create_queue_with(&self, _options: &QueueOptions<'_>) -> Result<Self::Queue> {
        Err(Error::new(
            Code::UNSUPPORTED,
            "the device's queues have no options",
        ))
    }

    /// The most blocks of a kernel that the device is sure to hold at once.
    fn resident_blocks(
        &self,
        kernel: &<Self::Module as Module>::Kernel,
        block_threads: u32,
        dynamic_shared_bytes: u32,
    ) -> Result<u32>;

    /// Queues a kernel whose blocks are all resident at once.
    ///
    /// # Safety
    /// As for [`Queue::launch`].
    unsafe fn launch_cooperative(
        queue: &mut Self::Queue,
        kernel: &<Self::Module as Module>::Kernel,
        launch: &Launch<'_>,
    ) -> Result<()>;

    /// Queues a kernel that need not wait for the one before. By default it does.
    ///
    /// # Safety
    /// As for [`Queue::launch`], and the kernels are sound when they run together.
    unsafe fn launch_beside(
        queue: &mut Self::Queue,
        kernel: &<Self::Module as Module>::Kernel,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { queue.launch(kernel, launch) }
    }
}
