//! The `subgrant` command.

mod advice;
mod commands;
mod failure;
mod help;
mod input;
mod options;
mod progress;
mod rules;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::commands::Command;
use crate::failure::Failure;
use crate::options::Shared;

/// Permissions for teams of AI agents: a sub-agent never holds more than its parent.
#[derive(Parser)]
#[command(name = "subgrant", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

const EXIT_CODES: &str =
    "Exit codes: 0 done or verified, 1 bad usage or an unreadable file, 2 a check failed.";

fn main() -> ExitCode {
    let outcome = commands::hook::run_if_plain().unwrap_or_else(|| match Cli::try_parse() {
        Ok(cli) => cli.command.run(&cli.shared),
        Err(error) => show_usage(error),
    });
    outcome.map_or_else(|failure| failure.report(&command_name()), |()| ExitCode::SUCCESS)
}

/// Prints the help that was asked for, or what is wrong with the arguments.
fn show_usage(error: clap::Error) -> failure::Result {
    // Laid out only now, since a hook starts for each tool call and never needs it.
    let error = help::by_task(Cli::command()).try_get_matches().err().unwrap_or(error);
    error.print()?;
    if !error.use_stderr() {
        return Ok(());
    }
    // clap's own code for bad usage is 2, which here means that a check failed. But to a hook's
    // caller, any code but 2 lets the call run.
    Err(Failure::silent(if std::env::args_os().any(|word| word == "hook") { 2 } else { 1 }))
}

/// The command that was run, such as `subgrant token mint`.
fn command_name() -> String {
    let matches = Cli::command().try_get_matches().unwrap_or_default();
    let commands = std::iter::successors(matches.subcommand(), |(_, below)| below.subcommand());
    commands.fold("subgrant".into(), |words, (name, _)| format!("{words} {name}"))
}
