//! The table's functions for modules.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString, c_char};
use std::sync::{Mutex, PoisonError};

use super::boundary::{guard, into_handle, produce, slice};
use crate::abi::{self, Code, ErrorInfo, KernelInfo, read_sized, write_sized};
use crate::{Device, Import, Module};

pub(super) type Kernel<D> = <<D as Device>::Module as Module>::Kernel;

/// A module, and the kernels whose handles live as long as it does.
struct Loaded<D: Device> {
    kernels: Mutex<HashMap<CString, Found<D>>>,
    module: D::Module,
}

type Found<D> = (Box<Kernel<D>>, KernelInfo);

pub(super) unsafe extern "C" fn load<D: Device>(
    device: *mut abi::Device,
    info: *const abi::ModuleInfo,
    module: *mut *mut abi::Module,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the device is a live `D`, and the caller vouches for the image and the imports.
    unsafe {
        produce(module, error, || {
            let info = read_sized(info);
            let imports: Vec<_> = slice(info.imports, info.import_count as usize)
                .iter()
                .map(|import| Import::new(CStr::from_ptr(import.name), import.address))
                .collect();
            let image = slice(info.image, info.image_bytes);
            let module = (*device.cast::<D>()).load_module(image, &imports)?;
            Ok(into_handle(Loaded::<D> {
                kernels: Mutex::default(),
                module,
            }))
        })
    }
}

pub(super) unsafe extern "C" fn start<D: Device>(
    module: *mut abi::Module,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the module came from `load`, and is started once.
    unsafe { guard(error, || (*module.cast::<Loaded<D>>()).module.start()) }
}

pub(super) unsafe extern "C" fn unload<D: Device>(
    module: *mut abi::Module,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the module came from `load`, and is released once.
    unsafe {
        guard(error, || {
            let Loaded { kernels, module } = *Box::from_raw(module.cast::<Loaded<D>>());
            drop(kernels);
            module.unload()
        })
    }
}

pub(super) unsafe extern "C" fn find_kernel<D: Device>(
    module: *mut abi::Module,
    name: *const c_char,
    kernel: *mut *mut abi::Kernel,
    info: *mut KernelInfo,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the module came from `load`, the name is terminated, and `info` states its size.
    unsafe {
        produce(kernel, error, || {
            let (loaded, name) = (&*module.cast::<Loaded<D>>(), CStr::from_ptr(name));
            let mut kernels = loaded
                .kernels
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            let (kernel, description) = match kernels.entry(name.into()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let (kernel, description) = loaded.module.find_kernel(name)?;
                    slot.insert((Box::new(kernel), description))
                }
            };
            write_sized(info, description);
            Ok((&raw const **kernel).cast_mut().cast())
        })
    }
}

pub(super) unsafe extern "C" fn find_global<D: Device>(
    module: *mut abi::Module,
    name: *const c_char,
    global: *mut abi::Global,
    error: *mut ErrorInfo,
) -> Code {
    // SAFETY: the module came from `load`, and the name is terminated.
    unsafe {
        produce(global, error, || {
            (*module.cast::<Loaded<D>>())
                .module
                .find_global(CStr::from_ptr(name))
        })
    }
}
