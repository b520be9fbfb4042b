//! Finds where the program called the runtime, by unwinding, so that entry points record nothing.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::LazyLock;

const CONTINUE: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut usize) -> c_int,
        found: &mut usize,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// The segment that holds this library's code.
static OWN_CODE: LazyLock<Range<usize>> = LazyLock::new(|| {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _size: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object, and `found` is the range below.
        let (base, headers, found) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (
                object.dlpi_addr,
                headers,
                &mut *found.cast::<Range<usize>>(),
            )
        };
        let own = headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD)
            .map(|header| {
                (
                    base.wrapping_add(header.p_vaddr) as usize,
                    header.p_memsz as usize,
                )
            })
            .map(|(start, bytes)| start..start + bytes)
            .find(|segment| segment.contains(&(return_address as *const () as usize)));
        own.map(|own| *found = own).is_some().into()
    }
    let mut found = 0..0_usize;
    // SAFETY: `visit` takes this range.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
});

/// The first return address outside this library, or 0.
pub(super) fn return_address() -> usize {
    extern "C" fn visit(frame: *mut c_void, found: &mut usize) -> c_int {
        // SAFETY: the frame is the unwinder's.
        let address = unsafe { _Unwind_GetIP(frame) };
        if OWN_CODE.contains(&address) {
            return CONTINUE;
        }
        *found = address;
        STOP
    }
    let mut found = 0;
    // SAFETY: it only reads this thread's stack.
    unsafe { _Unwind_Backtrace(visit, &mut found) };
    found
}
