//! `subgrant learn`: a policy that allows what a recording holds, and little else.

use std::io::Write;
use std::path::{Path, PathBuf};

use subgrant_analysis::{Ledger, learn};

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
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let store = shared.store()?;
    let mut names = args.ledgers;
    names.sort();
    names.dedup();
    let ledgers: Vec<Ledger> = if names.is_empty() {
        Ledger::observed(&store)?.into_iter().map(|run| run.through(Input::new)).collect()
    } else {
        names.iter().map(|name| Input::ledger(name, shared)).collect()
    };
    let file = args.output.clone().unwrap_or_else(|| shared.policy_path());
    let learned = learn(ledgers, file, &store)?;

    let Some(output) = &args.output else {
        return Ok(std::io::stdout().write_all(learned.text.as_bytes())?);
    };
    let kept = learned.save()?;
    let name = |path: &Path| inert(&path.display().to_string());
    let kept = kept.map(|kept| format!(" The earlier file is now {}.", name(&kept)));
    let (output, kept, summary) = (name(output), kept.unwrap_or_default(), learned.summary());
    Ok(writeln!(
        std::io::stderr(),
        "Wrote {output} from {summary}. Read it before you enforce it.{kept}"
    )?)
}
