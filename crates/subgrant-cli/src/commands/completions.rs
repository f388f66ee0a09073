//! `subgrant completions`

use std::io::Write;

use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use crate::failure::Result;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub(crate) fn run(args: Args) -> Result {
    let mut command = crate::Cli::command().bin_name("subgrant");
    command.build();
    let mut script = Vec::new();
    args.shell.try_generate(&command, &mut script)?;
    Ok(std::io::stdout().write_all(&script)?)
}
