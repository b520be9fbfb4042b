//! `cargo xtask bench`: the programs of `testing/bench` on Outboard and its peers, in one run.

mod chart;
mod measure;
pub mod programs;
mod results;
mod table;

use crate::device::Device;
use crate::pack::Unpacked;
use crate::runtimes::Runtimes;
use anyhow::{Context, Result};
use results::{Results, Runtime};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// Globs for groups (overheads, applications, advised, geometry, searched, sweep, patterns,
    /// scaling, process, openacc) or cases
    cases: Vec<String>,
    /// Use the CPU device even if there is a GPU
    #[arg(long)]
    cpu: bool,
    /// Bind each process to one core, as an MPI rank is
    #[arg(long)]
    one_core: bool,
    /// [default: all that can run on the device, except overlap, profiled and adapter]
    #[arg(long, value_delimiter = ',')]
    runtimes: Vec<Runtime>,
    /// Also time the Outboard of this dist tree, to see what a change has cost
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// How many times each runtime takes its turn
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Start no further round that would end after this many seconds
    #[arg(long, default_value_t = 140, value_name = "SECONDS")]
    budget: u64,
    /// Stop a case whose set-up, warm-up or timing takes longer than this
    #[arg(long, default_value_t = 10, value_name = "SECONDS")]
    limit: u32,
    /// Where to write the results [default: target/bench/results.json]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[arg(long, hide = true)]
    pack: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ChartOptions {
    /// What `bench` wrote
    json: PathBuf,
    /// The chart to write
    svg: PathBuf,
    /// The groups to draw
    #[arg(default_values = ["overheads", "applications", "process"])]
    groups: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let (runtimes, programs) = match options.pack.clone().map(Unpacked) {
        Some(pack) => {
            let cpu = options.cpu || !pack.bench_programs(false).exists();
            (pack.runtimes(), pack.bench_programs(cpu))
        }
        None => {
            let device = if options.cpu {
                Device::Cpu
            } else {
                Device::best()?
            };
            (Runtimes::of_checkout()?, programs::build(&device)?)
        }
    };
    let results = measure::all(options, &runtimes, &programs)?;
    let json = options.json.clone();
    let json = json.unwrap_or_else(|| programs.with_file_name("results.json"));
    write(&json, &serde_json::to_string_pretty(&results)?)?;
    eprintln!("The results are in {}\n", json.display());
    print!("{}", table::render(&results));
    results.require_outboard_worked()
}

/// Draws the chart of earlier results, and prints their table again.
pub fn chart(options: &ChartOptions) -> Result<()> {
    let path = &options.json;
    let json = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let results: Results = serde_json::from_slice(&json)
        .with_context(|| format!("{} holds no benchmark results", path.display()))?;
    print!("{}", table::render(&results));
    write(&options.svg, &chart::render(&results, &options.groups)?)
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
