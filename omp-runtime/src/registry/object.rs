//! The executable or shared object that a library lies in.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

const RTLD_DL_LINKMAP: c_int = 2;

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    _bias: usize,
    name: *const c_char,
}

pub(crate) struct Object {
    /// What the loader calls it; `None` if it was not loaded by the loader.
    name: Option<CString>,
    is_held: AtomicBool,
}

impl Object {
    /// # Safety
    /// Nobody closes the object during the call.
    pub(crate) unsafe fn around(address: *const c_void) -> Self {
        let (mut info, mut map) = (MaybeUninit::uninit(), std::ptr::null_mut());
        // SAFETY: on success `map` is the loader's record of an object that stays loaded.
        let name = unsafe {
            (libc::dladdr1(address, info.as_mut_ptr(), &mut map, RTLD_DL_LINKMAP) != 0)
                .then(|| CStr::from_ptr((*map.cast::<LinkMap>()).name).into())
        };
        Self {
            name,
            is_held: false.into(),
        }
    }

    /// Keeps it in memory until the process ends, whoever closes it.
    pub(super) fn hold(&self) {
        if let Some(name) = self.name.as_ref().filter(|_| !self.is_held()) {
            // SAFETY: nothing is loaded. The executable's name is empty, which stands for itself.
            let handle =
                unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            self.is_held.store(!handle.is_null(), Ordering::Release);
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.is_held.load(Ordering::Acquire)
    }
}
