//! The raw driver. Every parameter that is used here is an integer or a pointer, so on x86-64 each
//! can be passed as a `u64`.

use std::sync::LazyLock;

use libloading::Library;

// SAFETY: this is NVIDIA's driver, which the plugin has loaded already.
pub static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.expect("NVIDIA's driver"));

/// Calls a function, which is looked up once, and must succeed.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {{
        type Function = unsafe extern "C" fn($($crate::driver::cu!(@word $argument)),*) -> u32;
        static FUNCTION: std::sync::LazyLock<Function> = std::sync::LazyLock::new(|| {
            // SAFETY: the driver's function takes that many integers and pointers.
            *unsafe { $crate::driver::LIBRARY.get(stringify!($name).as_bytes()) }.unwrap()
        });
        // SAFETY: the cases pass live handles, and ranges that they have allocated.
        let status = unsafe { FUNCTION($($argument as u64),*) };
        assert_eq!(status, 0, stringify!($name));
    }};
    (@word $argument:expr) => { u64 };
}
pub(crate) use cu;

/// A `CUDA_MEMCPY2D` between unified addresses, each given with its pitch.
pub fn copy_2d(to: (u64, usize), from: (u64, usize), width: usize, height: usize) -> [u64; 16] {
    const UNIFIED: u64 = 4;
    let side = |(address, pitch): (u64, usize)| [0, 0, UNIFIED, 0, address, 0, pitch as u64];
    [&side(from)[..], &side(to), &[width as u64, height as u64]]
        .concat()
        .try_into()
        .unwrap()
}
