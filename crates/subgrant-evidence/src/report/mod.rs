//! One HTML page that needs no network.

mod authority;
mod drawing;
mod sections;

use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use subgrant_core::digest::Digest;
use subgrant_core::reason::inert;

use crate::keys::VerifyingKey;
use crate::story::{Agent, Story};
use crate::{Error, StoreError, Verdict, Verifier, output};

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = include_str!("report.js");

/// The most agents that are drawn and compared, beside those that failed a check.
const MOST_AGENTS: usize = 200;

impl Verifier {
    /// Verifies the file `ledger`, and writes a report to the file `page` whatever the verdict.
    pub fn report_file(
        &self,
        ledger: impl AsRef<Path>,
        page: impl AsRef<Path>,
    ) -> Result<Verdict, Error> {
        let ledger = ledger.as_ref();
        let file = File::open(ledger).map_err(|error| StoreError::at(ledger, &error))?;
        self.report(&ledger.display().to_string(), file, page)
    }

    /// As [`report_file`](Self::report_file), from a stream that errors call `name`.
    pub fn report(
        &self,
        name: &str,
        ledger: impl Read,
        page: impl AsRef<Path>,
    ) -> Result<Verdict, Error> {
        let (story, path) = (Story::read(self, name, ledger)?, page.as_ref());
        output::replace(path, |file| {
            let mut out = BufWriter::new(file);
            let written =
                write!(out, "{}", Page::of(&story, &self.keys)).and_then(|()| out.flush());
            Ok(written.map_err(|error| StoreError::at(path, &error))?)
        })?;
        Ok(story.verdict)
    }
}

struct Page<'a> {
    story: &'a Story,
    /// The keys that it was checked against.
    keys: &'a [VerifyingKey],
    /// For each agent, whether it is drawn.
    shown: Vec<bool>,
}

impl<'a> Page<'a> {
    fn of(story: &'a Story, keys: &'a [VerifyingKey]) -> Page<'a> {
        let shown = (0..story.agents.len()).map(|at| at < MOST_AGENTS).collect();
        let mut page = Page { story, keys, shown };
        let failing: Vec<usize> =
            page.all_agents().filter(|(_, a)| page.fails(a)).map(|(at, _)| at).collect();
        for place in failing {
            for place in std::iter::successors(Some(place), |at| story.agents.get(*at)?.parent) {
                page.shown.get_mut(place).into_iter().for_each(|shown| *shown = true);
            }
        }
        page
    }

    fn all_agents(&self) -> impl Iterator<Item = (usize, &'a Agent)> + use<'a> {
        self.story.agents.iter().enumerate()
    }

    fn agents(&self) -> impl Iterator<Item = (usize, &'a Agent)> {
        self.all_agents().filter(|(place, _)| self.is_shown(*place))
    }

    fn is_shown(&self, place: usize) -> bool {
        self.shown.get(place) == Some(&true)
    }

    fn name(&self, place: Option<usize>) -> &'a str {
        place.and_then(|place| self.story.agents.get(place)).map_or("", |agent| &agent.name)
    }

    fn fails(&self, agent: &Agent) -> bool {
        self.story
            .verdict
            .failures
            .iter()
            .any(|failure| failure.node.as_deref() == Some(&agent.node))
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let run = Html(self.story.verdict.chain_id.as_deref().unwrap_or("an unknown run"));
        // A browser hashes the script after turning CRLF, which a Windows checkout gives it, into LF.
        let script = SCRIPT.replace('\r', "");
        let script_hash = BASE64_STANDARD.encode(Digest::of(&[script.as_bytes()]).0);
        write!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'">
<title>Audit report: {run}</title>
<style>{STYLE}</style>
<main>
<header><p class="eyebrow">Delegation audit report</p><h1>{run}</h1>"#
        )?;
        self.facts(f)?;
        self.verdict(f)?;
        if !self.story.agents.is_empty() {
            self.tree(f)?;
            self.denials(f)?;
            self.budgets(f)?;
            self.authorities(f)?;
            self.timeline(f)?;
        }
        let version = env!("CARGO_PKG_VERSION");
        writeln!(
            f,
            "<footer>Made by subgrant {version}. This page is not itself signed: to rely on it, run \
             <code>subgrant verify</code> on the evidence and compare the head.</footer></main>\n\
             <script>{script}</script>\n</html>"
        )
    }
}

/// Text from outside, which stays text in an element or a quoted attribute.
struct Html<'a>(&'a str);

impl Display for Html<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        inert(self.0).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => fmt::Write::write_char(f, c),
        })
    }
}

/// `text`, cut to `most` characters.
fn clipped(text: &str, most: usize) -> String {
    let kept = text.chars().take(if text.chars().nth(most).is_some() { most - 1 } else { most });
    kept.chain(text.chars().nth(most).map(|_| '…')).collect()
}
