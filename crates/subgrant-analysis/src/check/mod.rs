//! What is doubtful in a policy, and what each agent ends up holding.

mod folders;
mod holdings;
mod idle;
mod lint;
mod never;
mod reach;

use std::fmt;

use serde::Serialize;
use subgrant::internal::source::Fault;
use subgrant::{Authority, Policy, Store, Text};

use crate::{Error, PolicySource};

/// Loads a policy, and looks for what is unlikely to be what was meant.
///
/// `store` is not opened: its place tells which grants could reach it. A policy that does not load
/// is an [`Error::Policy`].
///
/// ```
/// use subgrant::Store;
/// use subgrant_analysis::{PolicySource, check};
///
/// let policy = PolicySource::parse("
/// version: 1
/// root: triage
/// tools: {lookup: crm.read}
/// agents:
///   triage: {scopes: [crm.reed]}
/// ")?;
/// let checked = check(&policy, &Store::memory())?;
/// assert_eq!((checked.warnings[0].code, checked.warnings[0].line), ("unused_scope", Some(6)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn check(source: &PolicySource, store: &Store) -> Result<Checked, Error> {
    let policy = source.compile_at(source.home.as_deref())?;
    let (holdings, is_complete) = holdings::walk(policy.compiled());
    let found = lint::warnings(
        &policy.as_written(),
        &source.document,
        &holdings,
        is_complete,
        store.path(),
    );
    let warnings = found.into_iter().map(|(code, fault)| Warning::new(code, &fault)).collect();
    Ok(Checked { policy, warnings, holdings, is_complete })
}

/// What [`check()`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// The policy, ready for a gate.
    pub policy: Policy,
    /// What is doubtful, in the order of the file.
    pub warnings: Vec<Warning>,
    /// What each agent holds, down each chain of hand-offs that gives it something different.
    pub holdings: Vec<Holding>,
    /// False if there were more chains than could be listed or checked.
    pub is_complete: bool,
}

/// What one agent holds at the end of one chain of hand-offs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Holding {
    /// The agents from the root down to this one.
    pub chain: Vec<Text>,
    /// What is left of its request.
    pub authority: Authority,
}

impl Holding {
    /// The last agent of the chain.
    pub fn agent(&self) -> &str {
        self.chain.last().map_or("", Text::as_str)
    }
}

/// Something that loads, but is unlikely to be what was meant. Its `Display` quotes the line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for its kind, such as `unused_scope` or `never_passes`.
    pub code: &'static str,
    /// The file, as it was named.
    pub file: String,
    /// From 1. None if the policy was given as a value.
    pub line: Option<u32>,
    /// From 1, in characters.
    pub column: Option<u32>,
    /// What is doubtful. Its wording is not stable.
    pub message: String,
    #[serde(skip)]
    shown: String,
}

impl Warning {
    fn new(code: &'static str, fault: &Fault) -> Warning {
        let (line, column) = fault.at.map(|at| (at.line, at.column)).unzip();
        let (file, message) = (fault.file.clone(), fault.message.clone());
        Warning { code, file, line, column, message, shown: fault.to_string() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
