//! The real device that the demo and the benchmark are compiled for.

use anyhow::Result;
use std::fmt;
use std::process::Command;
use toolchain::llvm::Llvm;
use toolchain::{Compiler, Language, Recipe, Target};

/// A GPU is named by its architecture, such as `sm_90` or `gfx942`.
#[derive(Clone, PartialEq)]
pub enum Device {
    Cpu,
    Nvidia(String),
    Amd(String),
}

impl Device {
    /// The first GPU of this machine that we can compile for, or else the CPU.
    pub fn best() -> Result<Self> {
        let bin = Llvm::V19.bin()?;
        let first = |tool| {
            let listing = toolchain::run(&mut Command::new(bin.join(tool))).ok()?;
            listing.lines().next().map(str::to_owned)
        };
        let gpus = [
            first("nvptx-arch").map(Self::Nvidia),
            first("amdgpu-arch").map(Self::Amd),
        ];
        for gpu in gpus.into_iter().flatten() {
            match gpu.recipe() {
                Ok(_) => return Ok(gpu),
                Err(reason) => eprintln!("leaving out the {gpu} GPU: {reason}"),
            }
        }
        Ok(Self::Cpu)
    }

    /// How clang 19 compiles C for this device.
    pub fn recipe(&self) -> toolchain::Result<Recipe> {
        let recipe = |target| Recipe::new(Compiler::LLVM_19, Language::C, target);
        Ok(match self {
            Self::Cpu => recipe(Target::Cpu)?,
            Self::Nvidia(architecture) => recipe(Target::Sm90)?.for_gpu(architecture),
            Self::Amd(architecture) => recipe(Target::Gfx942)?.for_gpu(architecture),
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Nvidia(name) | Self::Amd(name) => formatter.write_str(name),
        }
    }
}
