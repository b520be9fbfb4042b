//! `cargo xtask dist`: the relocatable tree that users install and tests run.

use crate::{cargo, files};
use anyhow::Result;
use std::path::PathBuf;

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
        package: "hsa-sim",
        path: "lib/simulator/libhsa-runtime64.so.1",
        symlinks: &["libhsa-runtime64.so", "liboutboard_simulator.so"],
    },
];

/// Files that ship as they are: where each is in the workspace, and where it goes.
const SOURCES: &[(&str, &str)] = &[
    (
        "plugin-api/include/outboard_plugin.h",
        "include/outboard_plugin.h",
    ),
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
    for (source, path) in SOURCES {
        files::copy(&root.join(source), &dist.join(path))?;
    }
    Ok(dist)
}
