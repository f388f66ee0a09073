//! `subgrant hook`: one process for each event of a coding agent's conversation.
//!
//! Only exit code 2, with a reason on standard error, blocks a call in every host. So every way
//! out is ours.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Parser;
use subgrant::internal::exit_after;
use subgrant_hooks::Places;
use subgrant_hooks::hosts::{ClaudeCode, Codex, Gemini};

use crate::failure::{Failure, Result};
use crate::options::Shared;

/// The exit code that blocks a call.
const BLOCK: u8 = 2;

/// Longer than the wait for a ledger's lock, and shorter than any host's own timeout.
const DEADLINE_SECONDS: u32 = 45;
const OUT_OF_TIME: &str = "subgrant: the hook ran out of time, so the call is blocked\n";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Host {
    ClaudeCode,
    Codex,
    Gemini,
}

impl Host {
    pub(crate) fn dialect(self) -> &'static dyn subgrant_hooks::Host {
        match self {
            Host::ClaudeCode => &ClaudeCode,
            Host::Codex => &Codex,
            Host::Gemini => &Gemini,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program that runs the hook
    host: Host,
    /// Record every call and stop none, for `subgrant learn`. It needs no policy
    #[arg(long)]
    observe: bool,
    /// The policy of a folder where neither the project nor the user has one
    #[arg(long, value_name = "FILE")]
    fallback: Option<PathBuf>,
}

/// The command line of a hook, without the other commands, which take a tenth of its time to set up.
#[derive(Parser)]
struct Alone {
    #[command(flatten)]
    args: Args,
    #[command(flatten)]
    shared: Shared,
}

/// Runs the hook, if the command line is plainly one. Help and mistakes are left to the whole parser.
pub(crate) fn run_if_plain() -> Option<Result> {
    let mut words = std::env::args_os().skip(1).peekable();
    words.peek().filter(|word| *word == "hook")?;
    let Alone { args, shared } = Alone::try_parse_from(words).ok()?;
    Some(run(args, &shared))
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    exit_after(DEADLINE_SECONDS, OUT_OF_TIME, BLOCK).map_err(Failure::check)?;
    let answered = std::panic::catch_unwind(|| answer(&args, shared));
    answered.unwrap_or(Err(Failure::silent(BLOCK)))
}

/// Every error is a failed check, whose exit code is the one that blocks.
fn answer(args: &Args, shared: &Shared) -> Result {
    let places = places(args, shared);
    let answer = subgrant_hooks::answer(args.host.dialect(), io::stdin().lock(), &places);
    if let Some(text) = answer.map_err(Failure::check)? {
        writeln!(io::stdout(), "{text}").map_err(Failure::check)?;
    }
    Ok(())
}

fn places(args: &Args, shared: &Shared) -> Places {
    Places {
        policy: shared.policy.clone(),
        within: shared.within.clone(),
        store: shared.store.clone(),
        vars: shared.vars(),
        observes: args.observe,
        fallback: args.fallback.clone(),
    }
}

/// What the words of a hook's command say, if they are `PROGRAM hook HOST` and its options.
pub(super) fn read_command(host: Host, words: &[String]) -> std::result::Result<Places, String> {
    // Only the kind of fault is told, since a word may hold a password.
    let parsed = crate::Cli::try_parse_from(words).map_err(|error| error.kind().to_string())?;
    match parsed.command {
        super::Command::Hook(args) if args.host == host => Ok(places(&args, &parsed.shared)),
        _ => Err("it does something else".into()),
    }
}
