//! Images, which are shared libraries that the system's loader links.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs::File;
use std::mem::forget;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use object::elf::{self, Sym64};
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian as LE, U16, U64};
use plugin_api::{Address, Code, Error, Global, Import, KernelInfo, Module, Result};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::queue::Function;

pub fn is_for_x86_64(image: &[u8]) -> bool {
    image.starts_with(&elf::ELFMAG) && image.get(18..20) == Some(&elf::EM_X86_64.to_le_bytes())
}

pub fn parse(image: &[u8]) -> Result<ElfFile64<'_, LE>> {
    if !is_for_x86_64(image) {
        let message = "the image is not ELF for x86-64";
        return Err(Error::new(Code::INCOMPATIBLE_IMAGE, message));
    }
    ElfFile64::parse(image).map_err(invalid)
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::INVALID_IMAGE, format!("bad image: {cause}"))
}

fn cannot_copy(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::FAILED, format!("cannot copy the image: {cause}"))
}

pub struct Library {
    library: unix::Library,
    /// A file of its own, for which the loader makes fresh globals.
    file: File,
    definitions: HashMap<Vec<u8>, Sym64<LE>>,
}

fn path(file: &File) -> Option<String> {
    Some(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

impl Library {
    /// # Safety
    /// This runs the image's constructors, with `imports` bound.
    pub unsafe fn load(image: &[u8], imports: &[Import<'_>]) -> Result<Self> {
        let parsed = parse(image)?;
        let file = File::from(memfd_create("image", MemfdFlags::CLOEXEC).map_err(cannot_copy)?);
        file.write_all_at(image, 0).map_err(cannot_copy)?;
        let symbols = parsed.elf_dynamic_symbol_table();
        let mut definitions = HashMap::new();
        for symbol in symbols.iter() {
            let name = symbols.symbol_name(LE, symbol).map_err(invalid)?;
            if !symbol.is_undefined(LE) {
                definitions.insert(name.to_vec(), *symbol);
            } else if let Some(import) = imports.iter().find(|i| i.name.to_bytes() == name) {
                // The loader looks nowhere else for a symbol that is hidden and absolute.
                let bound = Sym64 {
                    st_other: elf::STV_HIDDEN,
                    st_shndx: U16::new(LE, elf::SHN_ABS),
                    st_value: U64::new(LE, import.address as u64),
                    ..*symbol
                };
                let offset = std::ptr::from_ref(symbol) as u64 - image.as_ptr() as u64;
                let written = file.write_all_at(object::bytes_of(&bound), offset);
                written.map_err(cannot_copy)?;
            }
        }
        // SAFETY: the caller vouches for the image.
        let library = unsafe { unix::Library::open(path(&file), RTLD_NOW | RTLD_LOCAL) };
        Ok(Self {
            library: library.map_err(invalid)?,
            file,
            definitions,
        })
    }

    /// The address and size of one of the image's own symbols.
    fn find(&self, name: &CStr, kind: u8) -> Result<Global> {
        let missing = || Error::new(Code::NOT_FOUND, format!("the image has no {name:?}"));
        let symbol = self.definitions.get(name.to_bytes());
        let symbol = symbol.filter(|symbol| symbol.st_type() == kind);
        let bytes = symbol.ok_or_else(missing)?.st_size(LE);
        // SAFETY: the symbol is taken only as an address.
        let address = unsafe { self.library.get::<*mut u8>(name.to_bytes()) };
        let address = *address.map_err(|_| missing())? as Address;
        Ok(Global { address, bytes })
    }
}

impl Module for Library {
    type Kernel = Function;

    fn find_kernel(&self, name: &CStr) -> Result<(Function, KernelInfo)> {
        let address = self.find(name, elf::STT_FUNC)?.address;
        // SAFETY: the address is that of a function, and calling it is unsafe in turn.
        let function = unsafe { std::mem::transmute::<*const u8, Function>(address as _) };
        Ok((function, KernelInfo::default()))
    }

    fn find_global(&self, name: &CStr) -> Result<Global> {
        self.find(name, elf::STT_OBJECT)
    }

    fn unload(self) -> Result<()> {
        const RTLD_NOLOAD: i32 = 4;
        drop(self.library);
        // The loader knows a library by its path, so one that it keeps must keep its descriptor.
        // SAFETY: this flag loads nothing.
        if unsafe { unix::Library::open(path(&self.file), RTLD_NOW | RTLD_NOLOAD) }.is_ok() {
            forget(self.file);
        }
        Ok(())
    }
}
