//! `subgrant learn`: a policy from what agents were recorded doing.

use std::io::Write;
use std::path::{Path, PathBuf};

use subgrant_analysis::{Error, Held, Learned, Ledger, Style, Verdict, learn_in, update};

use crate::failure::Result;
use crate::input::Input;
use crate::options::Shared;
use crate::terminal::inert;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Ledger files, or run ids in the store [default: every observed run in the store]
    #[arg(value_name = "LEDGER")]
    ledgers: Vec<PathBuf>,
    /// Write the policy to this file. One that is there is kept as FILE.bak
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also hold each action that has no target to check
    #[arg(long)]
    strict: bool,
    /// Ask nobody: deny all that was not seen, and leave recipients and ids open
    #[arg(long, conflicts_with = "strict")]
    exact: bool,
    /// Propose the smallest edit of this policy that lets through the calls that people approved,
    /// by default in every enforced run
    #[arg(long, value_name = "POLICY", conflicts_with_all = ["strict", "exact"])]
    update: Option<PathBuf>,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let store = shared.store()?;
    let mut names = args.ledgers;
    names.sort();
    names.dedup();
    let ledgers: Vec<Ledger> = if names.is_empty() {
        let all = if args.update.is_some() { Ledger::enforced } else { Ledger::observed };
        all(&store)?.into_iter().map(|run| run.through(Input::new)).collect()
    } else {
        names.iter().map(|name| Input::ledger(name, shared)).collect()
    };
    if let Some(policy) = &args.update {
        let updated = update(&shared.source(policy).map_err(Error::Policy)?, ledgers, &store)?;
        return super::learn_update::deliver(&updated, args.output.as_deref());
    }
    let file = args.output.clone().unwrap_or_else(|| shared.policy_path());
    let style = match (args.exact, args.strict) {
        (true, _) => Style::Exact,
        (false, true) => Style::Strict,
        (false, false) => Style::Usual,
    };
    let learned = learn_in(style, ledgers, file, &store)?;

    let Some(output) = &args.output else {
        std::io::stdout().write_all(learned.text.as_bytes())?;
        return review(&learned);
    };
    let kept = learned.save()?;
    let name = |path: &Path| inert(&path.display().to_string());
    let kept = kept.map(|kept| format!(" The earlier file is now {}.", name(&kept)));
    let (output, kept, summary) = (name(output), kept.unwrap_or_default(), learned.summary());
    writeln!(
        std::io::stderr(),
        "Wrote {output} from {summary}. Read it before you enforce it.{kept}"
    )?;
    review(&learned)
}

/// Says what to look at, on standard error, since the policy itself may be on standard output.
fn review(learned: &Learned) -> Result {
    let mut out = std::io::stderr();
    if !learned.reviews.is_empty() {
        writeln!(out, "\nGuesses to review, each marked REVIEW:")?;
        list(&mut out, &learned.reviews)?;
    }
    if learned.replayed == 0 {
        return Ok(());
    }
    let runs = match learned.replayed {
        all if all == learned.runs => "its own recordings".to_owned(),
        some => format!("{some} of its recordings"),
    };
    if learned.held.is_empty() {
        return Ok(writeln!(out, "\nOf the calls in {runs}, it would hold none.")?);
    }
    writeln!(out, "\nOf the calls in {runs}, it would hold {}:", learned.held.len())?;
    let line = |it: &Held| {
        let denied = if it.verdict == Verdict::Deny { " is denied" } else { "" };
        format!("{} entry {}, {}{denied}: {}", it.run, it.seq, it.name, it.reason)
    };
    list(&mut out, &learned.held.iter().map(line).collect::<Vec<_>>())
}

fn list(out: &mut impl Write, lines: &[String]) -> Result {
    const MOST: usize = 12;
    for line in lines.iter().take(MOST) {
        writeln!(out, "  {}", inert(line))?;
    }
    if lines.len() > MOST {
        writeln!(out, "  and {} more", lines.len() - MOST)?;
    }
    Ok(())
}
