//! `flowlock audit`.

mod chain;

use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::Result;

use super::options::StateOption;
use crate::operator::Operator;

#[derive(Args)]
pub struct Audit {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    state: StateOption,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Check that no record was edited, removed or reordered
    Verify(chain::Verify),
    /// Print the log as JSON Lines, one call a line
    Export(chain::Export),
}

impl Audit {
    pub fn run(self) -> Result<ExitCode> {
        let (operator, json) = (&Operator::open(&self.state.directory()?)?, self.json);
        match self.command {
            Command::Verify(verify) => return verify.run(operator, json),
            Command::Export(export) => export.run(operator),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
