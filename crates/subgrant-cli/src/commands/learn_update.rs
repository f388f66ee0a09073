//! `subgrant learn --update`: the edited policy, and what a person should know before using it.

use std::io::Write;
use std::path::Path;

use subgrant_analysis::{LeftOut, Updated};

use crate::failure::Result;
use crate::terminal::inert;

/// Prints or saves the text. All else goes to standard error.
pub(super) fn deliver(updated: &Updated, output: Option<&Path>) -> Result {
    let mut kept = None;
    match output {
        Some(file) => kept = updated.save(file)?,
        None => std::io::stdout().write_all(updated.text.as_bytes())?,
    }

    let mut out = anstream::stderr();
    let Updated { changed_lines, diff, approved, let_through, left_out, .. } = updated;
    if changed_lines.is_empty() {
        writeln!(out, "Nothing to propose.")?;
    } else {
        for line in changed_lines.lines() {
            writeln!(out, "{}", inert(line))?;
        }
        writeln!(out)?;
        super::diff::show(&mut out, diff)?;
    }
    let (left, already) = (left_out.len(), approved - let_through - left_out.len() as u64);
    writeln!(
        out,
        "Approved calls: {approved}. Let through by the edit: {let_through}. Passing already: \
         {already}. Left out: {left}."
    )?;
    for LeftOut { run, seq, chain, tool, reason, .. } in left_out {
        let line = format!("{run} entry {seq}, {} calls {tool}: {reason}", chain.join(" > "));
        writeln!(out, "  {}", inert(&line))?;
    }

    let name = |path: &Path| inert(&path.display().to_string());
    if let Some(file) = output.filter(|_| !changed_lines.is_empty() || kept.is_some()) {
        let kept = kept.map(|kept| format!(" The earlier file is now {}.", name(&kept)));
        writeln!(out, "Wrote {}.{}", name(file), kept.unwrap_or_default())?;
    }
    Ok(())
}
