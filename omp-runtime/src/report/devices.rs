//! Says why a program and the machine's devices do not fit.

use device_image::Format;
use outboard::Plugin;

use super::notice;
use crate::device::Device;
use crate::library::Library;
use crate::registry;

/// Tells, in one line, that regions will run on the host.
pub(crate) fn fallback() {
    notice(
        format_args!("running target regions on the host: {}", no_device())
            .to_string()
            .replace('\n', " "),
    );
}

/// Why no device matches the program.
pub(super) fn no_device() -> String {
    let libraries = registry::libraries();
    let mut reasons: Vec<_> = libraries
        .iter()
        .flat_map(|library| &library.images)
        .map(|image| refusal(image))
        .collect();
    reasons.dedup();
    if reasons.is_empty() {
        return "the program holds no device image: link it with the offload flags too".into();
    }
    format!("no device matches the program: {}", reasons.join("; "))
}

fn refusal(image: &[u8]) -> String {
    if device_image::classify(image) == Format::Bitcode {
        return "its image is LLVM bitcode for JIT compilation, which is not supported: build without -fopenmp-target-jit".into();
    }
    let interested = registry::plugins()
        .iter()
        .flatten()
        .filter(|plugin| plugin.recognizes_image(image));
    let reasons: Vec<_> = interested
        .map(|plugin| {
            format!(
                "{}: {}",
                plugin.name(),
                plugin
                    .check_image(0, image)
                    .err()
                    .map_or(String::new(), |error| error.to_string())
            )
        })
        .collect();
    let reasons = if reasons.is_empty() {
        "no plugin loads such images".into()
    } else {
        reasons.join(", ")
    };
    format!(
        "it has an image for {} ({reasons})",
        device_image::describe(image)
    )
}

/// Why one device can run none of a library's images.
pub(crate) fn no_image(library: &Library, plugin: &Plugin, index: usize) -> String {
    let describe = |image: &&[u8]| match plugin.check_image(index, image) {
        Err(error) if plugin.recognizes_image(image) => {
            format!("{} ({error})", device_image::describe(image))
        }
        _ => device_image::describe(image).to_string(),
    };
    let images: Vec<_> = library.images.iter().map(describe).collect();
    format!(
        "its code has no image for this device, only for {}: build it for this device too",
        images.join(" and ")
    )
}

/// The program goes on, since it may keep to memory that the device can reach.
pub(crate) fn no_shared_memory(device: &Device) {
    notice(format_args!(
        "the program requires unified_shared_memory, but {device} cannot reach ordinary host memory, and a kernel that tries will fault. On AMD GPUs set HSA_XNACK=1; NVIDIA GPUs need a driver with HMM or ATS"
    ));
}
