//! What happens to a GPU before the program's first construct.

use toolchain::Target;

use crate::Program;

const START: &str = "cuDevicePrimaryCtxRetain";
const LOAD: &str = "cuModuleLoadDataEx";
const LAUNCH: &str = "cuLaunchKernel";

/// The driver's calls before the end of the program's own set-up, and after it.
fn run(program: &Program, mode: &str, variables: &[(&str, &str)]) -> (String, String) {
    let (output, log) = program.run(&[mode], variables);
    let is_clean = output.status.success() && output.stderr.is_empty();
    assert!(is_clean, "{mode} {variables:?}: {output:?}");
    let (before, after) = log.split_once("mark\n").unwrap();
    (before.into(), after.into())
}

#[test]
fn the_only_gpu_is_ready_for_the_first_region() {
    let program = Program::build("early", Target::Sm90);
    for mode in ["", "flags", "large"] {
        let (before, after) = run(&program, mode, &[]);
        for call in [START, LOAD, "cuStreamCreate", "cuMemHostRegister"] {
            assert!(before.contains(call) && !after.contains(call), "{call}");
        }
        assert!(before.contains("cuMemFreeAsync"), "{before}");
        // The device's constructor, and the region.
        assert_eq!(after.matches(LAUNCH).count(), 2, "{after}");
    }
}

#[test]
fn a_program_that_never_offloads_runs_no_device_code_and_hears_of_no_failure() {
    let program = Program::build("early", Target::Sm90);
    let (before, after) = run(&program, "idle", &[]);
    assert!(!(before.clone() + &after).contains(LAUNCH));
    for call in [START, LOAD] {
        let nth = before.lines().position(|line| line.starts_with(call));
        let nth = (nth.unwrap() + 1).to_string();
        let failing = [("CUDA_STAND_IN_FAIL", &*nth)];
        run(&program, "idle", &failing);
        assert!(run(&program, "", &failing).1.contains(call));
    }
}

#[test]
fn an_early_exit_runs_no_handler_until_the_thread_has_left_the_driver() {
    let program = Program::build("early", Target::Sm90);
    let (output, log) = program.run(&["exit"], &[]);
    assert!(output.status.code() == Some(7) && output.stderr.is_empty());
    assert!(log.ends_with("mark\n"), "{log}");
}

#[test]
fn after_a_reset_in_main_the_device_starts_again() {
    let (before, after) = run(&Program::build("early", Target::Sm90), "reset", &[]);
    assert!(before.contains(LOAD) && after.contains(START) && after.contains(LOAD));
}

#[test]
fn no_thread_runs_beside_a_program_that_may_change_the_environment_or_open_a_library() {
    for name in ["early_setenv", "early_dlopen"] {
        let (before, after) = run(&Program::build(name, Target::Sm90), "", &[]);
        assert!(!before.contains(START) && after.contains(START), "{name}");
    }
}

#[test]
fn it_needs_certainty_and_no_other_user_of_the_driver() {
    let program = Program::build("early", Target::Sm90);
    let four = ("CUDA_STAND_IN_DEVICES", "4");
    let per_rank = ("OUTBOARD_DEVICE_PER_RANK", "1");
    let driver = program.folder.path().join("libcuda.so.1");
    for variables in [
        &[four][..],
        &[four, per_rank],
        &[four, ("OMP_DEFAULT_DEVICE", "2")],
        &[("OMP_DEFAULT_DEVICE", "1")],
        &[("OUTBOARD_EARLY_START", "0")],
        &[("LD_PRELOAD", driver.to_str().unwrap())],
    ] {
        let (before, _) = run(&program, "idle", variables);
        assert!(!before.contains(START), "{variables:?}");
    }
    let client = Program::build("early_client", Target::Sm90);
    assert!(!run(&client, "idle", &[]).0.contains(START));
    let (before, after) = run(&program, "", &[four, per_rank, ("SLURM_LOCALID", "2")]);
    // The stand-in's contexts count from 1.
    assert!(before.contains("cuCtxSetCurrent 3") && !after.contains(START));
}
