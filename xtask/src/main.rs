//! The project's development commands. See `docs/development.md`.

mod cargo;
mod demo;
mod device;
mod dist;
mod files;
mod process;
mod test;

use anyhow::Result;
use clap::Parser;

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
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Setup => {
            toolchain::llvm::Llvm::V19.bin()?;
            Ok(toolchain::apt::install(&["shellcheck"])?)
        }
        Task::Dist => dist::build().map(|dist| println!("{}", dist.display())),
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
    }
}
