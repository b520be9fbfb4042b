//! Starts processes that find the simulator in place of ROCr.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use libtest_mimic::Trial;
use toolchain::llvm::Llvm;
use toolchain::{Result, dist, run};

pub const SCENARIO: &str = "AMDGPU_TEST_SCENARIO";
pub const IMAGE: &str = "AMDGPU_TEST_IMAGE";

pub struct Scenario {
    pub name: &'static str,
    /// It runs once with each of these; see [`configure`].
    pub settings: &'static [&'static str],
    pub body: fn(),
}

/// A scenario that is named after its function.
macro_rules! scenario {
    ($body:ident) => {
        $crate::process::scenario!($body, "")
    };
    ($body:ident, $($settings:expr),+) => {
        $crate::process::Scenario {
            name: concat!(module_path!(), "::", stringify!($body)),
            settings: &[$($settings),+],
            body: $body,
        }
    };
}
pub(crate) use scenario;

impl Scenario {
    pub fn trials(&'static self) -> impl Iterator<Item = Trial> {
        self.settings.iter().map(|settings| {
            let name = format!("{} {settings}", self.name.trim_start_matches("simulator::"));
            crate::trial(name.trim_end(), || self.run(settings).map(drop))
        })
    }

    /// Gives what the scenario printed.
    pub fn run(&self, settings: &str) -> Result<String> {
        static KERNELS: OnceLock<Result<PathBuf>> = OnceLock::new();
        let image = KERNELS
            .get_or_init(|| compile_kernels("gfx942", 5))
            .clone()?;
        let mut command = bounded(std::env::current_exe()?);
        command.env(SCENARIO, self.name).env(IMAGE, image);
        command.env("LD_LIBRARY_PATH", dist()?.join("lib/simulator"));
        run(configure(&mut command, settings))
    }
}

/// A command for which a hang is a failure.
pub fn bounded(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.arg("120").arg(program);
    command
}

/// Applies words such as `TOPOLOGY=apu`, which sets `OUTBOARD_SIM_TOPOLOGY`, or `HSA_XNACK=1`.
pub fn configure<'a>(command: &'a mut Command, settings: &str) -> &'a mut Command {
    for (name, value) in settings
        .split_whitespace()
        .filter_map(|word| word.split_once('='))
    {
        let prefix = if name.starts_with("HSA_") {
            ""
        } else {
            "OUTBOARD_SIM_"
        };
        command.env(format!("{prefix}{name}"), value);
    }
    command
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/simulator")
        .join(name)
}

pub fn output(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("amdgpu-{name}"))
}

pub fn compile_kernels(target: &str, version: u8) -> Result<PathBuf> {
    let image = output(&format!("{target}-v{version}"));
    run(Command::new(Llvm::V19.bin()?.join("clang"))
        .args([
            "-O2",
            "--target=amdgcn-amd-amdhsa",
            "-nogpulib",
            "-nostdlib",
        ])
        .arg(format!("-mcpu={target}"))
        .arg(format!("-mcode-object-version={version}"))
        .arg(format!("-DCODE_OBJECT_VERSION={version}"))
        .arg(source("kernels.c"))
        .arg("-o")
        .arg(&image))?;
    Ok(image)
}
