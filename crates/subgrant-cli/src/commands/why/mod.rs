//! `subgrant why`: one decision, explained from the ledger alone.

mod change;
mod origin;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use subgrant::{Reason, Value};
use subgrant_core::entry::{Entry, Event};
use subgrant_core::state::State;
use subgrant_core::{NodeId, Text};

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::recording;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, inert};
use origin::Origin;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A ledger file, or a run id in the store
    ledger: PathBuf,
    /// The entry's number, as `view` and `tail` show it
    seq: u64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Explanation {
    seq: u64,
    event: &'static str,
    verdict: &'static str,
    node: String,
    /// The agents from the root down to the one that acted.
    chain: Vec<Text>,
    action: String,
    reasons: Vec<Cause>,
    /// For what was allowed: the grant, and every bound that it passed.
    passed: Vec<Origin>,
    approval: Option<Text>,
}

#[derive(Serialize)]
struct Cause {
    #[serde(flatten)]
    reason: Reason,
    imposed_by: Vec<Origin>,
    /// The smallest change that would lift it.
    change: String,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let (state, entry) = entry_at(&args.ledger, args.seq, shared)?;
    let explanation = explain(&state, &entry, args.seq).ok_or_else(|| {
        let (seq, event) = (args.seq, entry.event.name());
        Failure::usage(format!("entry {seq} is `{event}`, which decides no call or hand-off"))
    })?;
    let mut out = terminal::stdout();
    if args.json {
        writeln!(out, "{:#}", serde_json::to_value(explanation).map_err(Failure::usage)?)?;
    } else {
        show(&mut out, &explanation)?;
    }
    Ok(out.flush()?)
}

/// The entry at `seq`, and the state just after it.
fn entry_at(ledger: &Path, seq: u64, shared: &Shared) -> Result<(State, Entry)> {
    let (mut found, mut count) = (None, 0);
    let read = recording::read(ledger, shared, |state, entry| {
        count = state.entry_count();
        if count <= seq {
            return Ok(());
        }
        found = Some((state.clone(), entry.clone()));
        // What follows has no bearing, so the reading ends here.
        Err(Failure::silent(0))
    });
    let absent =
        || Failure::usage(format!("there is no entry {seq}: the ledger has {count}, from 0"));
    found.ok_or_else(|| read.err().unwrap_or_else(absent))
}

fn explain(state: &State, entry: &Entry, seq: u64) -> Option<Explanation> {
    let handoff = |agent: &str| format!("hand work to {agent}");
    let (node, call, child, reasons, approval): (NodeId, _, _, &[Reason], _) = match &entry.event {
        Event::Allow(it) => (it.id.node(), Some(&it.call), "", &it.would_deny, it.approval.clone()),
        Event::Deny(it) => (it.id.node(), Some(&it.call), "", &it.reasons, it.approval.clone()),
        Event::Spawn(it) => (it.parent, None, it.agent.as_str(), &it.would_deny, None),
        Event::SpawnDenied(it) => {
            (it.parent, None, it.agent.as_str(), std::slice::from_ref(&it.reason), None)
        }
        _ => return None,
    };
    let verdict = match (&entry.event, reasons.first()) {
        (Event::Allow(allow), _) if allow.unlisted => "ran unjudged",
        (_, None) => "allowed",
        (Event::Allow(_) | Event::Spawn(_), _) => "would be denied",
        (_, Some(reason)) if reason.code == subgrant::ReasonCode::ApprovalRequired => "held",
        _ => "denied",
    };
    let scene = origin::Scene {
        state,
        node: state.node(node)?,
        call,
        child,
        approval: approval.as_deref(),
    };
    let cause = |reason: &Reason| {
        let imposed_by = scene.imposers(reason);
        Cause {
            change: change::smallest(&scene, reason, &imposed_by),
            imposed_by,
            reason: reason.clone(),
        }
    };
    let mut chain: Vec<Text> = state.lineage(node).map(|node| node.agent.clone()).collect();
    chain.reverse();
    Some(Explanation {
        seq,
        event: entry.event.name(),
        verdict,
        node: node.name(state.id()),
        chain,
        action: call.map_or_else(
            || handoff(child),
            |call| format!("call {} ({})", call.tool.as_ref().unwrap_or(&call.scope), call.scope),
        ),
        reasons: reasons.iter().map(cause).collect(),
        passed: if verdict == "allowed" { scene.passed() } else { Vec::new() },
        approval,
    })
}

fn show(out: &mut impl Write, explanation: &Explanation) -> Result {
    let Explanation { seq, verdict, node, chain, action, reasons, passed, approval, .. } =
        explanation;
    let colour = if reasons.is_empty() { GOOD } else { BAD };
    let asked = inert(&format!("{} ({node}) asked to {action}", chain.join(" > ")));
    writeln!(out, "{BOLD}entry {seq}:{BOLD:#} {asked}: {colour}{verdict}{colour:#}")?;
    let row = |out: &mut dyn Write, label: &str, text: String| {
        writeln!(out, "  {DIM}{label:<10}{DIM:#}  {}", inert(&text))
    };
    for Cause { reason, imposed_by, change } in reasons {
        writeln!(out)?;
        row(out, "reason", reason.to_string())?;
        reason.constraint.iter().try_for_each(|rule| row(out, "rule", rule.to_string()))?;
        imposed_by.iter().try_for_each(|origin| row(out, "imposed by", origin.to_string()))?;
        for (label, value) in [("value", &reason.requested), ("limit", &reason.limit)] {
            if *value != Value::Null {
                row(out, label, value.to_string())?;
            }
        }
        row(out, "to allow", change.clone())?;
    }
    passed.iter().try_for_each(|origin| row(out, "within", origin.to_string()))?;
    Ok(approval.iter().try_for_each(|id| row(out, "approval", id.to_string()))?)
}
