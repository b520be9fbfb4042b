//! Streams and events. Work is complete as soon as it is queued, unless a test stalls it.

use std::cell::Cell;

use crate::state::{Handle, Object, Outcome, State, driver_functions};
use crate::status::*;

pub const DEFAULT_STREAM: Handle = 0;

impl State {
    pub fn stream(&mut self, handle: Handle) -> Outcome {
        (handle == DEFAULT_STREAM || matches!(self.object(handle)?, Object::Stream))
            .then_some(())
            .ok_or(INVALID_HANDLE)
    }

    fn event(&mut self, handle: Handle) -> Outcome {
        self.reached(handle).map(drop)
    }

    fn reached(&mut self, event: Handle) -> Outcome<&mut usize> {
        match self.object(event)? {
            Object::Event(clock) => Ok(clock),
            _ => Err(INVALID_HANDLE),
        }
    }

    fn readiness(&mut self) -> Outcome {
        if self.has_faulted() {
            return Err(*self.fault.insert(ILLEGAL_ADDRESS));
        }
        if self.stalled { Err(NOT_READY) } else { Ok(()) }
    }
}

driver_functions! {
    #[needs(Context)]
    fn cuStreamCreate(state, stream: &mut Handle, flags: u32) {
        state.note(flags);
        *stream = state.create(Object::Stream);
        Ok(())
    }

    #[needs(ContextToRelease)]
    fn cuStreamDestroy_v2(state, stream: Handle) {
        state.stream(stream)?;
        state.objects.remove(&stream).map(drop).ok_or(INVALID_HANDLE)
    }

    #[needs(Context)]
    fn cuStreamQuery(state, stream: Handle) {
        match stream {
            DEFAULT_STREAM if state.default_stream_busy => Err(NOT_READY),
            DEFAULT_STREAM => Ok(()),
            _ => state.stream(stream).and(state.readiness()),
        }
    }

    #[needs(Driver)]
    fn cuThreadExchangeStreamCaptureMode(state, mode: &mut u32) {
        thread_local!(static MODE: Cell<u32> = const { Cell::new(0) });
        state.note(*mode);
        *mode = MODE.replace(*mode);
        Ok(())
    }

    #[needs(Context)]
    fn cuStreamSynchronize(state, stream: Handle) {
        state.default_stream_busy &= stream != DEFAULT_STREAM;
        state.stream(stream)?;
        state.stalled = false;
        state.readiness()
    }

    #[needs(Context)]
    fn cuStreamWaitEvent(state, stream: Handle, event: Handle, _flags: u32) {
        state.stream(stream).and(state.event(event))
    }

    #[needs(Context)]
    fn cuEventCreate(state, event: &mut Handle, flags: u32) {
        state.note(flags);
        *event = state.create(Object::Event(0));
        Ok(())
    }

    #[needs(ContextToRelease)]
    fn cuEventDestroy_v2(state, event: Handle) {
        state.event(event).map(|()| drop(state.objects.remove(&event)))
    }

    #[needs(Context)]
    fn cuEventRecord(state, event: Handle, stream: Handle) {
        state.stream(stream)?;
        *state.reached(event)? = state.clock;
        Ok(())
    }

    // There is no `_v2`, as in a driver before CUDA 12.8.
    #[needs(Context)]
    fn cuEventElapsedTime(state, milliseconds: &mut f32, start: Handle, end: Handle) {
        *milliseconds = *state.reached(end)? as f32 - *state.reached(start)? as f32;
        Ok(())
    }

    #[needs(Context)]
    fn cuEventQuery(state, event: Handle) {
        state.event(event).and(state.readiness())
    }

    #[needs(Context)]
    fn cuEventSynchronize(state, event: Handle) {
        state.event(event).map(|()| state.stalled = false)
    }
}
