//! `subgrant view`

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use subgrant::evidence::Verifier;
use subgrant::internal::story::{Agent, Kind, Row, Story};
use subgrant_core::authority::Parts;
use subgrant_core::reason::quoted;

use super::verify::ending;
use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::options::Shared;
use crate::rules;
use crate::terminal::{BAD, BOLD, DIM, GOOD, inert, stdout};

const CAUTION: Style = AnsiColor::Yellow.on_default();

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A ledger, a bundle, or the id of a run in the store
    ledger: PathBuf,
    /// Show only what this agent did, by its name or node
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Show only what was refused or held, or would have been
    #[arg(long, visible_alias = "denied")]
    denials: bool,
    /// Print the agents, the rows and the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let input = Input::open(&args.ledger, shared)?;
    // Looking at a live or observed run is no audit of it.
    let verifier = Verifier::new().open(true).allow_unenforced(true);
    let mut story = Story::read(&verifier, &input.name(), input)?;
    let wanted = filter(&mut story, &args)?;

    let mut out = stdout();
    if args.json {
        serde_json::to_writer_pretty(&mut out, &story).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        print(&mut out, &story, &wanted, args.denials)?;
    }
    out.flush()?;
    ending(&story.verdict)
}

/// Drops the rows that were not asked for, and says of each agent whether it was.
fn filter(story: &mut Story, args: &Args) -> Result<Vec<bool>> {
    let is_named = |agent: &Agent, name: &String| agent.name == *name || agent.node == *name;
    if let Some(name) =
        args.agent.iter().find(|name| !story.agents.iter().any(|a| is_named(a, name)))
    {
        return Err(Failure::usage(format!("the ledger has no agent {}", quoted(name)))
            .next("leave out --agent to see them all."));
    }
    let is_wanted =
        |agent| args.agent.is_empty() || args.agent.iter().any(|name| is_named(agent, name));
    let wanted: Vec<bool> = story.agents.iter().map(is_wanted).collect();
    story.rows.retain(|row| {
        row.agent.map_or(args.agent.is_empty(), |at| wanted.get(at) == Some(&true))
            && (row.is_refusal() || !args.denials)
    });
    Ok(wanted)
}

fn print(out: &mut impl Write, story: &Story, wanted: &[bool], brief: bool) -> io::Result<()> {
    heading(out, story)?;
    let mut rows: HashMap<Option<usize>, Vec<&Row>> = HashMap::new();
    // A hand-off shows as its child.
    for row in story.rows.iter().filter(|row| row.kind != Kind::Started && row.what != "checkpoint")
    {
        rows.entry(row.agent).or_default().push(row);
    }
    let roots = story.agents.iter().enumerate().filter(|(_, agent)| agent.parent.is_none());
    let mut stack: Vec<(usize, usize)> = roots.rev().map(|(place, _)| (place, 0)).collect();
    while let Some((place, depth)) = stack.pop() {
        let Some(agent) = story.agents.get(place) else { continue };
        stack.extend(agent.children.iter().rev().map(|child| (*child, depth + 1)));
        let own = rows.remove(&Some(place)).unwrap_or_default();
        if wanted.get(place) == Some(&true) && !(brief && own.is_empty()) {
            let indent = "    ".repeat(depth.min(32));
            introduce(out, &indent, agent, brief)?;
            list(out, &format!("{indent}  "), &own)?;
        }
    }
    list(out, "", &rows.remove(&None).unwrap_or_default())?;

    let verdict = &story.verdict;
    let (style, word) = (if verdict.ok { GOOD } else { BAD }, verdict.word());
    writeln!(
        out,
        "\naudit chain: {} events · verification: {style}{word}{style:#}",
        verdict.entries
    )?;
    let findings = verdict.failures.iter().chain(&verdict.warnings);
    findings
        .into_iter()
        .try_for_each(|finding| writeln!(out, "  - {}", inert(&finding.to_string())))
}

fn heading(out: &mut impl Write, story: &Story) -> io::Result<()> {
    let Some(run) = &story.verdict.chain_id else { return Ok(()) };
    let date = story.rows.first().and_then(|row| row.time.as_deref()?.get(..10));
    let facts = [
        Some(format!("run {run}")),
        story.principal.as_ref().map(|principal| format!("for {principal}")),
        story
            .mode
            .as_ref()
            .filter(|mode| *mode == "observe")
            .map(|_| "observed, not enforced".into()),
        date.map(|date| format!("from {date}, times in UTC")),
    ];
    writeln!(
        out,
        "{DIM}{}{DIM:#}",
        inert(&facts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    )
}

fn introduce(out: &mut impl Write, indent: &str, agent: &Agent, brief: bool) -> io::Result<()> {
    let role = match agent.parent {
        None => "  [root]".into(),
        Some(_) if agent.task.is_empty() => String::new(),
        Some(_) => format!("  «{}»", inert(&agent.task)),
    };
    let ended = agent.ended.map(|how| format!(", {how}")).unwrap_or_default();
    let (name, node) = (inert(&agent.name), inert(&agent.node));
    writeln!(out, "{indent}{BOLD}{name}{BOLD:#}{role}  {DIM}{node}{ended}{DIM:#}")?;
    if brief {
        return Ok(());
    }
    if let Some(authority) = &agent.authority {
        let Parts { scopes, hands_down, blocks, ceilings, ttl } = authority.parts();
        let mut holds = vec![format!("scopes [{scopes}]")];
        holds.extend((!hands_down.is_empty()).then(|| format!("hands down [{hands_down}]")));
        holds.extend(ceilings.iter().map(ToString::to_string));
        holds.extend(ttl.map(|seconds| format!("ttl {seconds}s")));
        writeln!(out, "{indent}  {DIM}holds {}{DIM:#}", inert(&holds.join(", ")))?;
        for line in rules::lines(blocks) {
            writeln!(out, "{indent}  {DIM}rule  {}{DIM:#}", inert(&line))?;
        }
    }
    agent.budgets.iter().try_for_each(|budget| {
        writeln!(out, "{indent}  used {} of {} {}", budget.used, budget.limit, inert(&budget.field))
    })
}

/// Prints rows, each run of alike ones as its first and a count.
fn list(out: &mut impl Write, indent: &str, rows: &[&Row]) -> io::Result<()> {
    let alike = |a: &&Row, b: &&Row| {
        (a.kind, &a.what, &a.detail, &a.why, &a.outcome)
            == (b.kind, &b.what, &b.detail, &b.why, &b.outcome)
    };
    for group in rows.chunk_by(alike) {
        let Some(row) = group.first() else { continue };
        let (style, mark) = match row.kind {
            Kind::Allowed => (GOOD, " ✓"),
            Kind::Denied => (BAD, " ✗"),
            Kind::Held => (CAUTION, " held"),
            Kind::Unenforced => (CAUTION, " ran unenforced"),
            Kind::Revoked => (BAD, ""),
            Kind::Started | Kind::Note => (Style::new(), ""),
        };
        let time = row.clock().map(|time| format!(" {}", inert(time))).unwrap_or_default();
        let reason =
            row.reason.as_ref().map(|code| format!(" {}", inert(code))).unwrap_or_default();
        let what = inert(&row.what);
        write!(
            out,
            "{indent}{DIM}#{:<3}{time}{DIM:#} · {style}{what}{mark}{reason}{style:#}",
            row.seq
        )?;
        let repeats = (group.len() > 1).then(|| format!("×{}", group.len()));
        let rest = [Some(&*row.detail), Some(&row.why), row.outcome.as_deref(), repeats.as_deref()];
        for part in rest.into_iter().flatten().filter(|part| !part.is_empty()) {
            write!(out, " · {}", inert(part))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
