//! `cargo xtask test`.

use crate::process::run_visibly;
use crate::runtimes::Runtimes;
use crate::{cargo, upstream};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let runtimes = Runtimes::of_checkout()?;
    let ours = run_visibly(
        cargo::command()
            .args(["test", "--workspace", "--no-fail-fast"])
            .args(&options.filter)
            .env("OUTBOARD_DIST", &runtimes.dist),
    );
    let llvms = upstream::run(&upstream::Options {
        filter: options.filter.clone(),
        ..Default::default()
    });
    ours.and(llvms)
}
