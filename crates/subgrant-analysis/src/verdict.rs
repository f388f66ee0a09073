//! What becomes of a call or a hand-off that is played to the engine.

use std::fmt;

use serde::Serialize;

/// What becomes of a call or a hand-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// It goes ahead.
    Allow,
    /// It is held for a person.
    Ask,
    /// It is refused.
    Deny,
    /// In a replay, it turns on an argument, a result or a message that the ledger did not keep.
    Unknown,
}

impl Verdict {
    /// The word for it in a scenario file, and in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Allow => "allow",
            Verdict::Ask => "ask",
            Verdict::Deny => "deny",
            Verdict::Unknown => "unknown",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
