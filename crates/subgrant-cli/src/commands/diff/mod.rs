//! `subgrant diff`: what each agent gains and loses when one policy replaces another.

mod calls;
mod compare;
mod example;
mod metering;
mod replay;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use subgrant::internal::source::{Document, Known};
use subgrant::{Policy, PolicyError};

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, inert};
use compare::Widening;
use replay::Replayed;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy before the change
    old: PathBuf,
    /// The policy after it. The folders of both are taken from here, or from --policy
    new: PathBuf,
    /// Fail if any agent gains anything, or may
    #[arg(long)]
    fail_on_widen: bool,
    /// List the recorded calls whose verdict would change: a ledger file, or a run id in the store
    #[arg(long, value_name = "LEDGER")]
    replay: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    // An old version is usually a copy from version control, lying anywhere.
    let home = shared.policy.as_deref().unwrap_or(&args.new);
    let (old, new) = (load(&args.old, home)?, load(&args.new, home)?);
    let anchored = |policy: &Policy| {
        policy.compiled().anchored(&|folder| policy.resolve(folder)).map_err(Failure::check)
    };
    let (before, after) = (anchored(&old)?, anchored(&new)?);
    let (gains, losses) =
        (compare::widenings(&before, &after), compare::widenings(&after, &before));
    let replayed = args.replay.iter().map(|ledger| replay::run(ledger, [&old, &new], shared));
    let replayed: Vec<Replayed> = replayed.collect::<Result<_>>()?;

    let mut out = terminal::stdout();
    if args.json {
        let described = |changes: &[Widening], is_gain| -> Vec<_> {
            let one = |change: &Widening| {
                json!({
                    "agent": change.chain.last(),
                    "chain": change.chain,
                    "text": sentence(change, is_gain),
                    "certain": change.is_certain,
                    "example": change.example,
                })
            };
            changes.iter().map(one).collect()
        };
        let (widens, gains, losses) =
            (!gains.is_empty(), described(&gains, true), described(&losses, false));
        writeln!(
            out,
            "{:#}",
            json!({"widens": widens, "gains": gains, "losses": losses, "replay": replayed})
        )?;
    } else {
        show(&mut out, &gains, &losses)?;
        replayed.iter().try_for_each(|replayed| show_replay(&mut out, replayed))?;
    }
    out.flush()?;
    if args.fail_on_widen && !gains.is_empty() {
        return Err(Failure::check("the new policy is wider than the old"));
    }
    Ok(())
}

fn load(file: &Path, home: &Path) -> Result<Policy> {
    let refused = |error: PolicyError| {
        if error.is_unreadable() { Failure::usage(error) } else { Failure::check(error) }
    };
    Policy::compile(&Document::read(file).map_err(refused)?, Some(home), Known::default())
        .map_err(refused)
}

fn sentence(change: &Widening, is_gain: bool) -> String {
    let verb = match (is_gain, change.is_certain) {
        (true, true) => "can now",
        (true, false) => "may now be able to",
        (false, true) => "can no longer",
        (false, false) => "may no longer be able to",
    };
    let bounds = change.bounds.as_ref().map(|(tight, loose)| {
        let (was, now) = if is_gain { (tight, loose) } else { (loose, tight) };
        format!(": was {was}, now {now}")
    });
    format!("{verb} {}{}", change.ability, bounds.unwrap_or_default())
}

fn show(out: &mut impl Write, gains: &[Widening], losses: &[Widening]) -> Result {
    let mut all: Vec<_> =
        gains.iter().map(|c| (c, true)).chain(losses.iter().map(|c| (c, false))).collect();
    all.sort_by_key(|(change, _)| &change.chain);
    for changes in all.chunk_by(|a, b| a.0.chain == b.0.chain) {
        let chain = changes.first().map(|(change, _)| change.chain.join(" > ")).unwrap_or_default();
        writeln!(
            out,
            "{BOLD}{}{BOLD:#}",
            if chain.is_empty() { "the run".into() } else { inert(&chain) }
        )?;
        for (change, is_gain) in changes {
            let (style, sign) = if *is_gain { (BAD, '+') } else { (GOOD, '-') };
            writeln!(out, "  {style}{sign}{style:#} {}", inert(&sentence(change, *is_gain)))?;
            if *is_gain {
                writeln!(
                    out,
                    "      {DIM}for example{DIM:#} {}",
                    inert(&change.example.to_string())
                )?;
            }
        }
        writeln!(out)?;
    }
    Ok(match (gains.len(), losses.len()) {
        (0, 0) => writeln!(out, "No agent gains or loses anything."),
        (0, lost) => writeln!(out, "The new policy is narrower: 0 gained, {lost} lost."),
        (gained, lost) => writeln!(out, "The new policy is wider: {gained} gained, {lost} lost."),
    }?)
}

fn show_replay(out: &mut impl Write, Replayed { run, decisions, changed }: &Replayed) -> Result {
    let (run, count) = (inert(run), changed.len());
    writeln!(
        out,
        "\n{BOLD}Run {run}{BOLD:#}: {count} of {decisions} recorded calls and hand-offs would change"
    )?;
    for replay::Change { seq, chain, action, old, new, reason } in changed {
        writeln!(
            out,
            "  {seq:>4}  {}  {}: {old} -> {new}",
            inert(&chain.join(" > ")),
            inert(&action.to_string())
        )?;
        if let Some(reason) = reason {
            writeln!(out, "        {DIM}{}{DIM:#}", inert(reason))?;
        }
    }
    Ok(())
}
