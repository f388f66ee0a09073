//! The report's verdict and tables.

use std::collections::HashMap;
use std::fmt::{self, Formatter};

use subgrant_core::reason::inert;

use super::{Html, Page, clipped};
use crate::Finding;
use crate::story::{Budget, Kind, Row};
use crate::verdict::counted;

/// The most kinds of refusal that are listed.
const MOST_DENIALS: usize = 200;

/// The most characters of one cell.
const CELL: usize = 600;

impl Page<'_> {
    pub(super) fn facts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let story = self.story;
        let moment = |row: Option<&Row>| Some(row?.time.as_ref()?.get(..19)?.replace('T', " "));
        let span = moment(story.rows.first()).zip(moment(story.rows.last()));
        let facts = [
            ("Principal", story.principal.as_deref().map(String::from)),
            ("From", span.as_ref().map(|(from, _)| format!("{from} UTC"))),
            ("To", span.as_ref().map(|(_, to)| format!("{to} UTC"))),
            ("Mode", story.mode.as_deref().map(String::from)),
            ("Format", story.verdict.format.map(String::from)),
        ];
        f.write_str("<dl class=facts>")?;
        for (label, value) in facts {
            value
                .iter()
                .try_for_each(|value| write!(f, "<div><dt>{label}<dd>{}</div>", Html(value)))?;
        }
        f.write_str("</dl></header>\n")
    }

    pub(super) fn verdict(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verdict = &self.story.verdict;
        let (class, title, lead) = self.headline();
        write!(f, "<section id=verdict class='verdict {class}'><h2>{title}</h2><p>{lead}</p>")?;
        findings(f, "Failures", &verdict.failures)?;
        findings(f, "Warnings", &verdict.warnings)?;
        if verdict.unlisted > 0 {
            write!(f, "<p>And {} more.</p>", verdict.unlisted)?;
        }
        findings(f, "What this does not establish", &verdict.not_established)?;
        f.write_str("<dl class=custody>")?;
        for (label, value) in
            verdict.summary().iter().filter(|(label, _)| !["run", "holds"].contains(label))
        {
            write!(f, "<dt>{label}<dd><code>{}</code>", Html(value))?;
        }
        for key in self.keys {
            write!(f, "<dt>given key<dd><code>{} {}</code>", key.algorithm(), key.thumbprint())?;
        }
        f.write_str("</dl></section>\n<ul class=tiles>")?;
        let count = |kind| self.story.rows.iter().filter(|row| row.kind == kind).count() as u64;
        let tiles = [
            (verdict.entries, "Entries"),
            (verdict.nodes, "Agents"),
            (count(Kind::Allowed), "Calls allowed"),
            (count(Kind::Denied), "Refused"),
            (count(Kind::Held), "Held for a person"),
            (count(Kind::Revoked), "Revocations"),
        ];
        tiles.iter().try_for_each(|(count, label)| write!(f, "<li><b>{count}</b>{label}"))?;
        f.write_str("</ul>\n")
    }

    /// The verdict's class, title and lead. It is green only if nothing qualifies it.
    fn headline(&self) -> (&'static str, &'static str, &'static str) {
        let verdict = &self.story.verdict;
        let lacks = |reason| verdict.not_established.iter().any(|gap| gap.reason == reason);
        match verdict.word() {
            "TAMPERED" => (
                "bad",
                "Failed: the record was altered",
                "What follows cannot be relied on. Nothing after a break in the hash chain is shown.",
            ),
            _ if !verdict.ok => ("bad", "Failed", "The record does not pass every check."),
            _ if !verdict.warnings.is_empty() => (
                "warn",
                "Accepted, with warnings",
                "The hash chain holds, and the record shows faults that attenu-guard's own verifier lets pass.",
            ),
            _ if lacks("observe_mode") => (
                "warn",
                "Recorded, but not enforced",
                "The hash chain holds. The run was only observed, so calls ran whatever a policy said of them.",
            ),
            _ if verdict.signed_through.is_none() => (
                "warn",
                "Consistent, but no signature was checked",
                "The hash chain holds and every check on hand-offs and calls passed. Nothing here shows who wrote it.",
            ),
            _ if lacks("unsigned_tail") => (
                "warn",
                "Consistent, but signed only in part",
                "The hash chain holds and every check on hand-offs and calls passed. The last entries bear no signature.",
            ),
            _ => (
                "good",
                "Verified",
                "The signature and the hash chain hold. No agent held more than its parent, and each call that was checked lay within its agent's authority.",
            ),
        }
    }

    pub(super) fn budgets(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.agents().all(|(_, agent)| agent.budgets.is_empty()) {
            return Ok(());
        }
        f.write_str(
            "<section id=budgets><h2>Budgets</h2><p class=lead>Each total counts the agent and all below it.</p>\
             <div class=panel><table><thead><tr><th>Agent<th>Budget<th class=number>Used<th class=number>Limit<th class=wide>Share used<tbody>",
        )?;
        for (_, agent) in self.agents() {
            let parent = agent.parent.and_then(|place| self.story.agents.get(place));
            // A parent's budget that the agent never drew on would look like room of its own.
            let is_idle_copy = |own: &Budget| {
                let mut above = parent.iter().flat_map(|parent| &parent.budgets);
                own.used == 0.0 && above.any(|b| b.field == own.field && b.limit == own.limit)
            };
            for budget in agent.budgets.iter().filter(|budget| !is_idle_copy(budget)) {
                let share =
                    if budget.limit > 0.0 { (budget.used / budget.limit).min(1.0) } else { 1.0 };
                let class = if budget.used > budget.limit {
                    "bad"
                } else if share >= 0.9 {
                    "warn"
                } else {
                    ""
                };
                let (name, field, percent) =
                    (Html(&agent.name), Html(&budget.field), share * 100.0);
                writeln!(
                    f,
                    "<tr><td class=agent>{name}<td><code>{field}</code><td class=number>{}<td class=number>{}\
                     <td><div class='meter {class}' title='{percent:.0}%'><i style='width:{percent:.1}%'></i></div>",
                    budget.used, budget.limit
                )?;
            }
        }
        f.write_str("</table></div></section>\n")
    }

    pub(super) fn denials(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (mut places, mut groups) = (HashMap::new(), Vec::<(&Row, u64)>::new());
        for row in self.story.rows.iter().filter(|row| row.is_refusal()) {
            let place = *places.entry((row.agent, &row.what, &row.reason)).or_insert(groups.len());
            match groups.get_mut(place) {
                Some((_, count)) => *count += 1,
                None => groups.push((row, 1)),
            }
        }
        f.write_str("<section id=denials><h2>Refusals</h2>")?;
        if groups.is_empty() {
            return f.write_str("<p class=lead>Nothing was refused.</p></section>\n");
        }
        f.write_str(
            "<p class=lead>The first of each kind, and how often it happened.</p><div class=panel><table>\
             <thead><tr><th>Entry<th>Agent<th>Attempt<th class=wide>Why<th class=number>Times<tbody>",
        )?;
        for (row, count) in groups.iter().take(MOST_DENIALS) {
            let (class, word) = badge(row.kind);
            writeln!(
                f,
                "<tr><td>{}<td class=agent>{}<td><code>{}</code><small>{}</small><td><span class='badge {class}'>{word}</span> \
                 <code>{}</code><small>{}</small><td class=number>{count}",
                link(row.seq),
                Html(self.name(row.agent)),
                Html(&clipped(&row.what, CELL)),
                Html(&clipped(&row.detail, CELL)),
                Html(row.reason.as_deref().unwrap_or_default()),
                Html(&clipped(&row.why, CELL)),
            )?;
        }
        f.write_str("</table></div>")?;
        if let Some(more) = groups.len().checked_sub(MOST_DENIALS).filter(|more| *more > 0) {
            write!(
                f,
                "<p class=lead>The timeline has {}.</p>",
                counted(more as u64, "more kind", "more kinds")
            )?;
        }
        f.write_str("</section>\n")
    }

    /// The rows go in as data, and the script lays out one page of them at a time.
    pub(super) fn timeline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("<section id=timeline><h2>Timeline</h2>")?;
        self.lanes(f)?;
        f.write_str(
            "<div class=controls><input id=search type=search placeholder='Filter by agent, scope, tool or reason' aria-label=Filter>\
             <label><input id=refusals type=checkbox> Refusals only</label><output id=range></output>\
             <button id=earlier>Earlier</button><button id=later>Later</button></div>\
             <noscript><p class=lead>The list of entries needs JavaScript. <code>subgrant view</code> prints them too.</p></noscript>\
             <div class=panel><table><thead><tr><th>Entry<th>Time (UTC)<th>Agent<th>Result<th class=wide>What<tbody id=rows></table></div>\
             </section>\n<script id=data type=application/json>[",
        )?;
        let failing =
            |seq| self.story.verdict.failures.iter().any(|failure| failure.seq == Some(seq));
        for (index, row) in self.story.rows.iter().enumerate() {
            let (class, word) = if failing(row.seq) { ("bad", "fails") } else { badge(row.kind) };
            let why = [row.reason.as_deref(), Some(&row.why), row.outcome.as_deref()];
            let why = why
                .into_iter()
                .flatten()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(": ");
            let texts = [
                row.clock().unwrap_or_default(),
                self.name(row.agent),
                &row.what,
                &row.detail,
                &why,
            ];
            let cells = (
                row.seq,
                u8::from(row.is_refusal()),
                class,
                word,
                texts.map(|text| inert(&clipped(text, CELL))),
            );
            // With no `<`, nothing can end the element.
            let json =
                serde_json::to_string(&cells).map_err(|_| fmt::Error)?.replace('<', "\\u003c");
            write!(f, "{}\n{json}", if index > 0 { "," } else { "" })?;
        }
        f.write_str("]</script>\n")
    }
}

/// The class and the word for a kind of row.
pub(super) fn badge(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Allowed => ("good", "allowed"),
        Kind::Unenforced => ("warn", "unenforced"),
        Kind::Denied => ("bad", "denied"),
        Kind::Held => ("warn", "held"),
        Kind::Started => ("info", "started"),
        Kind::Revoked => ("bad", "revoked"),
        Kind::Note => ("", ""),
    }
}

pub(super) fn link(seq: u64) -> String {
    format!("<a href='#entry-{seq}'>{seq}</a>")
}

fn findings(f: &mut Formatter<'_>, heading: &str, all: &[Finding]) -> fmt::Result {
    if all.is_empty() {
        return Ok(());
    }
    write!(f, "<h3>{heading}</h3><ul>")?;
    for finding in all {
        let place = finding.seq.map(|seq| format!("Entry {}: ", link(seq))).unwrap_or_default();
        writeln!(f, "<li>{place}{} <code>{}</code>", Html(&finding.detail), finding.reason)?;
    }
    f.write_str("</ul>")
}
