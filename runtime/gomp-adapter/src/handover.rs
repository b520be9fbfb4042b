//! GCC's own plugin, which ours hides, and the signs that a program needs it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use device_image::gcc::{PLUGIN_FUNCTIONS, PLUGIN_PREFIX, unknown_plugin_function};
use libloading::Library;
use memchr::memmem;
use process_support::loaded::{self, Object};

use crate::libgomp::{self, Libgomp};
use crate::plugin::Vendor;

const PROFILING: &str = "OpenACC's profiling interface";

/// What the adapter lacks, for which devices, and the start of the name of a function that only
/// programs which need it call.
const FEATURES: [(&str, &[Vendor], &str); 3] = [
    ("the interop construct", &Vendor::ALL, "GOMP_interop"),
    (PROFILING, &Vendor::ALL, "acc_prof_register"),
    // GCC's plugin works in the context that is current, and ours only in the primary one.
    (
        "support for a program's own CUDA context",
        &[Vendor::Nvptx],
        "cuCtxCreate",
    ),
];

pub(crate) struct GccPlugin {
    functions: HashMap<&'static str, usize>,
    has_unknown_function: bool,
}

impl GccPlugin {
    /// Opens the file that libgomp would have opened, were it not for ours.
    pub(crate) fn open(file: &str) -> Option<Self> {
        let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let beside = libgomp::path().and_then(|path| Some(path.parent()?.to_owned()));
        let folders = std::env::split_paths(&listed).chain(beside);
        let mut paths = folders.map(|folder| folder.join(file));
        paths.find_map(|path| {
            let bytes = std::fs::read(&path).ok()?;
            let is_ours = memmem::find(&bytes, b"outboard_gomp_function").is_some();
            // SAFETY: it is the plugin that the program would run without Outboard.
            let library = (!is_ours).then(|| unsafe { Library::new(&path) })?.ok()?;
            let library = &*Box::leak(Box::new(library));
            let find = |&name| {
                // SAFETY: only the address is read.
                let found = unsafe { library.get(format!("{PLUGIN_PREFIX}{name}").as_bytes()) };
                Some((name, *found.ok()?))
            };
            let functions = PLUGIN_FUNCTIONS.iter().filter_map(find).collect();
            Some(Self {
                functions,
                has_unknown_function: unknown_plugin_function(&bytes).is_some(),
            })
        })
    }

    pub(crate) fn function(&self, name: &str) -> Option<usize> {
        self.functions.get(name).copied()
    }

    /// Whether it shows its libgomp to be later than those that the adapter knows.
    pub(crate) fn is_later_than(&self, libgomp: &Libgomp) -> bool {
        // SAFETY: the function has always had this type.
        let call = |at| unsafe { std::mem::transmute::<usize, extern "C" fn() -> u32>(at) }();
        self.function("version").map(call) > Some(libgomp.plugin_version())
            || self.has_unknown_function
    }
}

/// A feature that the adapter lacks, and that some part of the process uses.
pub(crate) fn missing_feature(vendor: Vendor) -> Option<&'static str> {
    if env_vars::raw("ACC_PROFLIB").is_some() {
        return Some(PROFILING);
    }
    loaded::find(|object| {
        // libgomp and its plugins have these names too.
        let file = Path::new(OsStr::from_bytes(object.path.to_bytes())).file_name();
        let is_gccs = file.is_some_and(|it| it.as_bytes().starts_with(b"libgomp"));
        let names = dynamic_strings(object).filter(|_| !is_gccs)?;
        let mentions = |name: &str| memmem::find(names, name.as_bytes()).is_some();
        let mut features = FEATURES.iter().filter(|_| mentions("libgomp.so.1\0"));
        let used = features.find(|(_, vendors, name)| vendors.contains(&vendor) && mentions(name));
        Some(used?.0)
    })
}

/// The names of the symbols and libraries that an object defines and needs.
fn dynamic_strings<'a>(object: &'a Object<'_>) -> Option<&'a [u8]> {
    const DT_STRTAB: usize = 5;
    const DT_STRSZ: usize = 10;
    let dynamic = object.segments(|kind, _| kind == libc::PT_DYNAMIC).next()?;
    let count = dynamic.len() / size_of::<[usize; 2]>();
    // SAFETY: the segment is loaded, and holds pairs of a tag and a value.
    let entries = unsafe { std::slice::from_raw_parts(dynamic.start as *const [usize; 2], count) };
    let value = |tag| Some(entries.iter().find(|entry| entry[0] == tag)?[1]);
    let (start, bytes) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
    // The loader has made the address absolute in all objects but the kernel's own.
    let mut memory = object.memory();
    memory.find(|segment| segment.contains(&start) && start + bytes <= segment.end)?;
    // SAFETY: the range lies in the object, which stays loaded while it is borrowed.
    Some(unsafe { std::slice::from_raw_parts(start as *const u8, bytes) })
}
