//! The table's functions for queues and events.

use core::ffi::c_void;

use super::boundary::{contain, guard, into_handle, produce, slice};
use super::module::Kernel;
use crate::abi::{self, Address, Code, ErrorInfo, read_sized};
use crate::{Device, Event, Launch, Queue};

/// # Safety
/// The queue is a live `D::Queue`, which the table lets one thread use at a time.
pub(super) unsafe fn borrow<'a, D: Device>(queue: *mut abi::Queue) -> &'a mut D::Queue {
    // SAFETY: as the caller promises.
    unsafe { &mut *queue.cast() }
}

pub(super) unsafe extern "C" fn create<D: Device>(
    device: *mut abi::Device,
    queue: *mut *mut abi::Queue,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the device is a live `D`.
    unsafe {
        produce(queue, error, || {
            (*device.cast::<D>()).create_queue().map(into_handle)
        })
    }
}

pub(super) unsafe extern "C" fn submit<D: Device>(
    queue: *mut abi::Queue,
    destination: Address,
    source: *const c_void,
    bytes: usize,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue is live, and the caller vouches for both ranges.
    unsafe {
        guard(error, || {
            borrow::<D>(queue).submit(destination, source.cast(), bytes)
        })
    }
}

pub(super) unsafe extern "C" fn retrieve<D: Device>(
    queue: *mut abi::Queue,
    destination: *mut c_void,
    source: Address,
    bytes: usize,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue is live, and the caller vouches for both ranges.
    unsafe {
        guard(error, || {
            borrow::<D>(queue).retrieve(destination.cast(), source, bytes)
        })
    }
}

pub(super) unsafe extern "C" fn copy<D: Device>(
    queue: *mut abi::Queue,
    device: *mut abi::Device,
    destination: Address,
    source: Address,
    bytes: usize,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue and device are live, and the caller vouches for both ranges.
    unsafe {
        guard(error, || {
            borrow::<D>(queue).copy(&*device.cast(), destination, source, bytes)
        })
    }
}

/// # Safety
/// `info` is the table's argument, and outlives the result.
#[inline]
pub(super) unsafe fn read_launch<'a>(info: *const abi::LaunchInfo) -> Launch<'a> {
    // SAFETY: as the caller promises.
    unsafe {
        let info = read_sized(info);
        Launch {
            grid: info.grid,
            block: info.block,
            dynamic_shared_bytes: info.dynamic_shared_bytes,
            flags: info.flags,
            arguments: slice(info.arguments, info.argument_bytes as usize),
        }
    }
}

pub(super) unsafe extern "C" fn launch<D: Device>(
    queue: *mut abi::Queue,
    kernel: *mut abi::Kernel,
    info: *const abi::LaunchInfo,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue and kernel are live, and the caller vouches for the arguments.
    unsafe {
        guard(error, || {
            let launch = read_launch(info);
            borrow::<D>(queue).launch(&*kernel.cast::<Kernel<D>>(), &launch)
        })
    }
}

pub(super) unsafe extern "C" fn query<D: Device>(
    queue: *mut abi::Queue,
    done: *mut bool,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue is live.
    unsafe { produce(done, error, || borrow::<D>(queue).query()) }
}

pub(super) unsafe extern "C" fn wait<D: Device>(
    queue: *mut abi::Queue,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue is live.
    unsafe { guard(error, || borrow::<D>(queue).wait()) }
}

pub(super) unsafe extern "C" fn native<D: Device>(queue: *mut abi::Queue) -> *mut c_void {
    contain(core::ptr::null_mut(), || {
        // SAFETY: the queue is live.
        unsafe { borrow::<D>(queue) }.native()
    })
}

pub(super) unsafe extern "C" fn create_event<D: Device>(
    device: *mut abi::Device,
    event: *mut *mut abi::Event,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the device is a live `D`.
    unsafe {
        produce(event, error, || {
            (*device.cast::<D>()).create_event().map(into_handle)
        })
    }
}

pub(super) unsafe extern "C" fn record_event<D: Device>(
    queue: *mut abi::Queue,
    event: *mut abi::Event,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue and the event are live.
    unsafe { guard(error, || borrow::<D>(queue).record_event(&*event.cast())) }
}

pub(super) unsafe extern "C" fn await_event<D: Device>(
    queue: *mut abi::Queue,
    event: *mut abi::Event,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the queue and the event are live.
    unsafe { guard(error, || borrow::<D>(queue).await_event(&*event.cast())) }
}

pub(super) unsafe extern "C" fn query_event<D: Device>(
    event: *mut abi::Event,
    done: *mut bool,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the event is a live `D::Event`.
    unsafe { produce(done, error, || (*event.cast::<D::Event>()).query()) }
}

pub(super) unsafe extern "C" fn wait_event<D: Device>(
    event: *mut abi::Event,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the event is a live `D::Event`.
    unsafe { guard(error, || (*event.cast::<D::Event>()).wait()) }
}
