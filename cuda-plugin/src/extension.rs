//! The extension `outboard.cuda`, whose contract is in the crate `cuda-extension`.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut, without_provenance_mut};

use cuda_extension::{Handle, Object, Properties, Reply, StreamKind, Table};
use plugin_api::{Code, Error, Extension, Result, Text};

use crate::driver::*;

const LOG_BYTES: usize = 4096;

pub const EXTENSION: Extension = Extension::new(
    cuda_extension::NAME,
    &Table {
        size: size_of::<Table>() as u32,
        link,
        describe,
        free_memory,
        is_idle,
        order,
        attach,
        choose_streams,
    },
);

thread_local!(static CHOSEN_STREAMS: Cell<StreamKind> = const { Cell::new(StreamKind::NonBlocking) });

/// What a queue that this thread creates is to be.
pub fn chosen_streams() -> StreamKind {
    CHOSEN_STREAMS.get()
}

extern "C" fn choose_streams(kind: StreamKind) {
    CHOSEN_STREAMS.set(kind);
}

/// As [`answer`], with a context current.
///
/// # Safety
/// The context and the reply are valid.
unsafe fn serve(
    context: Handle,
    reply: Reply,
    calls: impl FnOnce(&'static Driver) -> Result<()>,
) -> bool {
    // SAFETY: as the caller promises, and the previous context was current a moment ago.
    let in_context = |cu: &'static Driver| unsafe {
        let previous = output(|current| cu.cuCtxGetCurrent(current))?;
        if previous.0 == context {
            return calls(cu);
        }
        cu.cuCtxSetCurrent(CUcontext(context))?;
        let outcome = calls(cu);
        if !previous.0.is_null() {
            cu.cuCtxSetCurrent(previous)?;
        }
        outcome
    };
    // SAFETY: as the caller promises.
    unsafe { answer(reply, in_context) }
}

/// Makes driver calls, and sends any error.
///
/// # Safety
/// The reply is valid.
unsafe fn answer(reply: Reply, calls: impl FnOnce(&'static Driver) -> Result<()>) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(|| calls(Driver::get()?)))
        .unwrap_or_else(|_| Err(Error::new(Code::FAILED, "the plugin panicked")));
    if let Err(error) = &outcome {
        // SAFETY: as the caller promises.
        unsafe {
            (reply.send)(
                reply.receiver,
                error.message().as_ptr(),
                error.message().len(),
            )
        };
    }
    outcome.is_ok()
}

unsafe extern "C" fn link(
    context: Handle,
    objects: *const Object,
    count: usize,
    level: c_int,
    reply: Reply,
) -> bool {
    let mut log: [c_char; LOG_BYTES] = [0; _];
    let mut options = [
        CU_JIT_ERROR_LOG_BUFFER,
        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        CU_JIT_OPTIMIZATION_LEVEL,
    ];
    let mut values: [*mut c_void; 3] = [
        log.as_mut_ptr().cast(),
        without_provenance_mut(LOG_BYTES),
        without_provenance_mut(level as usize),
    ];
    let (given, options, values) = (
        2 + u32::from(level >= 0),
        options.as_mut_ptr(),
        values.as_mut_ptr(),
    );
    // SAFETY: the caller vouches for its arguments. The options outlive the linker, which owns the
    // cubin until it is destroyed.
    unsafe {
        serve(context, reply, |cu| {
            let linker = output(|new| cu.cuLinkCreate_v2(given, options, values, new))?;
            let add = |object: &Object| {
                let (text, bytes) = (object.text.cast_mut().cast(), object.bytes);
                let (kind, name) = (CU_JIT_INPUT_PTX, null());
                cu.cuLinkAddData_v2(linker, kind, text, bytes, name, 0, null_mut(), null_mut())
            };
            let (mut cubin, mut bytes) = (null_mut(), 0);
            let mut objects = std::slice::from_raw_parts(objects, count).iter();
            let linked = objects
                .try_for_each(add)
                .and_then(|()| cu.cuLinkComplete(linker, &raw mut cubin, &raw mut bytes))
                .map(|()| (reply.send)(reply.receiver, cubin.cast(), bytes));
            let outcome = linked.and(cu.cuLinkDestroy(linker)).map_err(Error::from);
            outcome.map_err(|error| match log.text().trim() {
                "" => error,
                log => Error::new(error.code(), format!("{error}: {log}")),
            })
        })
    }
}

unsafe extern "C" fn describe(
    context: Handle,
    handle: c_int,
    properties: &mut Properties,
    reply: Reply,
) -> bool {
    // SAFETY: the caller vouches for its arguments, and the driver only writes the output.
    unsafe {
        serve(context, reply, |driver| {
            let get = |which| Gpu { driver, handle }.attribute(which);
            *properties = Properties {
                clock_khz: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
                registers_per_unit: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
                blocks_per_unit: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
                driver_version: output(|it| driver.cuDriverGetVersion(it))?.cast_unsigned(),
            };
            Ok(())
        })
    }
}

unsafe extern "C" fn free_memory(context: Handle, bytes: &mut usize, reply: Reply) -> bool {
    // SAFETY: the caller vouches for its arguments, and the driver only writes the outputs.
    unsafe { serve(context, reply, |cu| Ok(cu.cuMemGetInfo_v2(bytes, &mut 0)?)) }
}

unsafe extern "C" fn is_idle(
    context: Handle,
    stream: Handle,
    idle: &mut bool,
    reply: Reply,
) -> bool {
    // SAFETY: the caller vouches for its arguments.
    unsafe {
        serve(context, reply, |cu| {
            *idle = CuError::is_ready(cu.cuStreamQuery(CUstream(stream)))?;
            Ok(())
        })
    }
}

unsafe extern "C" fn order(context: Handle, first: Handle, second: Handle, reply: Reply) -> bool {
    // SAFETY: the caller vouches for its arguments, and a queued wait outlives its event.
    unsafe {
        serve(context, reply, |cu| {
            let event = output(|new| cu.cuEventCreate(new, CU_EVENT_DISABLE_TIMING))?;
            let queued = cu
                .cuEventRecord(event, CUstream(first))
                .and_then(|()| cu.cuStreamWaitEvent(CUstream(second), event, 0));
            Ok(queued.and(cu.cuEventDestroy_v2(event))?)
        })
    }
}

unsafe extern "C" fn attach(context: Handle, device: c_int, reply: Reply) -> bool {
    // SAFETY: the caller vouches for its arguments, and the driver only writes the output.
    unsafe {
        answer(reply, |cu| match output(|it| cu.cuCtxGetDevice(it)) {
            Ok(current) if current == device => Ok(()),
            _ => Ok(cu.cuCtxSetCurrent(CUcontext(context))?),
        })
    }
}
