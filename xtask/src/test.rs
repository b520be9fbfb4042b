//! `cargo xtask test`.

use crate::cargo;
use crate::process::run_visibly;
use crate::runtimes::Runtimes;
use crate::upstream::{self, Device, Suite};
use anyhow::Result;
use toolchain::llvm::Llvm;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    // Before the build, which compiles the conformance kernels only if it finds clang.
    Llvm::V19.bin()?;
    let runtimes = Runtimes::of_checkout()?;
    let ours = run_visibly(
        cargo::command()
            .args(["test", "--workspace", "--no-fail-fast"])
            .args(&options.filter)
            .env("OUTBOARD_DIST", &runtimes.dist),
    );
    let filter = options.filter.as_deref();
    let llvms =
        Suite::of_checkout(Device::Cpu)?.compare(&runtimes, filter, &upstream::work_folder());
    ours.and(llvms)
}
