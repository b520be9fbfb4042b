//! Where and when kernels run.

use crate::abi::{Code, Device, ErrorInfo, Kernel, LaunchInfo, Queue};

/// Whose kernels a device prefers when several are ready.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Priority(pub u32);

impl Priority {
    /// That of a queue without options.
    pub const NORMAL: Priority = Priority(0);
    /// No higher than normal; on some devices the same.
    pub const LOW: Priority = Priority(1);
    /// Above normal.
    pub const HIGH: Priority = Priority(2);
}

/// The options of a queue.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct QueueInfo {
    /// The size of this struct.
    pub size: u32,
    /// Its priority.
    pub priority: Priority,
    /// The compute units that its kernels may use: unit `n` is bit `n % 32` of word `n / 32`. At
    /// least one is set, and none that the device lacks. It is valid only during the call.
    pub unit_mask: *const u32,
    /// The length of `unit_mask`, which covers every unit, or 0 for no mask.
    pub unit_mask_words: usize,
}

/// The `QUEUE_OPTIONS`, `COOPERATIVE` and `INDEPENDENT` services.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SchedulingTable {
    /// The size of this struct.
    pub size: u32,
    /// Zero.
    pub reserved: u32,
    /// As `create_queue`. An option that the device cannot honour is `UNSUPPORTED`, and there may
    /// be room for only a few such queues.
    pub create_queue_with: Option<
        unsafe extern "C" fn(
            device: *mut Device,
            info: *const QueueInfo,
            queue: *mut *mut Queue,
            error: *mut ErrorInfo,
        ) -> Code,
    >,
    /// The most blocks of a kernel that the device is sure to hold at once.
    pub resident_blocks: Option<
        unsafe extern "C" fn(
            device: *mut Device,
            kernel: *mut Kernel,
            block_threads: u32,
            dynamic_shared_bytes: u32,
            blocks: *mut u32,
            error: *mut ErrorInfo,
        ) -> Code,
    >,
    /// As `launch`, with all blocks resident at once, so that they may wait for each other. The
    /// grid is within `resident_blocks`. On a queue with a mask it may be `UNSUPPORTED`.
    pub launch_cooperative: Option<
        unsafe extern "C" fn(
            queue: *mut Queue,
            kernel: *mut Kernel,
            info: *const LaunchInfo,
            error: *mut ErrorInfo,
        ) -> Code,
    >,
    /// As `launch`, but the kernel need not wait for the latest `launch`, nor for those launched
    /// beside that one. Later work waits for them all. Since that `launch`, the queue has had no
    /// other work, event or interval.
    pub launch_beside: Option<
        unsafe extern "C" fn(
            queue: *mut Queue,
            kernel: *mut Kernel,
            info: *const LaunchInfo,
            error: *mut ErrorInfo,
        ) -> Code,
    >,
}
