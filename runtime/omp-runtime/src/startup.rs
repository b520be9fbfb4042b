//! What happens as libraries come and go. This is the only module that knows both the core and the
//! tools.

use std::sync::Arc;

use outboard::Code;

use crate::compiler::{Descriptor, fortran};
use crate::device::events::{Activity, Event, Obstacle, Scope};
use crate::device::numbering;
use crate::device::{Device, early_start, overlap, prelink};
use crate::failure::{Failure, Outcome};
use crate::image;
use crate::library::Library;
use crate::library::registry;
use crate::plugins;
use crate::plugins::fork::{is_forked, is_lost};
use crate::process::settings::{Policy, SETTINGS};
use crate::process::state;
use crate::process::tasks;
use crate::process::{libomp, messages};
use crate::report::{self, Site};
use crate::tools::{check, info, ompt, profile, sanitizer};

pub use crate::process::settings::start_logging;

/// Looks up all that the runtime needs of libomp. Call it while the loader's lock is ours.
pub fn connect_to_libomp() {
    tasks::look_up_functions();
    image::look_up_functions();
    ompt::look_up_functions();
    libomp::connect();
}

/// Admits every device of every plugin, whatever images the program has.
pub fn admit_all_devices() {
    if SETTINGS.policy != Policy::Disabled {
        plugins::load(check::replace_host);
        plugins::admit_all();
    }
}

/// # Safety
/// The descriptor is a compiler's, and its object stays loaded until it is unregistered.
pub unsafe fn register(descriptor: &Descriptor) -> Outcome {
    let refused =
        |cause| Failure::other(format!("cannot register a program's device code: {cause}"));
    if SETTINGS.policy == Policy::Disabled {
        return Library::check_host_code(descriptor).map_err(refused);
    }
    if SETTINGS.record {
        return Err(Failure::other(RECORD_AND_REPLAY));
    }
    connect_to_libomp();
    info::start();
    profile::start();
    check::start();
    sanitizer::start();
    // SAFETY: as the caller promises.
    let library = unsafe { Library::read(descriptor) }.map_err(refused)?;
    library.requirements().try_for_each(require)?;
    // Drivers start now, and not on first use, because they stop in exit handlers, which run in
    // reverse order: this way they outlast the program's static objects.
    let may_start_early = !library.object.may_close && !early_start::may_be_disturbed();
    plugins::load(check::replace_host);
    plugins::admit_devices_for(&library);
    plugins::reserve_heaps();
    check::connect_to_drivers();
    let library = Arc::new(library);
    registry::add(library.clone());
    if SETTINGS.overlap {
        // SAFETY: the handler does not unwind, and this library is never unloaded.
        unsafe { libc::atexit(finish_regions) };
    }
    if library.object.may_close {
        prelink::link_images();
    } else if may_start_early {
        early_start::prepare_for(library);
    }
    Ok(())
}

/// Waits at exit for the regions that `--overlap` has left running, so that a fault is not lost.
extern "C" fn finish_regions() {
    // Without overlap, another thread's exit would not have waited for the main thread's kernel.
    if is_forked() || !state::is_main_thread() {
        return;
    }
    let is_fault = |failure: &Failure| matches!(failure, Failure::Device(error) if error.code() == Code::DEVICE_FAULT);
    messages::guard(|| {
        for failure in numbering::devices().filter_map(|device| device.wait_for_chain().err()) {
            // Any other failure only says that the program has reset the device.
            if is_fault(&failure) {
                report::fatal(&Site::NONE, &failure);
            }
        }
    });
}

/// The answer to a request for recording or replaying kernels.
pub const RECORD_AND_REPLAY: &str = "kernel record and replay is not supported: run the program on LLVM's own runtime for that, or use `outboard profile`";

/// Runs a library's device destructors, and forgets it.
pub fn unregister(descriptor: *const Descriptor) {
    if process_support::fork::interrupted_a_thread() {
        return;
    }
    let is_it = |library: &Library| library.descriptor == descriptor as usize;
    let Some(library) = registry::find_library(is_it) else {
        return;
    };
    if is_forked() {
        // Dropping its loaded images would call the drivers.
        std::mem::forget(library.clone());
    }
    let devices = || numbering::devices().filter(|device| !is_lost(device.plugin()));
    let on_devices = || devices().filter_map(|device| Some((device, device.loaded(&library)?)));

    // An object is held from the start of the exit. Nothing needs to be given back then, and other
    // threads and later handlers may still offload. Only destructors call for unloading.
    if !library.object.is_held() || on_devices().any(|(_, loaded)| loaded.has_destructors()) {
        registry::remove(&library);
        fortran::forget_addresses();
        prelink::forget(&library);
        for (device, loaded) in on_devices() {
            if let Err(failure) = device.unload(loaded) {
                report::routine("unloading a library's device code", &failure);
            }
        }
    }
    if registry::retire(&library) {
        for device in devices().filter(|device| device.is_started()) {
            Scope::new(device, Activity::Housekeeping).emit(|| Event::DeviceStopped);
        }
    }
}

/// libomp does not shut down while it knows another initial thread, such as those on which CPU
/// devices run `nowait` regions. They may end only now, since each stops libomp's helpers for good.
pub fn before_hard_pause() {
    overlap::end_for_good(Obstacle::HardPause);
    let usable = numbering::devices().filter(|device| !is_lost(device.plugin()));
    usable.for_each(Device::end_threads);
}

/// Adds flags of the `requires` directive.
pub fn require(flags: u64) -> Outcome {
    state::require(flags).map_err(|clause| Failure::Inconsistent(clause).into())
}
