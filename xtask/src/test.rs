//! `cargo xtask test`.

use crate::process::run_visibly;
use crate::{cargo, dist};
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
    let dist = dist::build()?;
    run_visibly(
        cargo::command()
            .args(["test", "--workspace", "--no-fail-fast"])
            .args(&options.filter)
            .env("OUTBOARD_DIST", &dist),
    )
}
