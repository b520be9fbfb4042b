//! Gathers LLVM's and GCC's runtimes for a pack.

use crate::files;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;
use toolchain::llvm::Llvm;

/// Libraries that the other machine's own programs share, so that ours must not replace them.
const SYSTEM_LIBRARIES: &[&str] = &[
    "libc",
    "libm",
    "libgcc_s",
    "libstdc++",
    "libz",
    "libzstd",
    "liblzma",
    "libtinfo",
];

fn copy_into(library: &Path, folder: &Path) -> Result<()> {
    let name = library.file_name().context("a library has a name")?;
    files::copy(library, &folder.join(name))
}

pub fn libomp(folder: &Path) -> Result<()> {
    copy_into(&Llvm::V19.stock_runtime()?.join("libomp.so.5"), folder)
}

/// GCC's runtime and its plugin for NVIDIA.
pub fn libgomp(folder: &Path) -> Result<()> {
    for name in ["libgomp.so.1", "libgomp-plugin-nvptx.so.1"] {
        let path = toolchain::run(Command::new("gcc-12").arg(format!("-print-file-name={name}")))?;
        copy_into(Path::new(path.trim_end()), folder)?;
    }
    Ok(())
}

/// LLVM 19's runtime with all that it loads, since loading is part of what we compare.
pub fn llvm_19(folder: &Path) -> Result<()> {
    let runtime = Llvm::V19.stock_runtime()?.join("libomptarget.so.19.1");
    copy_into(&runtime, folder)?;
    // libomp opens it by this name to connect OMPT.
    files::symlink("libomptarget.so.19.1", &folder.join("libomptarget.so"))?;
    for line in toolchain::run(Command::new("ldd").arg(&runtime))?.lines() {
        if let [name, "=>", path, _] = line.split_whitespace().collect::<Vec<_>>()[..]
            && !SYSTEM_LIBRARIES.contains(&name.split(".so").next().unwrap_or(name))
        {
            copy_into(Path::new(path), folder)?;
        }
    }
    Ok(())
}

/// LLVM 16's runtime without its plugins. A second whole libLLVM would not fit, so this links the
/// few of its functions that the runtime imports, from the same release's static libraries.
pub fn llvm_16(folder: &Path) -> Result<()> {
    let runtime = Llvm::V16.stock_runtime()?.join("libomptarget.so.16");
    let bin = Llvm::V16.bin()?;
    let small = toolchain::cached_folder("libLLVM-16-small", |small| {
        toolchain::apt::install(&["llvm-16-dev", "zlib1g-dev", "libzstd-dev"])?;
        let imports = toolchain::run(Command::new("nm").args(["-Du", "-j"]).arg(&runtime))?;
        let imports = imports
            .lines()
            .filter_map(|name| name.strip_suffix("@LLVM_16"));
        let imports = Vec::from_iter(imports);
        let config = |arguments: &[&str]| {
            toolchain::run(Command::new(bin.join("llvm-config")).args(arguments))
        };
        let libraries = config(&["--link-static", "--libfiles", "object"])?;
        fs::create_dir(small)?;
        let versions = format!("LLVM_16 {{ global: {}; local: *; }};", imports.join("; "));
        fs::write(small.join("versions"), versions)?;
        toolchain::run(
            Command::new(bin.join("clang++"))
                .args(["-shared", "-s", "-fuse-ld=lld", "-o", "libLLVM-16.so.1"])
                .arg("-Wl,-soname=libLLVM-16.so.1,--version-script=versions,--gc-sections,-z,defs")
                .args(imports.iter().map(|name| format!("-Wl,-u,{name}")))
                .args(libraries.split_whitespace())
                .args(["-Wl,--as-needed", "-lz", "-lzstd", "-l:libtinfo.so.6"])
                .current_dir(small),
        )
        .map(drop)
    })?;
    copy_into(&runtime, folder)?;
    copy_into(&small.join("libLLVM-16.so.1"), folder)
}
