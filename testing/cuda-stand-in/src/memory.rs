//! Allocations, registrations and copies.

use std::ffi::c_void;

use crate::device::MEMORY_BYTES;
use crate::state::{Handle, Outcome, State, driver_functions};
use crate::status::*;
use crate::stream::DEFAULT_STREAM;

const ALIGNMENT: usize = 256;
const PAGE_BYTES: usize = 4096;
const BUFFER_ID: u32 = 7;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;

pub struct Region {
    pub kind: Kind,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Global,
    Host,
    Registered,
}

impl State {
    pub fn allocate(&mut self, kind: Kind, bytes: usize) -> Outcome<usize> {
        self.note(bytes);
        let start = match bytes {
            0 => return Err(INVALID_VALUE),
            // Pages of its own, so that a use after it is gone faults.
            // SAFETY: the mapping is new.
            1..=MEMORY_BYTES if kind == Kind::Host => unsafe {
                let (access, flags) = (
                    libc::PROT_READ | libc::PROT_WRITE,
                    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                );
                (libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) as isize).max(0)
                    as usize
            },
            // SAFETY: the size is a multiple of the alignment.
            1..=MEMORY_BYTES => unsafe {
                libc::aligned_alloc(ALIGNMENT, bytes.next_multiple_of(ALIGNMENT)) as usize
            },
            _ => 0,
        };
        if start == 0 {
            return Err(OUT_OF_MEMORY);
        }
        self.regions.insert(start, Region { kind, bytes });
        Ok(start)
    }

    pub fn free(&mut self, kind: Kind, start: usize) -> Outcome {
        let region = self.regions.get(&start).filter(|it| it.kind == kind);
        let bytes = region.ok_or(INVALID_VALUE)?.bytes;
        self.regions.remove(&start);
        // SAFETY: it came from `allocate`.
        unsafe {
            match kind {
                Kind::Registered => {}
                Kind::Host => _ = libc::munmap(start as *mut c_void, bytes),
                Kind::Device | Kind::Global => libc::free(start as *mut c_void),
            }
        }
        Ok(())
    }

    /// The start and size of the region that holds `address`.
    fn region_of(&self, address: usize) -> Option<(usize, usize)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        (address - start < region.bytes).then_some((start, region.bytes))
    }

    /// Whether a range starts in a region. If it does, it must also end there.
    pub fn is_known(&self, address: usize, bytes: usize) -> Outcome<bool> {
        match self.region_of(address) {
            Some((start, size)) if address + bytes > start + size => Err(INVALID_VALUE),
            region => Ok(region.is_some()),
        }
    }

    /// Copies, where only the side called `host` may be memory that the driver does not know.
    fn copy(
        &mut self,
        [to, from]: [usize; 2],
        host: Option<usize>,
        bytes: usize,
        on: Handle,
    ) -> Outcome {
        self.note(bytes);
        if on == DEFAULT_STREAM {
            self.note("on the default stream");
        }
        self.stream(on)?;
        for address in [to, from] {
            if !self.is_known(address, bytes)? && host != Some(address) {
                return Err(INVALID_VALUE);
            }
        }
        // SAFETY: each side is one of our regions, or memory that the caller vouches for.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }
}

driver_functions! {
    #[needs(Context)]
    fn cuMemAlloc_v2(state, address: &mut usize, bytes: usize) {
        state.allocate(Kind::Device, bytes).map(|start| *address = start)
    }

    #[needs(Context)]
    fn cuMemAllocManaged(state, address: &mut usize, bytes: usize, _flags: u32) {
        state.allocate(Kind::Device, bytes).map(|start| *address = start)
    }

    #[needs(Context)]
    fn cuMemHostAlloc(state, address: &mut usize, bytes: usize, _flags: u32) {
        state.allocate(Kind::Host, bytes).map(|start| *address = start)
    }

    #[needs(ContextToRelease)]
    fn cuMemFree_v2(state, address: usize) {
        state.free(Kind::Device, address)
    }

    #[needs(ContextToRelease)]
    fn cuMemFreeAsync(state, address: usize, on: Handle) {
        state.stream(on)?;
        state.free(Kind::Device, address)
    }

    #[needs(Context)]
    fn cuMemGetAddressRange_v2(state, start: &mut usize, bytes: &mut usize, address: usize) {
        (*start, *bytes) = state.region_of(address).ok_or(NOT_FOUND)?;
        Ok(())
    }

    #[needs(ContextToRelease)]
    fn cuMemFreeHost(state, address: usize) {
        state.free(Kind::Host, address)
    }

    #[needs(Context)]
    fn cuMemHostRegister_v2(state, start: usize, bytes: usize, _flags: u32) {
        state.note(bytes);
        match state.regions.range(..start + bytes).next_back() {
            Some((at, region)) if at + region.bytes <= start => {}
            Some((_, Region { kind: Kind::Registered, .. })) => {
                return Err(HOST_MEMORY_ALREADY_REGISTERED);
            }
            Some(_) => return Err(INVALID_VALUE),
            None => {}
        }
        state.regions.insert(start, Region { kind: Kind::Registered, bytes });
        Ok(())
    }

    #[needs(ContextToRelease)]
    fn cuMemHostUnregister(state, start: usize) {
        state.free(Kind::Registered, start).or(Err(HOST_MEMORY_NOT_REGISTERED))
    }

    #[needs(Context)]
    fn cuMemHostGetDevicePointer_v2(state, address: &mut usize, host: usize, _flags: u32) {
        state.region_of(host).map(|_| *address = host).ok_or(INVALID_VALUE)
    }

    #[needs(Driver)]
    fn cuPointerGetAttributes(state, count: u32, which: *const u32, values: *const *mut usize, address: usize) {
        let (start, bytes) = state.region_of(address).unwrap_or_default();
        let registered = state.regions.get(&start).is_some_and(|r| r.kind == Kind::Registered);
        for index in 0..count as usize {
            // SAFETY: the caller passes `count` attributes, each with room for its value.
            unsafe {
                **values.add(index) = match *which.add(index) {
                    BUFFER_ID => start,
                    // As the driver does, though it leaves the size as it was given.
                    RANGE_START if registered => start - start % PAGE_BYTES,
                    RANGE_START => start,
                    RANGE_SIZE => bytes,
                    _ => return Err(INVALID_VALUE),
                };
            }
        }
        Ok(())
    }

    #[needs(Context)]
    fn cuMemcpyHtoDAsync_v2(state, to: usize, from: usize, bytes: usize, on: Handle) {
        state.copy([to, from], Some(from), bytes, on)
    }

    #[needs(Context)]
    fn cuMemcpyDtoHAsync_v2(state, to: usize, from: usize, bytes: usize, on: Handle) {
        state.copy([to, from], Some(to), bytes, on)
    }

    #[needs(Context)]
    fn cuMemcpyDtoDAsync_v2(state, to: usize, from: usize, bytes: usize, on: Handle) {
        state.copy([to, from], None, bytes, on)
    }

    #[needs(Context)]
    fn cuMemcpyPeerAsync(state, to: usize, to_context: Handle, from: usize, from_context: Handle, bytes: usize, on: Handle) {
        state.check_context(to_context).and(state.check_context(from_context))?;
        state.copy([to, from], None, bytes, on)
    }
}
