//! GCC 12's programs on the CUDA stand-in, which shows the calls but runs no kernel, and on a GPU if
//! there is one.

mod rig;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rig::{Ran, Rig, line_of, run};
use toolchain::Result;
use toolchain::gcc::Gcc;

fn main() {
    rig::main(&[
        ("data_comes_back", data_comes_back),
        ("launches_have_the_clauses_shapes", shapes),
        ("nowait_is_honoured_on_request", nowait),
        ("overlapping_work_leaves_the_default_stream", after_overlap),
        ("a_repeated_region_allocates_nothing", steady_state),
        ("copies_keep_their_order_with_other_streams", streams),
        ("openaccs_queues_are_blocking_streams", blocking_streams),
        ("no_block_is_reused_before_all_streams_have_finished", reuse),
        ("cuda_libraries_follow_the_chosen_device", two_devices),
        ("a_program_may_end_with_a_device_reset", reset),
        ("nvidias_tools_link_the_objects_with_the_pool", pool_links),
        ("mistakes_are_rejected", mistakes),
        ("a_failed_launch_or_kernel_names_its_line", failed_launch),
        ("no_failed_driver_call_hangs_or_crashes", failed_calls),
        ("gccs_plugin_takes_what_we_cannot_run", hand_over),
        (
            "a_libgomp_that_we_cannot_serve_is_explained",
            other_libgomps,
        ),
        ("a_launcher_leaves_the_routines_to_libgomp", launcher),
        ("an_rpath_does_not_hide_our_plugin", rpath),
        ("profile_has_a_row_for_each_directive", profile),
        ("inspect_and_check_know_the_program", inspect_and_check),
        ("flags_refuses_what_gcc_cannot_build", flags),
        ("results_and_orders_are_right_on_a_gpu", on_a_gpu),
    ])
}

fn build(file: &str, options: &[&str]) -> Result<PathBuf> {
    rig::build(Gcc::V12, "sm_90", file, options)
}

const OPENMP: &str = "calls.c";
const OPENACC: &str = "queues.c";

/// A program, and one of its cases.
type Case = (&'static str, &'static str);

fn calls_c() -> Result<PathBuf> {
    build(OPENMP, &[])
}

fn command(rig: &Rig, (file, case): Case) -> Result<Command> {
    if !rig.path().join("libcuda.so.1").exists() {
        cuda_stand_in::install(rig.path())?;
    }
    rig.outboard(&["run"], &build(file, &[])?, &[case])
}

/// The driver's calls since this was last asked.
fn take_calls(rig: &Rig) -> Result<String> {
    let calls = fs::read_to_string(rig.path().join("calls"))?;
    fs::remove_file(rig.path().join("calls"))?;
    Ok(calls)
}

/// The calls of a case between each two of its marks, without those that only choose the context.
fn marked_calls(rig: &Rig, case: Case) -> Result<Vec<Vec<String>>> {
    run(&mut command(rig, case)?)?.clean();
    let names = |part: &str| {
        let names = part.lines().filter_map(|line| line.split(' ').next());
        names
            .filter(|name| !name.starts_with("cuCtxGet"))
            .map(String::from)
            .collect()
    };
    Ok(take_calls(rig)?
        .split("cuInit\n")
        .skip(2)
        .map(names)
        .collect())
}

fn data_comes_back(rig: &Rig) -> Result<()> {
    assert_eq!(run(&mut command(rig, (OPENMP, "all"))?)?.clean(), "");
    assert_eq!(run(&mut command(rig, (OPENACC, "all"))?)?.clean(), "");
    assert!(take_calls(rig)?.contains("cuMemcpyDtoHAsync"));
    let counted = run(command(rig, (OPENMP, "count_devices"))?.env("CUDA_STAND_IN_DEVICES", "2"))?;
    assert_eq!(counted.clean(), "2\n");
    Ok(())
}

fn shapes(rig: &Rig) -> Result<()> {
    for file in [OPENMP, OPENACC] {
        run(&mut command(rig, (file, "shapes"))?)?.clean();
    }
    let calls = take_calls(rig)?;
    let launches = calls
        .lines()
        .filter_map(|call| Some(call.strip_prefix("cuLaunchKernel ")?.split_once(' ')?.1));
    let expected = [
        "1056x1x1 32x8x1",
        "3x1x1 32x2x1",
        "1x1x1 32x8x1",
        "5x1x1 64x4x1",
        "8448x1x1 32x1x1",
        // A reduction gets no more gangs than are resident.
        "4224x1x1 32x1x1",
    ];
    assert_eq!(Vec::from_iter(launches), expected);
    Ok(())
}

fn nowait(rig: &Rig) -> Result<()> {
    let case = (OPENMP, "in_the_background");
    assert_eq!(run(&mut command(rig, case)?)?.clean(), "00");
    assert_eq!(
        run(command(rig, case)?.env("OUTBOARD_OVERLAP", "1"))?.clean(),
        "10"
    );
    Ok(())
}

fn after_overlap(rig: &Rig) -> Result<()> {
    run(command(rig, (OPENMP, "after_overlap"))?.env("OUTBOARD_OVERLAP", "1"))?.clean();
    let calls = take_calls(rig)?;
    let part = calls.split("cuInit\n").nth(2).unwrap();
    let (before, _) = part.split_once("cuMemcpyDtoHAsync 400\n").expect(part);
    assert!(before.contains("cuStreamWaitEvent"), "{part}");
    Ok(())
}

fn steady_state(rig: &Rig) -> Result<()> {
    let calls = &marked_calls(rig, (OPENMP, "steady"))?[0];
    let count = |name: &str| calls.iter().filter(|call| call.starts_with(name)).count();
    assert_eq!(
        [
            "cuLaunchKernel",
            "cuMemAlloc",
            "cuMemFree",
            "cuCtxSynchronize"
        ]
        .map(count),
        // 32 small blocks share one wait for the device.
        [100, 0, 0, 3]
    );
    Ok(())
}

fn streams(rig: &Rig) -> Result<()> {
    let parts = marked_calls(rig, (OPENACC, "streams"))?;
    let order = [
        "cuEventCreate",
        "cuEventRecord",
        "cuStreamWaitEvent",
        "cuEventDestroy",
    ];
    // An upload is complete when it returns, so no stream can overtake it.
    assert_eq!(
        parts[0][parts[0].len() - 2..],
        ["cuMemcpyHtoDAsync", "cuStreamSynchronize"]
    );
    assert!(!parts[0].contains(&order[2].into()), "{parts:?}");
    // The program's own stream waits for a queued one.
    assert_eq!(
        parts[1][parts[1].len() - 5..],
        [&["cuMemcpyHtoDAsync"][..], &order].concat()
    );
    // A block is not free while a queue may use it.
    assert_eq!(parts[5], ["cuStreamSynchronize"]);
    // A wait for an idle queue asks only about the stream that it has adopted.
    assert_eq!(parts[6], ["cuStreamQuery"]);

    // Copies without `async` are on the default stream, and so come after its work.
    run(&mut command(rig, (OPENACC, "streams"))?)?.clean();
    let calls = take_calls(rig)?;
    let parts = calls.split("cuInit\n").skip(2);
    let on_default = parts.map(|part| part.contains("Async 400 on the default stream"));
    let expected = [true, false, false, true, false, false, false, false];
    assert_eq!(Vec::from_iter(on_default), expected);
    Ok(())
}

fn blocking_streams(rig: &Rig) -> Result<()> {
    let case = (OPENACC, "beside_the_default_stream");
    run(&mut command(rig, case)?)?.clean();
    let calls = take_calls(rig)?;
    let parts = calls.split("cuInit\n");
    let blocking = parts.map(|it| it.matches("cuStreamCreate 0\n").count());
    assert_eq!(Vec::from_iter(blocking), [0, 0, 1, 0, 0, 0]);

    let parts = marked_calls(rig, case)?;
    // An event on the default stream would make the queue wait for all the other queues too.
    assert_eq!(parts[1], ["cuPointerGetAttributes", "cuMemcpyHtoDAsync"]);
    // A large copy runs on another stream, once a small one on its own has passed the default
    // stream's work. An event would not wait for that.
    let is_copy_or_wait =
        |call: &&str| call.starts_with("cuMemcpy") || call.contains("Synchronize");
    let large = calls.split("cuInit\n").nth(4).unwrap().lines();
    let first = Vec::from_iter(large.filter(is_copy_or_wait).take(2));
    assert_eq!(first, ["cuMemcpyHtoDAsync 1", "cuStreamSynchronize"]);
    Ok(())
}

fn reuse(rig: &Rig) -> Result<()> {
    let waits = |calls: &Vec<String>| calls.contains(&"cuCtxSynchronize".into());
    assert!(waits(
        &marked_calls(rig, (OPENACC, "reuses_a_small_block"))?[0]
    ));
    // A test of one queue must not wait for the others, so the next allocation does.
    let parts = marked_calls(rig, (OPENACC, "frees_on_a_queue"))?;
    assert_eq!([&parts[0], &parts[1]].map(waits), [false, true]);
    Ok(())
}

fn two_devices(rig: &Rig) -> Result<()> {
    for file in [OPENMP, OPENACC] {
        run(command(rig, (file, "two_devices"))?.env("CUDA_STAND_IN_DEVICES", "2"))?.clean();
    }
    // Choosing a device does not wait for its queues, so one thread can keep several busy.
    let calls = take_calls(rig)?;
    let choosing = calls.rsplit("cuInit\n").nth(1);
    assert_eq!(choosing, Some("cuCtxGetDevice\ncuCtxSetCurrent 1\n"));
    Ok(())
}

fn reset(rig: &Rig) -> Result<()> {
    for case in ["resets_at_the_end", "shuts_down_after_a_reset"] {
        run(&mut command(rig, (OPENACC, case))?)?.clean();
    }
    Ok(())
}

fn pool_links(rig: &Rig) -> Result<()> {
    let objects = rig.path().join("objects");
    fs::create_dir(&objects)?;
    run(command(rig, (OPENMP, "one_region"))?.env("CUDA_STAND_IN_OBJECTS", &objects))?.clean();
    let tools = toolchain::conda::cuda_12()?.join("bin");
    let (mut link, mut redirected) = (Command::new(tools.join("nvlink")), 0);
    for entry in fs::read_dir(objects)? {
        let (text, mut compile) = (entry?.path(), Command::new(tools.join("ptxas")));
        let object = text.with_extension("cubin");
        redirected += usize::from(fs::read_to_string(&text)?.contains("outboard_"));
        toolchain::run(
            compile
                .args(["-c", "-O0", "-arch=sm_90", "-o"])
                .args([&object, &text]),
        )?;
        link.arg(object);
    }
    // The C library's `malloc` and `free`, and the pool itself.
    assert_eq!(redirected, 3);
    toolchain::run(
        link.args(["-arch=sm_90", "-o"])
            .arg(rig.path().join("linked")),
    )
    .map(drop)
}

fn mistakes(rig: &Rig) -> Result<()> {
    for (case, words) in [
        ("copy_too_much", "libgomp: invalid size"),
        ("free_twice", "libgomp: invalid device address"),
    ] {
        assert_eq!(
            run(&mut command(rig, (OPENACC, case))?)?
                .says(words)
                .status
                .code(),
            Some(1)
        );
    }
    let ran = run(command(rig, (OPENMP, "all"))?.env("GOMP_NVPTX_JIT", "fast"))?;
    assert!(
        !ran.says("GOMP_NVPTX_JIT is \"fast\", which is not -O0 to -O4")
            .status
            .success()
    );
    Ok(())
}

/// Runs a case in which one call of the driver fails, counted from 0.
fn with_failure(rig: &Rig, case: Case, call: usize) -> Result<Ran> {
    run(command(rig, case)?.env("CUDA_STAND_IN_FAIL", (call + 1).to_string()))
}

fn failed_launch(rig: &Rig) -> Result<()> {
    run(&mut command(rig, (OPENMP, "one_region"))?)?.clean();
    let launch = take_calls(rig)?
        .lines()
        .position(|call| call.starts_with("cuLaunchKernel"));
    let refused = with_failure(rig, (OPENMP, "one_region"), launch.unwrap())?;
    let faulted = run(command(rig, (OPENMP, "one_region"))?.env("CUDA_STAND_IN_FAULT", "1"))?;
    for ran in [refused, faulted] {
        ran.says("outboard: a target region failed: ");
        ran.names_region("is the region in plain_region (calls.c:", OPENMP, "PLAIN");
        assert_eq!(ran.status.code(), Some(1));
    }
    Ok(())
}

/// libgomp's exit handler comes back to the plugin, whose locks must be free by then.
fn failed_calls(rig: &Rig) -> Result<()> {
    run(&mut command(rig, (OPENACC, "queues"))?)?.clean();
    let calls = take_calls(rig)?;
    let is_chosen = |call: &str| {
        ["cuMemcpy", "cuLinkComplete", "cuMemAlloc "]
            .iter()
            .any(|name| call.starts_with(name))
    };
    let chosen = Vec::from_iter(
        calls
            .lines()
            .enumerate()
            .filter(|(_, call)| is_chosen(call)),
    );
    assert!(chosen.len() > 5);
    for (index, call) in chosen {
        let ran = with_failure(rig, (OPENACC, "queues"), index)?;
        assert!(
            ran.says("CUDA_ERROR_UNKNOWN").status.code().is_some(),
            "{call}: {ran:?}"
        );
    }
    Ok(())
}

fn hand_over(rig: &Rig) -> Result<()> {
    let (plain, profiling) = (build("needs.c", &[])?, build("needs.c", &["-DPROFILING"])?);
    let devices_of = |program: &Path, driver_has: &str| {
        run(rig
            .outboard(&["run"], program, &[])?
            .env("CUDA_STAND_IN_DEVICES", driver_has))
    };
    cuda_stand_in::install(rig.path())?;
    rig.add_other_plugin(&["-DVERSION=1"])?;
    assert_eq!(devices_of(&plain, "1")?.clean(), "1\n");
    for (ran, cause) in [
        (
            devices_of(&profiling, "1")?,
            "Outboard lacks OpenACC's profiling interface",
        ),
        (
            devices_of(&build("needs.c", &["-DOWN_CONTEXT"])?, "1")?,
            "Outboard lacks support for a program's own CUDA context",
        ),
        (devices_of(&plain, "0")?, "no NVIDIA GPU is usable"),
    ] {
        ran.says(&format!(
            "outboard: GCC's own nvptx plugin runs this program, since {cause}"
        ));
        assert_eq!((&*ran.out, ran.err.lines().count()), ("3\n", 1));
    }
    rig.add_other_plugin(&["-DVERSION=1", "-DLATER"])?;
    assert_eq!(
        devices_of(&plain, "1")?
            .says("under libgomp 12 to 16 only")
            .out,
        "3\n"
    );
    Ok(())
}

fn other_libgomps(rig: &Rig) -> Result<()> {
    let (program, libgomp) = (build("needs.c", &[])?, rig.path().join("libgomp.so.1"));
    cuda_stand_in::install(rig.path())?;
    // conda-forge's opens no plugin.
    fs::copy(
        toolchain::conda::cuda_12()?.join("lib/libgomp.so.1"),
        &libgomp,
    )?;
    let ran = run(&mut rig.outboard(&["run"], &program, &[])?)?;
    assert_eq!(
        ran.says(&format!("{libgomp:?} was built without offloading"))
            .out,
        "0\n"
    );

    let own = toolchain::run(Command::new("gcc-12").arg("-print-file-name=libgomp.so.1"))?;
    fs::copy(own.trim(), &libgomp)?;
    rig.add_other_plugin(&["-DVERSION=1", "-DLATER"])?;
    let ran = run(&mut rig.outboard(&["run"], &program, &[])?)?;
    assert_eq!(ran.says("is later than GCC 16's").out, "3\n");
    Ok(())
}

/// For a launcher, LLVM's runtime is preloaded too, and it has routines of the same names.
fn launcher(rig: &Rig) -> Result<()> {
    cuda_stand_in::install(rig.path())?;
    for (case, expected) in [("count_devices", "1\n"), ("rectangles", "")] {
        assert_eq!(
            run(&mut rig.outboard(&["run", "env"], &calls_c()?, &[case])?)?.clean(),
            expected
        );
    }
    Ok(())
}

fn rpath(rig: &Rig) -> Result<()> {
    cuda_stand_in::install(rig.path())?;
    rig.add_other_plugin(&["-DVERSION=1"])?;
    let program = rig.path().join("program");
    for regions in ["-DNO_REGION", "-UNO_REGION"] {
        let built = build(
            "needs.c",
            &["-Wl,--disable-new-dtags,-rpath,$ORIGIN", regions],
        )?;
        // Another test's fork could keep the file open for writing, were it copied by this process.
        toolchain::run(Command::new("cp").args([&built, &program]))?;
        assert_eq!(run(&mut Command::new(&program))?.clean(), "3\n");
        assert_eq!(
            run(&mut rig.outboard(&["run"], &program, &[])?)?.clean(),
            "1\n"
        );
    }
    Ok(())
}

fn profile(rig: &Rig) -> Result<()> {
    cuda_stand_in::install(rig.path())?;
    let ran =
        run(&mut rig.outboard(&["profile", "--json", "-"], &build("steps.f90", &[])?, &[])?)?;
    assert!(ran.says("waste: not sought").status.success(), "{ran:?}");
    let report: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
    let rows = report["processes"][0]["directives"].as_array().unwrap();
    let row = |construct: &str, mark| {
        let mut rows = rows.iter().filter(|row| row["construct"] == construct);
        let row = rows.find(|row| row["line"] == line_of("steps.f90", mark));
        row.map(|row| [&row["calls"], &row["bytes"]].map(|number| number.as_u64().unwrap()))
    };
    // Each step sends its number.
    assert_eq!(row("acc region", "STEP"), Some([3, 3 * 4]), "{rows:#?}");
    assert!(
        matches!(row("acc data", "DATA"), Some([1, bytes]) if bytes >= 4800),
        "{rows:#?}"
    );

    // The wrappers pass on each kind of list of arguments.
    for (file, row) in [
        (OPENMP, "target exit data at calls.c"),
        (OPENACC, "acc exit data at queues.c"),
    ] {
        let ran = run(&mut rig.outboard(&["profile"], &build(file, &[])?, &["all"])?)?;
        assert!(ran.says(row).status.success(), "{ran:?}");
    }
    Ok(())
}

fn inspect_and_check(rig: &Rig) -> Result<()> {
    cuda_stand_in::install(rig.path())?;
    let ran = run(&mut rig.outboard(&["inspect"], &calls_c()?, &[])?)?;
    ran.names_region("kernel in plain_region at line ", OPENMP, "PLAIN");
    let listed = ran.clean();
    for words in [
        "image 0: sm_80 (PTX)",
        "runs on cuda device 0",
        "global table",
    ] {
        assert!(listed.contains(words), "{words}: {listed}");
    }
    assert!(!listed.contains("image 1"), "{listed}");
    let ran = run(&mut rig.outboard(&["check"], &calls_c()?, &["all"])?)?;
    assert_eq!(
        ran.says("is checked only on the simulator").status.code(),
        Some(125)
    );
    Ok(())
}

fn flags(rig: &Rig) -> Result<()> {
    let compiler = Gcc::V12.program(toolchain::Language::Cxx)?;
    let ask = |arguments: &[&str]| run(&mut rig.outboard(&["flags"], &compiler, arguments)?);
    let expected = "-fopenacc -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_70\n";
    assert_eq!(
        ask(&["sm_90a,sm_75", "--openacc", "--compile"])?.clean(),
        expected
    );
    for (target, cause) in [
        ("cpu", "no code for the CPU device"),
        ("gfx942", "only from GCC 16"),
        ("sm_35", "sm_53"),
    ] {
        assert!(!ask(&[target])?.says(cause).status.success());
    }
    Ok(())
}

fn on_a_gpu(rig: &Rig) -> Result<()> {
    if !Path::new("/dev/nvidiactl").exists() {
        return Err(toolchain::Error::Skip("there is no NVIDIA GPU".into()));
    }
    let case = |file, case| -> Result<Command> {
        let program = rig::build(Gcc::V12, "sm_53", file, &[])?;
        let mut command = rig.outboard(&["run"], &program, &[case])?;
        let own_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        command.env("LD_LIBRARY_PATH", own_path);
        Ok(command)
    };
    for policy in ["active", "passive"] {
        run(case("beside_cuda.c", "all")?.env("OMP_WAIT_POLICY", policy))?.clean();
    }
    for overlap in ["0", "1"] {
        run(case("results.c", "all")?.env("OUTBOARD_OVERLAP", overlap))?.clean();
    }
    let printed = run(&mut case("results.c", "prints")?)?.clean();
    assert_eq!(printed, format!("before\n{}after\n", "line\n".repeat(1100)));
    Ok(())
}
