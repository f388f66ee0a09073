//! `subgrant hook`: one process for each event of a coding agent's conversation.
//!
//! Claude Code lets a call run when its hook ends with any code but 2, so every way out is ours.

use std::io::{self, Write};
use std::time::Duration;

use subgrant_hooks::Places;
use subgrant_hooks::hosts::ClaudeCode;

use crate::failure::{Failure, Result};
use crate::options::Shared;

/// The exit code that blocks a call.
const BLOCK: u8 = 2;

/// Longer than the wait for a ledger's lock, and shorter than Claude Code's own timeout.
const DEADLINE: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Host {
    ClaudeCode,
}

impl Host {
    pub(crate) fn dialect(self) -> &'static dyn subgrant_hooks::Host {
        match self {
            Host::ClaudeCode => &ClaudeCode,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program that runs the hook
    host: Host,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    std::thread::Builder::new().spawn(block_at_deadline).map_err(Failure::check)?;
    let answered = std::panic::catch_unwind(|| answer(args.host, shared));
    answered.unwrap_or(Err(Failure::silent(BLOCK)))
}

fn block_at_deadline() {
    std::thread::sleep(DEADLINE);
    Failure::check("the hook ran out of time, so the call is blocked").report();
    std::process::exit(BLOCK.into());
}

/// Every error is a failed check, whose exit code is the one that blocks.
fn answer(host: Host, shared: &Shared) -> Result {
    let places = Places {
        policy: shared.policy_path(),
        within: shared.within.clone(),
        store: shared.store.clone(),
        vars: shared.vars(),
    };
    let answer = subgrant_hooks::answer(host.dialect(), io::stdin().lock(), &places);
    if let Some(text) = answer.map_err(Failure::check)? {
        writeln!(io::stdout(), "{text}").map_err(Failure::check)?;
    }
    Ok(())
}
