//! Modules, whose globals have their initial values, and launches that do nothing.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Arc;

use device_image::{Elf, SymbolKind};

use crate::device::SHARED_BYTES;
use crate::memory::Kind;
use crate::state::{CURRENT, Handle, Object, Outcome, State, driver_functions};
use crate::status::*;
use crate::stream::DEFAULT_STREAM;

const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
const MAX_THREADS: u32 = 0;
const MAX_DYNAMIC_SHARED: u32 = 8;
const ERROR_LOG: u32 = 5;

#[derive(Default)]
pub struct Module {
    /// The address and size of each.
    globals: BTreeMap<String, (usize, usize)>,
    kernels: BTreeMap<String, Handle>,
}

pub struct Function {
    name: Arc<str>,
    shared_allowed: u32,
    /// How many eight-byte parameters it has; unknown in a cubin.
    parameters: Option<usize>,
}

/// An image's kernels, and its globals with their initial bytes.
#[derive(Default)]
struct Contents {
    kernels: Vec<(String, Option<usize>)>,
    globals: Vec<(String, Vec<u8>)>,
}

/// # Safety
/// `image` is a whole cubin. Like the driver, this learns its length from its header.
unsafe fn read_cubin(image: *const u8) -> Outcome<Contents> {
    if !image.cast::<u64>().is_aligned() {
        return Err(INVALID_IMAGE);
    }
    // SAFETY: a cubin ends with its segment and section tables, in either order.
    let bytes = unsafe {
        let end = |offset, entry| {
            let [size, count] = *image.add(entry).cast::<[u16; 2]>();
            *image.add(offset).cast::<usize>() + usize::from(size) * usize::from(count)
        };
        std::slice::from_raw_parts(image, end(32, 54).max(end(40, 58)))
    };
    let elf = Elf::parse(bytes).or(Err(INVALID_IMAGE))?;
    let mut contents = Contents::default();
    for symbol in elf
        .symbols()
        .filter(|symbol| symbol.defined && symbol.bytes > 0)
    {
        let name = symbol.name.to_string_lossy().into();
        if symbol.kind == SymbolKind::Function {
            contents.kernels.push((name, None));
        } else {
            let zeros = || vec![0; symbol.bytes as usize];
            contents
                .globals
                .push((name, elf.contents(&symbol).map_or_else(zeros, Vec::from)));
        }
    }
    Ok(contents)
}

/// GCC declares every variable as `.TYPE NAME[COUNT]`. Its initial value is not read.
fn zeroed_array(words: &[&str]) -> Option<(String, Vec<u8>)> {
    let at = words.iter().position(|word| word.ends_with(']'))?;
    let (name, count) = words[at].strip_suffix(']')?.split_once('[')?;
    let bits: usize = words[..at].last()?.get(2..)?.parse().ok()?;
    let bytes = count.parse::<usize>().ok()? * bits / 8;
    words
        .contains(&".global")
        .then(|| (name.into(), vec![0; bytes]))
}

/// Understands `.entry NAME(PARAMETERS)`, `.u64 NAME [= NUMBER];` and arrays at the start of a line,
/// and fails where a line says `bad`.
fn read_ptx(text: &str) -> Outcome<Contents> {
    let mut contents = Contents::default();
    for line in text.lines().filter(|line| !line.starts_with([' ', '\t'])) {
        let words: Vec<_> = line
            .split([' ', '(', ';'])
            .filter(|word| !word.is_empty())
            .collect();
        if let Some(array) = zeroed_array(&words) {
            contents.globals.push(array);
            continue;
        }
        let (name, value) = match words[..] {
            ["bad"] => return Err(INVALID_PTX),
            [_, ".entry", name, ..] | [".entry", name, ..] => {
                let parameters = line.matches(".param").count();
                contents.kernels.push((name.into(), Some(parameters)));
                continue;
            }
            [.., ".u64", name] => (name, 0u64),
            [.., ".u64", name, "=", value] => (name, value.parse().unwrap_or(0)),
            _ => continue,
        };
        contents
            .globals
            .push((name.into(), value.to_le_bytes().into()));
    }
    Ok(contents)
}

impl State {
    fn load(&mut self, contents: Contents) -> Outcome<Handle> {
        let mut module = Module::default();
        for (name, bytes) in contents.globals {
            let address = self.allocate(Kind::Global, bytes.len())?;
            // SAFETY: the allocation has that length.
            unsafe { bytes.as_ptr().copy_to(address as *mut u8, bytes.len()) };
            module.globals.insert(name, (address, bytes.len()));
        }
        for (name, parameters) in contents.kernels {
            let function = Function {
                name: name.as_str().into(),
                shared_allowed: DEFAULT_SHARED_BYTES,
                parameters,
            };
            module
                .kernels
                .insert(name, self.create(Object::Function(function)));
        }
        Ok(self.create(Object::Module(module)))
    }

    fn module(&mut self, handle: Handle) -> Outcome<&mut Module> {
        match self.object(handle)? {
            Object::Module(module) => Ok(module),
            _ => Err(INVALID_HANDLE),
        }
    }

    fn function(&mut self, handle: Handle) -> Outcome<&mut Function> {
        match self.object(handle)? {
            Object::Function(function) => Ok(function),
            _ => Err(INVALID_HANDLE),
        }
    }

    /// # Safety
    /// `name` is terminated.
    unsafe fn sought(&mut self, name: *const c_char) -> String {
        // SAFETY: as the caller promises.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        self.note(&name);
        name.into()
    }
}

driver_functions! {
    #[needs(Context)]
    fn cuModuleLoadDataEx(state, module: &mut Handle, image: *const u8, count: u32, options: *const u32, values: *const *mut c_char) {
        // SAFETY: the image is a cubin or terminated text, and each option has its value.
        let contents = unsafe {
            match *image {
                0x7f => read_cubin(image),
                0x50 => Ok(Contents::default()),
                _ => read_ptx(&CStr::from_ptr(image.cast()).to_string_lossy()).inspect_err(|_| {
                    if let Some(log) = (0..count as usize).find(|&i| *options.add(i) == ERROR_LOG) {
                        libc::strcpy(*values.add(log), c"ptxas: syntax error near 'bad'".as_ptr());
                    }
                }),
            }
        };
        state.load(contents?).map(|handle| *module = handle)
    }

    #[needs(ContextToRelease)]
    fn cuModuleUnload(state, handle: Handle) {
        let module = std::mem::take(state.module(handle)?);
        for handle in module.kernels.into_values().chain([handle]) {
            state.objects.remove(&handle);
        }
        module.globals.into_values().try_for_each(|(address, _)| state.free(Kind::Global, address))
    }

    #[needs(Context)]
    fn cuModuleGetFunction(state, function: &mut Handle, module: Handle, name: *const c_char) {
        // SAFETY: the name is terminated.
        let name = unsafe { state.sought(name) };
        state.module(module)?.kernels.get(&name).map(|&found| *function = found).ok_or(NOT_FOUND)
    }

    #[needs(Context)]
    fn cuModuleGetGlobal_v2(state, address: &mut usize, bytes: &mut usize, module: Handle, name: *const c_char) {
        // SAFETY: the name is terminated.
        let name = unsafe { state.sought(name) };
        (*address, *bytes) = *state.module(module)?.globals.get(&name).ok_or(NOT_FOUND)?;
        Ok(())
    }

    #[needs(Context)]
    fn cuFuncGetAttribute(state, value: &mut u32, which: u32, function: Handle) {
        let allowed = state.function(function)?.shared_allowed;
        *value = match which {
            MAX_THREADS => 1024,
            MAX_DYNAMIC_SHARED => allowed,
            _ => 0,
        };
        Ok(())
    }

    #[needs(Context)]
    fn cuFuncGetParamInfo(state, function: Handle, index: usize, offset: &mut usize, bytes: &mut usize) {
        let count = state.function(function)?.parameters.ok_or(NOT_SUPPORTED)?;
        (*offset, *bytes) = (8 * index, 8);
        (index < count).then_some(()).ok_or(INVALID_VALUE)
    }

    #[needs(Context)]
    fn cuFuncSetAttribute(state, function: Handle, which: u32, value: u32) {
        if which != MAX_DYNAMIC_SHARED || value > SHARED_BYTES {
            return Err(INVALID_VALUE);
        }
        state.function(function).map(|function| function.shared_allowed = value)
    }

    #[needs(Context)]
    fn cuLaunchKernel(
        state, function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32,
        shared_bytes: u32, on: Handle, _parameters: usize, extra: Option<&[*const usize; 5]>,
    ) {
        let function = state.function(function)?;
        let (name, allowed) = (function.name.clone(), function.shared_allowed);
        // SAFETY: the list names the buffer and then its size.
        let given = extra.map_or(0, |list| unsafe { *list[3] });
        let takes_all = function.parameters.is_none_or(|count| given <= 8 * count);
        state.note(format_args!("{name} {gx}x{gy}x{gz} {bx}x{by}x{bz}"));
        state.stream(on)?;
        state.default_stream_busy |= on == DEFAULT_STREAM;
        state.settings(CURRENT.get()).has_launched = true;
        state.launches_until_fault = state.launches_until_fault.map(|left| left.saturating_sub(1));
        let fits = takes_all && shared_bytes <= allowed && (1..=1024).contains(&(bx * by * bz));
        fits.then_some(()).ok_or(INVALID_VALUE)
    }
}
