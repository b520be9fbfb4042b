//! Compiles the programs of `testing/bench`.

use crate::device::Device;
use anyhow::Result;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::llvm::Llvm;
use toolchain::{Compiler, Language, Recipe, Target, conda};

const CASES: &[&str] = &[
    "harness.c",
    "cases.c",
    "overheads.c",
    "updates.c",
    "geometry.c",
    "patterns.c",
    "scaling.c",
    "applications/conjugate_gradients.c",
    "applications/stencil.c",
    "applications/particles.c",
    "applications/jacobi.c",
];

/// Returns a folder with `DEVICE`, a file that names the device, and with `cases`, `one_region`
/// and `first_region` in one folder for each compiler: `clang`, and for NVIDIA also `gcc` and `floor`.
/// GCC's also has `openacc`.
pub fn build(device: &Device) -> Result<PathBuf> {
    let folder = toolchain::target_dir().join(format!("bench/{device}"));
    eprintln!("Compiling the benchmark for {device}");
    build_openmp(&device.recipe()?, device, &folder.join("clang"))?;
    if let Device::Nvidia(architecture) = device {
        build_floor(architecture, &folder.join("floor"))?;
        match Recipe::new(Compiler::Gcc, Language::C, Target::Sm90) {
            Ok(recipe) => {
                build_openmp(&recipe, device, &folder.join("gcc"))?;
                build_openacc(recipe, &folder.join("gcc"))?;
            }
            Err(toolchain::Error::Skip(reason)) => eprintln!("leaving out GCC: {reason}"),
            Err(error) => return Err(error.into()),
        }
    }
    fs::write(folder.join("DEVICE"), device.to_string())?;
    Ok(folder)
}

fn source(name: &str) -> PathBuf {
    toolchain::workspace_root().join("testing/bench").join(name)
}

fn build_openmp(recipe: &Recipe, device: &Device, folder: &Path) -> Result<()> {
    let mut arguments: Vec<OsString> = CASES.iter().map(|name| source(name).into()).collect();
    arguments.push("-D_GNU_SOURCE".into());
    if *device != Device::Cpu {
        arguments.push("-DGPU".into());
    }
    let headers = [source("harness.h"), source("cases.h")];
    recipe.build(&arguments, &headers, &folder.join("cases"))?;
    for name in ["one_region", "first_region"] {
        recipe.build(&[source(&format!("{name}.c"))], &[], &folder.join(name))?;
    }
    Ok(())
}

fn build_openacc(mut recipe: Recipe, folder: &Path) -> Result<()> {
    recipe.flags.retain(|flag| flag != "-fopenmp");
    recipe
        .flags
        .extend(["-fopenacc", "-D_GNU_SOURCE"].map(OsString::from));
    let (sources, header) = (["harness.c", "openacc.c"].map(source), source("harness.h"));
    Ok(recipe.build(&sources, &[header], &folder.join("openacc"))?)
}

fn build_floor(architecture: &str, folder: &Path) -> Result<()> {
    let (clang, cuda) = (Llvm::V19.bin()?.join("clang"), conda::cuda_12()?);
    let compile = || {
        let mut command = Command::new(&clang);
        command.current_dir(folder).arg("-O2");
        command
    };
    fs::create_dir_all(folder)?;
    toolchain::run(
        compile()
            .args(["--target=nvptx64-nvidia-cuda", "-o", "kernels.cubin"])
            .arg(format!("-march={architecture}"))
            .arg(format!("--cuda-path={}", cuda.display()))
            .arg(source("floor/kernels.c")),
    )?;
    toolchain::run(
        compile()
            .args(["-D_GNU_SOURCE", "--embed-dir=.", "-o", "cases", "-I"])
            .arg(cuda.join("include"))
            .args([source("floor/floor.c"), source("harness.c")]),
    )?;
    Ok(())
}
