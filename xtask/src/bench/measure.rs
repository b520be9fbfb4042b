//! Runs the benchmark's programs, the runtimes taking turns. `testing/bench/harness.h` has the protocol.

use super::Options;
use super::results::{Failure, Results, Runtime, Unit, median};
use crate::process::library_path;
use crate::runtimes::Runtimes;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// A peer that needs longer than this for a case is measured in the first round only.
const SLOW_CASE: Duration = Duration::from_secs(2);
/// The one-region program is started again and again for this long.
const PROCESS_SAMPLING: Duration = Duration::from_millis(300);
const PROCESS_TIME: &str = "process/one_region";
const PROCESS_MEMORY: &str = "process/one_region_memory";
const FIRST_REGION: &str = "process/first_region";
const SIGALRM: i32 = 14;

struct Contender<'a> {
    runtime: Runtime,
    options: &'a Options,
    runtimes: &'a Runtimes,
    programs: PathBuf,
    /// The cases that it is not given again.
    retired: Vec<String>,
    /// What those cost, which later rounds will not.
    time_saved: Duration,
}

pub fn all(options: &Options, runtimes: &Runtimes, programs: &Path) -> Result<Results> {
    let mut contenders = Vec::new();
    for &runtime in Runtime::value_variants() {
        let programs = programs.join(match runtime {
            Runtime::Gcc | Runtime::Adapter => "gcc",
            Runtime::Floor => "floor",
            _ => "clang",
        });
        let is_named = options.runtimes.contains(&runtime);
        let title = runtime.title();
        ensure!(programs.exists() || !is_named, "{title} cannot run here");
        let is_implied = match runtime {
            Runtime::Overlap | Runtime::Profiled | Runtime::Adapter => false,
            Runtime::Baseline => options.baseline.is_some(),
            _ => options.runtimes.is_empty() && programs.exists(),
        };
        if is_named || is_implied {
            contenders.push(Contender {
                runtime,
                options,
                runtimes,
                programs,
                retired: Vec::new(),
                time_saved: Duration::ZERO,
            });
        }
    }
    let mut results = Results {
        setting: setting(programs, options.one_core)?,
        limit_seconds: options.limit,
        ..Results::default()
    };
    let start = Instant::now();
    while results.rounds < options.rounds {
        results.rounds += 1;
        let mut next_round = Duration::ZERO;
        for contender in &mut contenders {
            let turn = Instant::now();
            contender.run_cases("cases", &mut results)?;
            if contender.programs.join("openacc").exists() {
                contender.run_cases("openacc", &mut results)?;
            }
            contender.run_one_region(&mut results)?;
            contender.run_first_region(&mut results)?;
            let (title, took) = (contender.runtime.title(), turn.elapsed());
            eprintln!("round {}: {title} took {took:.1?}", results.rounds);
            next_round += took.saturating_sub(std::mem::take(&mut contender.time_saved));
        }
        if (start.elapsed() + next_round).as_secs() >= options.budget {
            break;
        }
        // No runtime always goes first, or always follows the same one.
        contenders.reverse();
    }
    Ok(results)
}

impl Contender<'_> {
    fn command(&self, program: &str) -> Result<Command> {
        let mut words: Vec<PathBuf> = Vec::new();
        if self.options.one_core {
            let allowed = proc_field("/proc/self/status", "Cpus_allowed_list");
            let last = allowed
                .as_deref()
                .and_then(|list| list.rsplit([',', '-']).next());
            words.extend(["taskset", "-c", last.unwrap_or("0")].map(PathBuf::from));
        }
        let mut under = |outboard: PathBuf, arguments: &[&str]| {
            words.push(outboard);
            words.extend(arguments.iter().chain(&["--"]).map(PathBuf::from));
        };
        match self.runtime {
            Runtime::Outboard | Runtime::Adapter => under(self.runtimes.outboard(), &["run"]),
            Runtime::Overlap => under(self.runtimes.outboard(), &["run", "--overlap"]),
            Runtime::Profiled => under(self.runtimes.outboard(), &["profile"]),
            Runtime::Baseline => {
                let dist = self.options.baseline.as_ref();
                let dist = dist.context("name the baseline's dist tree with --baseline")?;
                under(dist.join("bin/outboard"), &["run"]);
            }
            Runtime::Stock | Runtime::Gcc | Runtime::Floor => {}
        }
        words.push(self.programs.join(program));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        if self.runtime == Runtime::Stock {
            command.env("LD_LIBRARY_PATH", library_path(&[&self.runtimes.stock])?);
        }
        Ok(command)
    }

    /// Runs a program's chosen cases once. After one that ends it, the rest get a new process.
    fn run_cases(&mut self, program: &str, results: &mut Results) -> Result<()> {
        let mut done = self.retired.clone();
        loop {
            let stderr = tempfile::NamedTempFile::new()?;
            let mut child = self
                .command(program)?
                .arg(format!("-l{}", self.options.limit))
                .args(done.iter().map(|case| format!("-x{case}")))
                .arg("--")
                .args(&self.options.cases)
                .stdout(Stdio::piped())
                .stderr(stderr.reopen()?)
                .spawn()
                .with_context(|| format!("cannot start {}", self.runtime.title()))?;
            let mut unfinished = None;
            let mut stdout = BufReader::new(child.stdout.take().context("stdout is piped")?);
            // A case's name arrives as it starts, and the end of its line as it ends.
            while !stdout.fill_buf()?.is_empty() {
                let (start, mut line) = (Instant::now(), String::new());
                stdout.read_line(&mut line)?;
                let Some((case, value)) = line.trim_end_matches(" us\n").split_once(' ') else {
                    unfinished = Some((line, start.elapsed()));
                    break;
                };
                let value = value
                    .parse()
                    .with_context(|| format!("stray output: {line}"))?;
                let samples = results.samples(case, Unit::Microseconds, self.runtime);
                samples.values.push(value);
                done.push(case.into());
                if !self.runtime.is_ours() && start.elapsed() > SLOW_CASE {
                    self.retire(case, start.elapsed());
                }
            }
            let status = child.wait()?;
            if status.success() {
                return Ok(());
            }
            let failure = Self::failure(status, &fs::read(stderr)?);
            let Some((case, took)) = unfinished else {
                let reason = format!("{}: {}", failure.kind, failure.stderr);
                results.failures.insert(self.runtime, reason);
                return Ok(());
            };
            results
                .samples(&case, Unit::Microseconds, self.runtime)
                .failure = Some(failure);
            self.retire(&case, took);
            done.push(case);
        }
    }

    fn retire(&mut self, case: &str, took: Duration) {
        self.retired.push(case.into());
        self.time_saved += took;
    }

    /// Whether this runtime is to run a case of the group `process`.
    fn runs_process(&self, path: &str) -> bool {
        let cases = &self.options.cases;
        let is_chosen = |word: &String| word == path || path.split('/').any(|part| part == word);
        (cases.is_empty() || cases.iter().any(is_chosen)) && self.runtime != Runtime::Floor
    }

    /// Runs the program of such a case, and returns its microseconds and the number that it prints.
    fn run_process(&self, path: &str, results: &mut Results) -> Result<Option<(f64, Option<f64>)>> {
        let mut command = self.command(path.trim_start_matches("process/"))?;
        let start = Instant::now();
        let output = command.output()?;
        let microseconds = start.elapsed().as_secs_f64() * 1e6;
        if !output.status.success() {
            let samples = results.samples(path, Unit::Microseconds, self.runtime);
            samples.failure = Some(Self::failure(output.status, &output.stderr));
            return Ok(None);
        }
        let printed = String::from_utf8_lossy(&output.stdout).trim().parse().ok();
        Ok(Some((microseconds, printed)))
    }

    fn run_first_region(&self, results: &mut Results) -> Result<()> {
        if self.runs_process(FIRST_REGION)
            && let Some((_, printed)) = self.run_process(FIRST_REGION, results)?
        {
            let samples = results.samples(FIRST_REGION, Unit::Microseconds, self.runtime);
            samples.values.extend(printed);
        }
        Ok(())
    }

    /// Times the one-region program from its start to its end.
    fn run_one_region(&self, results: &mut Results) -> Result<()> {
        if !self.runs_process(PROCESS_TIME) {
            return Ok(());
        }
        let (mut times, mut peaks) = (Vec::new(), Vec::new());
        let sampling = Instant::now();
        while sampling.elapsed() < PROCESS_SAMPLING {
            let Some((time, peak)) = self.run_process(PROCESS_TIME, results)? else {
                return Ok(());
            };
            times.push(time);
            peaks.extend(peak);
        }
        for (case, unit, values) in [
            (PROCESS_TIME, Unit::Microseconds, times),
            (PROCESS_MEMORY, Unit::KiB, peaks),
        ] {
            let samples = results.samples(case, unit, self.runtime);
            samples.values.extend(median(&values));
        }
        Ok(())
    }

    fn failure(status: ExitStatus, stderr: &[u8]) -> Failure {
        let stderr = String::from_utf8_lossy(stderr);
        let kind = if status.signal() == Some(SIGALRM) {
            "too slow".into()
        } else if stderr.contains("wrong result:") {
            "wrong result".into()
        } else {
            "crashed".into()
        };
        let stderr = stderr.trim().chars().take(600).collect();
        Failure { kind, stderr }
    }
}

fn setting(programs: &Path, one_core: bool) -> Result<String> {
    let device = fs::read_to_string(programs.join("DEVICE"))
        .with_context(|| format!("{} holds no benchmark", programs.display()))?;
    let gpu_name = || {
        let mut query = Command::new("nvidia-smi");
        let names = toolchain::run(query.args(["--query-gpu=name", "--format=csv,noheader"]));
        Some(names.ok()?.lines().next()?.to_owned())
    };
    let device = match device.as_str() {
        "cpu" => "CPU device".into(),
        _ => gpu_name().unwrap_or(device),
    };
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or_default();
    let cores = match one_core {
        true => "bound to one core".into(),
        false => format!("{} cores", std::thread::available_parallelism()?),
    };
    Ok(format!("{device}; {processor}, {cores}"))
}

fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
