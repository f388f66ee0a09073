//! `subgrant why`: one decision, explained from the ledger alone.

use std::io::Write;
use std::path::PathBuf;

use subgrant::Value;
use subgrant_analysis::{Explanation, Obstacle, why};

use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::options::Shared;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, inert};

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

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let explanation = why(Input::ledger(&args.ledger, shared), args.seq)?;
    let mut out = terminal::stdout();
    if args.json {
        writeln!(out, "{:#}", serde_json::to_value(explanation).map_err(Failure::usage)?)?;
    } else {
        show(&mut out, &explanation)?;
    }
    Ok(out.flush()?)
}

fn show(out: &mut impl Write, explanation: &Explanation) -> Result {
    let Explanation { seq, verdict, node, chain, action, reasons, passed, approval, marks, .. } =
        explanation;
    let colour = if reasons.is_empty() { GOOD } else { BAD };
    let asked = inert(&format!("{} ({node}) asked to {action}", chain.join(" > ")));
    writeln!(out, "{BOLD}entry {seq}:{BOLD:#} {asked}: {colour}{verdict}{colour:#}")?;
    let row = |out: &mut dyn Write, label: &str, text: String| {
        writeln!(out, "  {DIM}{label:<10}{DIM:#}  {}", inert(&text))
    };
    for Obstacle { reason, imposed_by, change, .. } in reasons {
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
    marks.iter().try_for_each(|mark| row(out, "marked", mark.to_string()))?;
    Ok(approval.iter().try_for_each(|id| row(out, "approval", id.to_string()))?)
}
