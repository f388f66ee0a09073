//! What verification found, and what it could not.

use std::fmt;

use serde::Serialize;
use subgrant_core::reason::quoted;

/// The most failures, and the most warnings, that are listed for any one reason.
const MOST_LISTED: usize = 100;

/// The result of verifying a ledger or a bundle. It serializes to what `verify --json` prints.
///
/// ```
/// # use subgrant_evidence::Verifier;
/// let verdict = Verifier::new().verify(std::io::empty())?;
/// assert!(!verdict.ok);
/// assert_eq!(verdict.failures[0].reason, "empty");
/// // Even a ledger that passes does not prove everything.
/// assert_eq!(verdict.not_established[0].reason, "no_key");
/// # Ok::<(), subgrant_evidence::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Verdict {
    /// Whether every check passed. Read `not_established` too.
    pub ok: bool,
    /// `subgrant/1`, `subgrant/2` or `attenu-guard`, if there is an entry to tell by.
    pub format: Option<&'static str>,
    /// Whether it is a bundle rather than a ledger.
    pub bundle: bool,
    /// The run's id.
    pub chain_id: Option<String>,
    /// How many entries were read.
    pub entries: u64,
    /// The hash of the last of them.
    pub head: Option<String>,
    /// How many agents they started.
    pub nodes: u64,
    /// How many allowed calls were decided again.
    pub actions_checked: u64,
    /// How many calls and hand-offs were refused.
    pub denials: u64,
    /// Whether it ends in a seal. `signed_through` says whether a given key made that.
    pub sealed: bool,
    /// The last entry that a given key vouches for, with all before it.
    pub signed_through: Option<u64>,
    /// The entries that a trusted witness signed.
    pub witness_signed: Vec<u64>,
    /// For a redacted bundle, the head that it says its source had.
    pub source_head: Option<String>,
    /// What does not hold.
    pub failures: Vec<Finding>,
    /// What is wrong in a file of attenu-guard's that its own verifier accepts.
    pub warnings: Vec<Finding>,
    /// How many more failures and warnings there are than are listed.
    pub unlisted: u64,
    /// What this evidence does not show, one way or the other.
    pub not_established: Vec<Finding>,
}

/// One failure, warning or gap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name: attenu-guard's, where it has one.
    pub reason: &'static str,
    /// The position of the entry, if it bears on one.
    pub seq: Option<u64>,
    /// The entry's node, if it has one.
    pub node: Option<String>,
    /// The same in words, which are not stable.
    pub detail: String,
}

impl Finding {
    pub(crate) fn new(reason: &'static str, detail: impl Into<String>) -> Finding {
        Finding { reason, seq: None, node: None, detail: detail.into() }
    }

    pub(crate) fn at(self, seq: u64) -> Finding {
        Finding { seq: Some(seq), ..self }
    }

    pub(crate) fn on(self, node: Option<String>) -> Finding {
        Finding { node, ..self }
    }
}

#[doc(hidden)]
impl From<subgrant_core::entry::Fault> for Finding {
    fn from(fault: subgrant_core::entry::Fault) -> Finding {
        Finding::new(fault.reason, fault.detail)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(seq) = self.seq {
            write!(f, "entry {seq}: ")?;
        }
        write!(f, "{} [{}]", self.detail, self.reason)
    }
}

impl Verdict {
    /// `OK`, or what kind of failure it is: `EMPTY`, `TAMPERED` or `FAILED`.
    #[doc(hidden)]
    pub fn word(&self) -> &'static str {
        let has = |reason: &str| self.failures.iter().any(|f| f.reason.starts_with(reason));
        match self.ok {
            true => "OK",
            false if has("empty") => "EMPTY",
            false if has("integrity") => "TAMPERED",
            false => "FAILED",
        }
    }

    /// What was read, as labelled lines for people.
    #[doc(hidden)]
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let kind = if self.bundle { "bundle" } else { "ledger" };
        let run = self.chain_id.as_ref().zip(self.format);
        let holds = [
            counted(self.entries, "entry", "entries"),
            counted(self.nodes, "agent", "agents"),
            counted(self.actions_checked, "allowed call", "allowed calls"),
            counted(self.denials, "refusal", "refusals"),
        ];
        let sealed = if self.sealed { ", and sealed" } else { "" };
        let lines = [
            ("run", run.map(|(id, format)| format!("{} ({format} {kind})", quoted(id)))),
            ("holds", (self.entries > 0).then(|| holds.join(", "))),
            ("head", self.head.clone()),
            ("source", self.source_head.clone()),
            (
                "signed",
                self.signed_through
                    .map(|seq| format!("by the given key through entry {seq}{sealed}")),
            ),
        ];
        lines.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }

    pub(crate) fn fail(&mut self, failure: Finding) {
        self.unlisted += u64::from(!list(&mut self.failures, failure));
    }

    pub(crate) fn warn(&mut self, warning: Finding) {
        self.unlisted += u64::from(!list(&mut self.warnings, warning));
    }

    pub(crate) fn gap(&mut self, reason: &'static str, detail: impl Into<String>) {
        self.not_established.push(Finding::new(reason, detail));
    }
}

/// Adds `finding`, unless enough of its kind are listed.
pub(crate) fn list(findings: &mut Vec<Finding>, finding: Finding) -> bool {
    let has_room = findings.iter().filter(|f| f.reason == finding.reason).count() < MOST_LISTED;
    findings.extend(has_room.then_some(finding));
    has_room
}

/// Such as "1 call" or "3 calls".
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
