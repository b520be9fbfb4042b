//! The structs of `cuda.h` that we pass, under its own names.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_int, c_uint, c_void};

macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Default)]
            pub struct $name {
                $(pub $field: $type,)*
            }
        )*

        /// C expressions, and the values that they must have.
        #[cfg(test)]
        pub(super) const LAYOUTS: &[(&str, u64)] = &[$(
            (concat!("sizeof(", stringify!($name), ")"), size_of::<$name>() as u64),
            $((
                concat!("offsetof(", stringify!($name), ", ", stringify!($field), ")"),
                std::mem::offset_of!($name, $field) as u64,
            ),)*
        )*];
    };
}

structs! {
    CUmemLocation {
        r#type: c_uint,
        id: c_int,
    }
    CUmemAccessDesc {
        location: CUmemLocation,
        flags: c_uint,
    }
    CUmemAllocationProp {
        r#type: c_uint,
        requestedHandleTypes: c_uint,
        location: CUmemLocation,
        win32HandleMetaData: *mut c_void,
        allocFlags: [u8; 8],
    }
    CUDA_MEMCPY3D {
        srcXInBytes: usize,
        srcY: usize,
        srcZ: usize,
        srcLOD: usize,
        srcMemoryType: c_uint,
        srcHost: *const c_void,
        srcDevice: u64,
        srcArray: *mut c_void,
        reserved0: *mut c_void,
        srcPitch: usize,
        srcHeight: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstZ: usize,
        dstLOD: usize,
        dstMemoryType: c_uint,
        dstHost: *mut c_void,
        dstDevice: u64,
        dstArray: *mut c_void,
        reserved1: *mut c_void,
        dstPitch: usize,
        dstHeight: usize,
        WidthInBytes: usize,
        Height: usize,
        Depth: usize,
    }
}
