//! The project's development commands. See `docs/development.md`.

mod cargo;
mod demo;
mod device;
mod dist;
mod files;
mod process;
mod runtimes;
mod test;
mod upstream;

use anyhow::Result;
use clap::Parser;
use std::process::ExitCode;

/// Builds, tests, measures and packs Outboard
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install clang 19 and the linters ahead of their first use
    Setup,
    /// Build the relocatable tree target/dist
    Dist,
    /// Compile an example and run it on the best device present
    Demo,
    /// Run every test
    Test(test::Options),
    /// Run LLVM 19's own tests on Outboard and on the stock runtime
    Upstream(upstream::Options),
    #[command(hide = true)]
    CompileCached(upstream::compile::Options),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::Setup => {
            toolchain::llvm::Llvm::V19.bin()?;
            toolchain::apt::install(&["shellcheck"])?;
        }
        Task::Dist => println!("{}", dist::build()?.display()),
        Task::Demo => demo::run()?,
        Task::Test(options) => test::run(&options)?,
        Task::Upstream(options) => upstream::run(&options)?,
        Task::CompileCached(options) => return upstream::compile::run(&options),
    }
    Ok(ExitCode::SUCCESS)
}
