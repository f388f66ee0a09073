//! `subgrant runs`

use std::io::Write;

use serde::Serialize;
use subgrant::{Run, Store};
use subgrant_core::state::Phase;
use subgrant_core::time::Timestamp;

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{BAD, DIM, inert, stdout};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    id: String,
    status: &'static str,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    agent: String,
    principal: Option<String>,
    mode: &'static str,
    started: Timestamp,
    last_entry: Timestamp,
    entries: u64,
    agents: usize,
    held: usize,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let store = shared.store()?;
    let rows: Vec<Row> = store.runs()?.into_iter().map(|id| row(&store, id)).collect();
    let mut out = stdout();
    if args.json {
        writeln!(out, "{:#}", serde_json::json!(rows))?;
    } else {
        table(&mut out, &rows)?;
    }
    out.flush()?;
    if rows.iter().any(|row| row.error.is_some()) { Err(Failure::silent(2)) } else { Ok(()) }
}

/// One broken ledger must not hide the others.
fn row(store: &Store, id: String) -> Row {
    match summarise(store, &id) {
        Ok((status, summary)) => Row { id, status, summary: Some(summary), error: None },
        Err(error) => Row { id, status: "broken", summary: None, error: Some(error.to_string()) },
    }
}

fn summarise(
    store: &Store,
    id: &str,
) -> std::result::Result<(&'static str, Summary), subgrant::Error> {
    let run = Run::open(store, id)?;
    let held = run.approvals()?.len();
    run.root().look(|state, root, now| {
        let status = match state.phase() {
            Phase::Sealed => "sealed",
            Phase::Closed => "closed",
            Phase::Open if root.revoked => "revoked",
            Phase::Open if root.is_expired(now) => "expired",
            Phase::Open => "open",
        };
        let summary = Summary {
            agent: root.agent.to_string(),
            principal: state.root().principal.as_deref().map(Into::into),
            mode: state.root().mode.as_str(),
            started: root.born,
            last_entry: state.latest(),
            entries: state.entry_count(),
            agents: state.nodes().len(),
            held,
        };
        (status, summary)
    })
}

fn table(out: &mut impl Write, rows: &[Row]) -> Result {
    let Some(width) = rows.iter().map(|row| row.id.len().max(3)).max() else {
        return Ok(writeln!(out, "There are no runs in the store.")?);
    };
    writeln!(
        out,
        "{DIM}{:width$}  STATUS   LAST ENTRY (UTC)     ENTRIES  AGENTS  HELD  ROOT{DIM:#}",
        "RUN"
    )?;
    for Row { id, status, summary, error } in rows {
        write!(out, "{id:width$}  {status:7}  ")?;
        let Some(Summary { agent, principal, mode, last_entry, entries, agents, held, .. }) =
            summary
        else {
            writeln!(out, "{BAD}{}{BAD:#}", inert(error.as_deref().unwrap_or_default()))?;
            continue;
        };
        let principal =
            principal.as_deref().map(|name| format!(", for {}", inert(name))).unwrap_or_default();
        let mode = if *mode == "observe" { " (observing)" } else { "" };
        writeln!(
            out,
            "{last_entry:.19}  {entries:7}  {agents:6}  {held:4}  {}{principal}{mode}",
            inert(agent)
        )?;
    }
    Ok(())
}
