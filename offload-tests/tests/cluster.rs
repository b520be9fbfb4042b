//! `examples/halo.c` under Open MPI.

use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::Arguments;
use toolchain::{Compiler, Language, Recipe, Result, Target, run, trial};

fn main() -> ExitCode {
    let trials = vec![
        trial("ranks_share_the_default_device", || {
            halo(Target::Cpu, &[], [0, 0, 0, 0])
        }),
        trial("each_rank_has_a_device", || {
            halo(Target::Cpu, &["--device-per-rank"], [0, 1, 2, 3])
        }),
        trial("four_ranks_share_two_simulated_gpus", || {
            let options = ["--device-per-rank", "--simulate=gfx942", "--topology=peers"];
            halo(Target::Gfx942, &options, [0, 1, 0, 1])
        }),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// Checks that four ranks, run with `options`, get the right answer on these devices.
fn halo(target: Target, options: &[&str], devices: [u8; 4]) -> Result<()> {
    toolchain::apt::install(&["openmpi-bin", "libopenmpi-dev"])?;
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("halo");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/halo.c");
    let flags = run(Command::new("mpicc.openmpi").arg("--showme:compile"))?
        + &run(Command::new("mpicc.openmpi").arg("--showme:link"))?;
    let mut arguments = vec![source.as_os_str(), "-lm".as_ref()];
    arguments.extend(flags.split_whitespace().map(std::ffi::OsStr::new));
    let recipe = Recipe::new(Compiler::LLVM_19, Language::C, target)?;
    run(&mut recipe.command(&arguments, &program))?;

    let output = run(Command::new("mpirun.openmpi")
        .args(["--allow-run-as-root", "--oversubscribe", "--timeout", "120"])
        .args(["--mca", "btl", "self,vader", "-n", "4"])
        .arg(toolchain::dist()?.join("bin/outboard"))
        .arg("run")
        .args(options)
        .arg(&program)
        // Each job has its own session folder: two that make the shared one at once can collide.
        .env("TMPDIR", folder.path()))?;
    let mut lines = Vec::from_iter(output.lines());
    lines.sort_unstable();
    let line = |(rank, device)| format!("rank {rank} of 4 ran on device {device}: 0 wrong cells");
    let expected = Vec::from_iter(devices.into_iter().enumerate().map(line));
    assert_eq!(lines, expected);
    Ok(())
}
