//! `subgrant approvals`, `approve` and `reject`: answering held calls.

use std::io::Write;
use std::path::Path;

use subgrant::{Approval, Guard, Run, Value};

use crate::failure::{Failure, Result};
use crate::options::Shared;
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
pub(crate) struct AnswerArgs {
    /// A run id in the store, or a ledger file
    run: String,
    /// The held call's id, as `approvals` shows it
    id: String,
    #[command(flatten)]
    operator: crate::options::Operator,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn list(args: ListArgs, shared: &Shared) -> Result {
    let held_in = |run: Run| if args.all { run.approval_history() } else { run.approvals() };
    let (mut held, mut unreadable) = (Vec::new(), Vec::new());
    if let Some(run) = &args.run {
        held = held_in(open(run, shared)?)?;
    } else {
        // One damaged ledger must not hide the calls that wait in the others.
        let store = shared.store()?;
        for id in store.runs()? {
            match Run::open(&store, &id).and_then(held_in) {
                Ok(found) => held.extend(found),
                Err(error) => unreadable.push(error.to_string()),
            }
        }
    }
    held.sort_by_key(|approval| approval.held_at);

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
    if unreadable.is_empty() { Ok(()) } else { Err(Failure::check(unreadable.join("\n"))) }
}

pub(crate) fn answer(args: AnswerArgs, approves: bool, shared: &Shared) -> Result {
    let run = open(&args.run, shared)?;
    let by = args.operator.name();
    if approves { run.approve(&args.id, &by) } else { run.reject(&args.id, &by) }?;

    let mut out = terminal::stdout();
    match run.approval(&args.id)? {
        Some(approval) if args.json => print_json(&mut out, &approval.to_value())?,
        Some(approval) => show(&mut out, &approval)?,
        None => {}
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
    Ok(writeln!(out)?)
}
