//! `subgrant learn`: a policy that allows what a recording holds, and little else.

mod evidence;
mod folders;
mod team;
mod write;

use std::io::Write;
use std::path::{Path, PathBuf};

use subgrant::{Mode, Policy, Run, Value};

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::recording;
use crate::terminal::inert;
use folders::Site;
use team::Team;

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
    let mut ledgers = if args.ledgers.is_empty() { observed_runs(shared)? } else { args.ledgers };
    ledgers.sort();
    ledgers.dedup();
    let file = args.output.clone().unwrap_or_else(|| shared.policy_path());
    let site = Site::new(&file, shared.store()?.path())?;

    let mut team = Team::default();
    for ledger in &ledgers {
        recording::read(ledger, shared, |state, entry| team.take_in(state, entry, &site))?;
    }
    if team.calls == 0 && team.agents.values().all(|agent| agent.delegates.is_empty()) {
        return Err(Failure::usage(
            "the recording holds no call and no hand-off: make them inside `with gate.run()`, on \
             a gate with mode=\"observe\"",
        ));
    }
    team.connect_peers();
    let text = write::policy(&team, &site);
    let unloadable = |error| Failure::usage(format!("no policy can hold this recording: {error}"));
    Policy::parse(&text).map_err(unloadable)?;

    let Some(output) = &args.output else {
        return Ok(std::io::stdout().write_all(text.as_bytes())?);
    };
    let failed = |error| Failure::usage(format!("{}: {error}", output.display()));
    let kept = save(output, &text).map_err(failed)?;
    let name = |path: &Path| inert(&path.display().to_string());
    let kept = kept.map(|kept| format!(" The earlier file is now {}.", name(&kept)));
    let (output, kept, summary) = (name(output), kept.unwrap_or_default(), write::summary(&team));
    Ok(writeln!(
        std::io::stderr(),
        "Wrote {output} from {summary}. Read it before you enforce it.{kept}"
    )?)
}

fn observed_runs(shared: &Shared) -> Result<Vec<PathBuf>> {
    let (store, mut observed) = (shared.store()?, Vec::new());
    for id in store.runs()? {
        let mode = Run::open(&store, &id)?.root().look(|state, _, _| state.root().mode)?;
        observed
            .extend((mode == Mode::Observe).then(|| store.ledger_path(&id).unwrap_or(id.into())));
    }
    if observed.is_empty() {
        return Err(Failure::usage("the store holds no observed run: name a ledger"));
    }
    Ok(observed)
}

/// Writes the policy, and says where the file that it replaces was kept.
fn save(output: &Path, text: &str) -> std::io::Result<Option<PathBuf>> {
    let earlier = if output.is_file() { std::fs::read(output)? } else { Vec::new() };
    let first_line = earlier.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if Value::parse(first_line).is_ok_and(|entry| entry.get("prev_hash").is_some()) {
        return Err(std::io::Error::other("this is a ledger: name another file for the policy"));
    }
    let mut kept = None;
    if !earlier.is_empty() && earlier != text.as_bytes() {
        let mut name = output.with_added_extension("bak");
        while name.exists() {
            name.add_extension("bak");
        }
        std::fs::copy(output, &name)?;
        kept = Some(name);
    }
    std::fs::write(output, text).map(|()| kept)
}
