use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use crate::Cli;

/// Print the manual page, in roff
///
/// Read it with: outboard man | man -l -
#[derive(clap::Args)]
pub struct Man {}

impl Man {
    /// Writes one page, in which each subcommand has a section.
    pub fn execute(self) -> Result<()> {
        let mut cli = Cli::command().disable_help_subcommand(true);
        cli.build();
        let mut out = std::io::stdout().lock();
        let page = clap_mangen::Man::new(cli.clone());
        page.render_title(&mut out)?;
        page.render_name_section(&mut out)?;
        page.render_synopsis_section(&mut out)?;
        page.render_options_section(&mut out)?;
        for command in cli.get_subcommands() {
            let (page, mut sections) = (clap_mangen::Man::new(command.clone()), Vec::new());
            page.render_synopsis_section(&mut sections)?;
            page.render_description_section(&mut sections)?;
            page.render_options_section(&mut sections)?;
            writeln!(
                out,
                ".SH \"OUTBOARD {}\"",
                command.get_name().to_uppercase()
            )?;
            for line in String::from_utf8(sections)?.lines() {
                writeln!(
                    out,
                    "{}",
                    if line.starts_with(".SH") { ".PP" } else { line }
                )?;
            }
        }
        Ok(())
    }
}
