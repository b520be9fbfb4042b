//! Where the runtimes that we compare are: in this checkout, or in an unpacked pack.

use anyhow::{Result, ensure};
use std::path::PathBuf;
use toolchain::llvm::Llvm;

pub struct Runtimes {
    /// Outboard's dist tree.
    pub dist: PathBuf,
    /// The folder with LLVM 19's libomptarget and libomp.
    pub stock: PathBuf,
}

impl Runtimes {
    /// Builds the dist tree, unless `OUTBOARD_DIST` names one.
    pub fn of_checkout() -> Result<Self> {
        // clang comes first: the build compiles the conformance kernels only if it finds one.
        let stock = Llvm::V19.stock_runtime()?;
        let dist = match std::env::var_os("OUTBOARD_DIST") {
            Some(dist) => std::path::absolute(dist)?,
            None => crate::dist::build()?,
        };
        // Else the loader would go on to find stock, and we would report it as ours.
        let runtime = dist.join("lib/libomptarget.so.19.1");
        ensure!(runtime.exists(), "{} is missing", runtime.display());
        Ok(Self { dist, stock })
    }

    pub fn outboard(&self) -> PathBuf {
        self.dist.join("bin/outboard")
    }
}
