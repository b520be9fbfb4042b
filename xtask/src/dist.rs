//! `cargo xtask dist`: the relocatable tree that users install and tests run.

use crate::{cargo, files};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

struct Product {
    package: &'static str,
    path: &'static str,
    /// Other names, in the same folder.
    symlinks: &'static [&'static str],
}

const PRODUCTS: &[Product] = &[
    Product {
        package: "cli",
        path: "bin/outboard",
        symlinks: &[],
    },
    // One file behind every name, so that a process that mixes compilers has one runtime.
    Product {
        package: "omptarget",
        path: "lib/libomptarget.so.19.1",
        symlinks: &[
            "libomptarget.so",
            "libomptarget.so.16",
            "libomptarget.so.22.1",
            "liboutboard_runtime.so",
        ],
    },
    Product {
        package: "host-plugin",
        path: "lib/liboutboard_plugin_host.so",
        symlinks: &[],
    },
    Product {
        package: "cuda-plugin",
        path: "lib/liboutboard_plugin_cuda.so",
        symlinks: &[],
    },
    Product {
        package: "amdgpu-plugin",
        path: "lib/liboutboard_plugin_amdgpu.so",
        symlinks: &[],
    },
    Product {
        package: "check-plugin",
        path: "lib/check/liboutboard_plugin_check.so",
        symlinks: &[],
    },
    Product {
        package: "check-worker",
        path: "lib/check/outboard-kernels",
        symlinks: &[],
    },
    Product {
        package: "hsa-sim",
        path: "lib/simulator/libhsa-runtime64.so.1",
        symlinks: &["libhsa-runtime64.so", "liboutboard_simulator.so"],
    },
    // Copies, since the loader would give symlinks one state, and each serves another plugin.
    Product {
        package: "llvm16-adapter",
        path: "lib/llvm16/libomptarget.rtl.x86_64.nextgen.so",
        symlinks: &[],
    },
    Product {
        package: "llvm16-adapter",
        path: "lib/llvm16/libomptarget.rtl.cuda.nextgen.so",
        symlinks: &[],
    },
    Product {
        package: "llvm16-adapter",
        path: "lib/llvm16/libomptarget.rtl.amdgpu.nextgen.so",
        symlinks: &[],
    },
];

/// Files that ship as they are: where each is in the workspace, and where it goes.
const SOURCES: &[(&str, &str)] = &[
    (
        "plugin-api/include/outboard_plugin.h",
        "include/outboard_plugin.h",
    ),
    (
        "outboard/include/outboard_device.h",
        "include/outboard_device.h",
    ),
    ("omptarget/include/outboard.h", "include/outboard.h"),
    ("LICENSE-APACHE", "LICENSE-APACHE"),
    ("LICENSE-MIT", "LICENSE-MIT"),
];

/// Brings `target/dist` up to date and returns it. Programs may be running from it meanwhile.
pub fn build() -> Result<PathBuf> {
    let root = toolchain::workspace_root();
    let dist = toolchain::target_dir().join("dist");
    let packages = PRODUCTS.iter().flat_map(|product| ["-p", product.package]);
    let artifacts = cargo::build(packages.chain(["--release"]))?;
    for product in PRODUCTS {
        let path = dist.join(product.path);
        files::copy(artifacts.of(product.package)?, &path)?;
        for name in product.symlinks {
            let target = path.file_name().unwrap_or_default();
            files::symlink(target, &path.with_file_name(name))?;
        }
    }
    // The adapter, like the runtime, finds plugins in its own folder.
    for plugin in PRODUCTS
        .iter()
        .filter(|product| product.package.ends_with("-plugin"))
    {
        let name = Path::new(plugin.path).file_name().unwrap_or_default();
        files::symlink(
            Path::new("..").join(name),
            &dist.join("lib/llvm16").join(name),
        )?;
    }
    for (source, path) in SOURCES {
        files::copy(&root.join(source), &dist.join(path))?;
    }
    flang_runtime(&dist)?;
    Ok(dist)
}

/// Static, and hidden, so that a device image has it within and needs nothing of ours to load.
fn flang_runtime(dist: &Path) -> Result<()> {
    let source = toolchain::workspace_root().join("flang-runtime/cpu_device.c");
    let scratch = tempfile::tempdir()?;
    let run = |command: &mut Command| toolchain::run(command.current_dir(&scratch));
    let flags = ["-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-c"];
    run(Command::new("cc").args(flags).arg(source))?;
    run(Command::new("ar").args(["crsD", "library", "cpu_device.o"]))?;
    let library = scratch.path().join("library");
    files::copy(&library, &dist.join("lib/liboutboard_flang.a"))
}
