//! `subgrant approvals`, `approve` and `reject`: answering held calls.

use std::io::Write;
use std::path::{Path, PathBuf};

use subgrant::internal::{Reader, history_in, waiting_in};
use subgrant::keys::Signer;
use subgrant::{AnswerError, Approval, Guard, Reply, Run, Value};

use crate::advice::{FIND_DAMAGE, LIST_HOLDS};
use crate::failure::{Failure, Result};
use crate::input::{Input, private_key};
use crate::options::{Shared, index_of};
use crate::terminal::{self, BOLD, DIM, inert};

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// A run id in the store, or a ledger file [default: every run in the store]
    run: Option<String>,
    /// Also list the calls that were answered, or that expired
    #[arg(long)]
    all: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ApproveArgs {
    #[command(flatten)]
    answer: AnswerArgs,
    /// Let the agent repeat the tool for the rest of the run, with the values that caused the hold
    #[arg(long)]
    for_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct RejectArgs {
    #[command(flatten)]
    answer: AnswerArgs,
    /// What to tell the model
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

#[derive(clap::Args)]
struct AnswerArgs {
    /// A run id in the store, or a ledger file
    run: String,
    /// The held call's id, as `approvals` shows it
    id: String,
    #[command(flatten)]
    operator: crate::options::Operator,
    /// Your private key, where the policy has `approvers`
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn list(args: ListArgs, shared: &Shared) -> Result {
    let (held, unreadable) = match &args.run {
        Some(run) => {
            let input = Input::open(Path::new(run), shared)?;
            let pick = if args.all { history_in } else { waiting_in };
            (subgrant_index::held_in(Reader::new(input.name(), input)?, pick)?, Vec::new())
        }
        None => {
            let mut index = index_of(&shared.store()?);
            let held = if args.all { index.ever_held() } else { index.waiting() }?;
            (held.calls, held.unreadable)
        }
    };

    let mut out = terminal::stdout();
    if args.json {
        print_json(&mut out, &held.iter().map(Approval::to_value).collect())?;
    } else if held.is_empty() {
        writeln!(out, "No call is waiting for approval.")?;
    } else {
        held.iter().try_for_each(|approval| show(&mut out, approval))?;
        writeln!(
            out,
            "{DIM}Answer with `subgrant approve RUN ID` or `subgrant reject RUN ID`.{DIM:#}"
        )?;
    }
    out.flush()?;
    if unreadable.is_empty() {
        Ok(())
    } else {
        Err(Failure::check(unreadable.join("\n")).next(FIND_DAMAGE))
    }
}

pub(crate) fn approve(args: ApproveArgs, shared: &Shared) -> Result {
    let reply = Reply::approve(&args.answer.operator.name()).for_run(args.for_run);
    answer(args.answer, reply, shared)
}

pub(crate) fn reject(args: RejectArgs, shared: &Shared) -> Result {
    let reply = Reply::reject(&args.answer.operator.name()).taking_back();
    answer(args.answer, reply.note(&args.note.unwrap_or_default()), shared)
}

fn answer(args: AnswerArgs, reply: Reply<'_>, shared: &Shared) -> Result {
    let key = args.key.map(private_key).transpose()?;
    let reply = reply.signed_if(key.as_ref().map(|key| key as &dyn Signer));
    let approval =
        open(&args.run, shared)?.answer(&args.id, reply).map_err(|error| match error {
            AnswerError::NoSuchHold(why) => Failure::usage(why).next(LIST_HOLDS),
            other => subgrant::Error::from(other).into(),
        })?;

    let mut out = terminal::stdout();
    if args.json {
        print_json(&mut out, &approval.to_value())?;
    } else {
        show(&mut out, &approval)?;
    }
    Ok(out.flush()?)
}

fn open(run: &str, shared: &Shared) -> Result<Run> {
    Ok(if Path::new(run).is_file() {
        Guard::open(run)?.run()
    } else {
        Run::open(&shared.store()?, run)?
    })
}

fn print_json(out: &mut impl Write, value: &Value) -> Result {
    Ok(writeln!(out, "{:#}", serde_json::to_value(value).map_err(Failure::usage)?)?)
}

fn show(out: &mut impl Write, approval: &Approval) -> Result {
    let Approval { run_id, id, status, chain, node_id, scope, .. } = approval;
    writeln!(out, "{BOLD}{} {}{BOLD:#}  {status}", inert(run_id), inert(id))?;
    let mut row =
        |label: &str, text: &str| writeln!(out, "  {DIM}{label:<8}{DIM:#}  {}", inert(text));
    if let Some(principal) = &approval.principal {
        row("for", principal)?;
    }
    row("agent", &format!("{} ({node_id})", chain.join(" > ")))?;
    row("calls", &format!("{} ({scope})", approval.tool.as_deref().unwrap_or(scope)))?;
    // Names and values are the model's, so they stay quoted.
    for (name, value) in approval.args.iter() {
        row("with", &format!("{}: {value}", Value::from(name)))?;
    }
    for (name, value) in approval.context.iter() {
        row("reports", &format!("{name}: {value}"))?;
    }
    row("because", &approval.why)?;
    let described = approval.to_value();
    let time = |key| described.get(key).and_then(Value::as_str).unwrap_or_default();
    row("held", &format!("{}, until {}", time("held_at"), time("expires_at")))?;
    if let Some((by, _)) = &approval.answered {
        row("answered", &format!("{}, by {by}", time("answered_at")))?;
    }
    if let Some(key) = &approval.signed_by {
        row("key", key)?;
    }
    if let Some(note) = &approval.note {
        row("note", &Value::from(note.as_str()).to_string())?;
    }
    if approval.for_run {
        let fixed = match approval.caused_by.is_empty() {
            true => String::new(),
            false => format!(", with {}", Value::from(approval.caused_by.clone())),
        };
        row("repeats", &format!("for the rest of the run{fixed}"))?;
    }
    Ok(writeln!(out)?)
}
