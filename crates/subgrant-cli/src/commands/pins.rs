//! `subgrant pins`: reviewing the MCP tools that have changed since the proxy pinned them.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use subgrant_core::reason::quoted;
use subgrant_mcp::{Change, Pins};

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, inert};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Show how each changed tool differs from its pin, and exit with 2 if any does
    Diff(Selection),
    /// Show how each changed tool differs, and pin it as it now is. At a terminal, ask first
    Accept(Selection),
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The file of pins [default: pins.json in the store]
    file: Option<PathBuf>,
    /// The same, as the proxy is given it
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    pins: Option<PathBuf>,
    /// Only this tool, by its name in the policy
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let (Args::Diff(selection) | Args::Accept(selection)) = &args;
    let (pins, changes) = select(selection, shared)?;
    let mut out = terminal::stdout();
    if changes.is_empty() {
        writeln!(out, "No tool has changed.")?;
    }
    for change in &changes {
        show(&mut out, change)?;
        // A change that could not be shown must not be accepted.
        out.flush()?;
        if matches!(args, Args::Accept(_)) && is_confirmed(&mut out)? {
            pins.accept(change).map_err(Failure::usage)?;
            writeln!(out, "Accepted. A client shows it again when it next lists its tools.")?;
        }
        writeln!(out)?;
    }
    out.flush()?;
    if matches!(args, Args::Diff(_)) && !changes.is_empty() {
        return Err(Failure::silent(2));
    }
    Ok(())
}

fn select(selection: &Selection, shared: &Shared) -> Result<(Pins, Vec<Change>)> {
    let file = match selection.file.as_ref().or(selection.pins.as_ref()) {
        Some(file) => file.clone(),
        None => Pins::default_file(&shared.store()?, &shared.policy_path()),
    };
    if !file.exists() {
        let file = file.display();
        return Err(Failure::usage(format!("there is no {file}: name the proxy's --pins file")));
    }
    let pins = Pins::open(&file).map_err(Failure::usage)?;
    let mut changes = pins.changes().map_err(Failure::usage)?;
    let wanted = &selection.tool;
    if let Some(tool) = wanted.iter().find(|tool| changes.iter().all(|it| it.tool != **tool)) {
        return Err(Failure::usage(format!("no change of {} is waiting", quoted(tool))));
    }
    changes.retain(|change| wanted.is_empty() || wanted.contains(&change.tool));
    Ok((pins, changes))
}

fn show(out: &mut impl Write, change: &Change) -> Result {
    let news = if change.pinned.is_null() { "is new" } else { "has changed" };
    writeln!(out, "{BOLD}{} {news}:{BOLD:#}", inert(&change.tool))?;
    let [old, new] = [&change.pinned, &change.listed]
        .map(|it| if it.is_null() { String::new() } else { format!("{it:#}\n") });
    // Past its time, the comparison shows more lines as changed, and never fewer.
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
    for group in diff.grouped_ops(3) {
        for line in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let (sign, style) = match line.tag() {
                ChangeTag::Delete => ('-', BAD),
                ChangeTag::Insert => ('+', GOOD),
                ChangeTag::Equal => (' ', DIM),
            };
            writeln!(out, "{style}{sign} {}{style:#}", inert(line.value().trim_end_matches('\n')))?;
        }
    }
    Ok(())
}

fn is_confirmed(out: &mut impl Write) -> Result<bool> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Ok(true);
    }
    write!(out, "Accept this change? [y/N] ")?;
    out.flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
