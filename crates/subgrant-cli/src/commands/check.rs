//! `subgrant check`: what is wrong or doubtful in a policy, and what each agent ends up holding.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use subgrant::internal::source::Fault;
use subgrant::{Policy, PolicyError};
use subgrant_analysis::{Checked, Error, Holding, check};
use subgrant_core::authority::Parts;

use crate::advice;
use crate::failure::{Failure, Result, print_fault};
use crate::options::Shared;
use crate::rules;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, inert, inert_lines};

/// The most chains of hand-offs that are each shown in full.
const MOST_SHOWN: usize = 40;

/// A rule of more bytes than this is written out only for the first agent that holds it.
const LONG_RULE: usize = 200;

/// Each long rule that has been written out, and the chain that it was shown under.
type Shown = HashMap<String, String>;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy file [default: that of --policy]
    #[arg(value_name = "POLICY")]
    file: Option<PathBuf>,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let path = args.file.unwrap_or_else(|| shared.policy_path());
    let source = match shared.source(&path) {
        Ok(source) => source,
        Err(error) => return refuse(&error, args.json),
    };
    let Checked { policy, warnings, holdings, is_complete, .. } =
        match check(&source, &shared.store()?) {
            Ok(checked) => checked,
            Err(Error::Policy(error)) => return refuse(&error, args.json),
            Err(error) => return Err(error.into()),
        };
    let is_ok = warnings.is_empty() || !args.strict;

    let mut out = terminal::stdout();
    if args.json {
        let held =
            |h: &Holding| json!({"agent": h.agent(), "chain": h.chain, "authority": h.authority.0});
        let agents: Vec<Value> = holdings.iter().map(held).collect();
        let (approvers, quotas) = (&policy.compiled().approvers, &policy.compiled().quotas);
        let report = json!({
            "ok": is_ok, "errors": [], "warnings": warnings, "agents": agents,
            "approvers": approvers, "quotas": quotas,
        });
        writeln!(out, "{report:#}")?;
    } else {
        show_all(&mut out, &holdings, &policy)?;
        if !is_complete {
            writeln!(
                out,
                "{DIM}There are more chains of hand-offs than are listed or checked.{DIM:#}"
            )?;
        }
        show_quotas(&mut out, &policy)?;
        show_own_tools(&mut out, &policy)?;
        show_approvers(&mut out, &policy)?;
        for warning in &warnings {
            writeln!(out, "\n{BAD}warning:{BAD:#} {}", inert_lines(&warning.to_string()))?;
        }
        let (name, compiled) = (inert(&path.display().to_string()), policy.compiled());
        let counts = [
            (compiled.agents.len(), "agent"),
            (compiled.tools.len(), "tool"),
            (warnings.len(), "warning"),
        ];
        let counts = counts.map(|(n, noun)| format!("{n} {noun}{}", if n == 1 { "" } else { "s" }));
        writeln!(out, "\n{GOOD}{name} loads{GOOD:#}: {}", counts.join(", "))?;
    }
    out.flush()?;
    if is_ok { Ok(()) } else { Err(Failure::silent(2)) }
}

fn show_quotas(out: &mut impl Write, policy: &Policy) -> Result {
    let quotas = &policy.compiled().quotas;
    if !quotas.is_empty() {
        writeln!(out, "{BOLD}Quotas, across all runs{BOLD:#}")?;
    }
    for (name, quota) in quotas {
        writeln!(
            out,
            "  {DIM}{name:<10}{DIM:#}  {}",
            inert(&policy.with_names(&quota.to_string()))
        )?;
    }
    Ok(())
}

/// Names the tools whose meaning the upper policy leaves to the lower, for a reviewer to read.
fn show_own_tools(out: &mut impl Write, policy: &Policy) -> Result {
    let compiled = policy.compiled();
    let Some(within) = &compiled.within else { return Ok(()) };
    let own = compiled.tools.iter().filter(|(name, _)| within.policy.tool(name).is_none());
    let own: Vec<String> = own.map(|(name, tool)| format!("{name} ({})", tool.scope)).collect();
    if !own.is_empty() {
        let own = inert(&own.join(", "));
        writeln!(out, "\nThe upper policy leaves the meaning of these tools to this one: {own}")?;
    }
    Ok(())
}

fn show_approvers(out: &mut impl Write, policy: &Policy) -> Result {
    let Some(approvers) = &policy.compiled().approvers else { return Ok(()) };
    writeln!(out, "\n{BOLD}approvers{BOLD:#}")?;
    for key in &approvers.keys {
        writeln!(out, "  the key {key}")?;
    }
    if approvers.not_self {
        writeln!(out, "  never the run's own principal")?;
    }
    Ok(())
}

fn refuse(error: &PolicyError, as_json: bool) -> Result {
    let failure = Failure::silent(if error.is_unreadable() { 1 } else { 2 });
    if as_json {
        let code = if error.is_unreadable() { "unreadable" } else { "refused" };
        let errors: Vec<Value> =
            error.faults().iter().map(|fault| described(code, fault)).collect();
        let report =
            json!({"ok": false, "errors": errors, "warnings": [], "agents": [], "quotas": {}});
        let mut out = terminal::stdout();
        writeln!(out, "{report:#}")?;
        out.flush()?;
        return Err(failure);
    }
    let step = print_fault(&error.to_string())?;
    Err(failure.next(advice::for_policy(error).or(step)))
}

fn described(code: &str, Fault { file, at, message, .. }: &Fault) -> Value {
    let (line, column) = at.map(|at| (at.line, at.column)).unzip();
    json!({"code": code, "file": file, "line": line, "column": column, "message": message})
}

/// Past [`MOST_SHOWN`], each agent is shown once, by its shortest chain.
fn show_all(out: &mut impl Write, holdings: &[Holding], policy: &Policy) -> Result {
    let mut shown = Shown::new();
    if holdings.len() <= MOST_SHOWN {
        return holdings.iter().try_for_each(|holding| show(out, holding, policy, &mut shown));
    }
    let mut chains: HashMap<&str, usize> = HashMap::new();
    for holding in holdings {
        *chains.entry(holding.agent()).or_default() += 1;
    }
    for holding in holdings {
        let Some(count) = chains.remove(holding.agent()) else { continue };
        show(out, holding, policy, &mut shown)?;
        if count > 1 {
            let more = count - 1;
            writeln!(
                out,
                "  {DIM}Other chains that give it something else: {more}. `--json` lists them.{DIM:#}"
            )?;
        }
    }
    Ok(())
}

fn show(out: &mut impl Write, holding: &Holding, policy: &Policy, shown: &mut Shown) -> Result {
    let Parts { scopes, hands_down, blocks, ceilings, ttl } = holding.authority.0.parts();
    let chain = holding.chain.join(" > ");
    writeln!(out, "{BOLD}{}{BOLD:#}", inert(&chain))?;
    let mut row = |label: &str, text: String| match text.as_str() {
        "" => Ok(()),
        text => writeln!(out, "  {DIM}{label:<10}{DIM:#}  {}", inert(&policy.with_names(text))),
    };
    row("uses", if scopes.is_empty() { "nothing".into() } else { scopes.to_string() })?;
    row("hands down", hands_down.to_string())?;
    for line in rules::lines(blocks) {
        if let Some((first, (scope, _))) = shown.get(&line).zip(line.split_once(": ")) {
            row("rule", format!("{scope}: as under {first}"))?;
            continue;
        }
        if line.len() > LONG_RULE {
            shown.insert(line.clone(), chain.clone());
        }
        row("rule", line)?;
    }
    row("limits", ceilings.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))?;
    Ok(row("ttl", ttl.map(|seconds| format!("{seconds}s")).unwrap_or_default())?)
}
