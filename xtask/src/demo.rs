//! `cargo xtask demo`.

use crate::device::Device;
use crate::dist;
use crate::process::run_visibly;
use anyhow::Result;
use std::process::Command;

pub fn run() -> Result<()> {
    let device = Device::best()?;
    let outboard = dist::build()?.join("bin/outboard");
    let source = toolchain::workspace_root().join("examples/heat.c");
    let program = toolchain::target_dir().join("demo/heat");

    println!("\nCompiling examples/heat.c for {device}, with plain clang 19 and LLVM's runtime.");
    device.recipe()?.build(&[source], &[], &program)?;
    println!("\n$ outboard info");
    run_visibly(Command::new(&outboard).arg("info"))?;
    println!("\n$ outboard run {}", program.display());
    run_visibly(Command::new(&outboard).arg("run").arg(program))
}
