//! The errors that users meet.
//!
//! They are here, below every other crate, because the verifier and the live runtime return one
//! [`Error`] type. What is `#[doc(hidden)]` is for those crates, and not for users.

pub mod policy;
mod store;
mod token;

use std::fmt;

pub use policy::PolicyError;
pub use store::StoreError;
pub use token::{Rejection, RejectionCode};

use crate::Invalid;
use crate::json::Object;
use crate::reason::{Reason, ReasonCode, quoted};

/// Why an operation failed. A denied call is no error: it is a `Decision`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A hand-off or a revocation was refused.
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// An argument cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The run has no node of this name.
    #[error("there is no node {0:?} here")]
    UnknownNode(String),
    /// The call already has an outcome, or was never allowed.
    #[error("that call already has an outcome, or was never allowed")]
    DuplicateOutcome,
    /// A policy was refused.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The ledger cannot be read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A chain of tokens was refused.
    #[error(transparent)]
    Token(#[from] Rejection),
}

#[doc(hidden)]
impl From<Invalid> for Error {
    fn from(Invalid(message): Invalid) -> Error {
        Error::Invalid(message)
    }
}

impl Error {
    #[doc(hidden)]
    pub fn refused(agent: Option<&str>, reason: Reason, detail: Object) -> Error {
        Error::Refused(Box::new(Refusal { agent: agent.map(Into::into), reason, detail }))
    }

    #[doc(hidden)]
    pub fn run_closed() -> Error {
        Error::refused(None, run_closed(), Object::new())
    }
}

/// Why nothing more can happen in a closed run.
pub fn run_closed() -> Reason {
    Reason::new(ReasonCode::RunClosed, "the run has been closed")
}

/// A refused hand-off or revocation. Its `Display` is fit to show to a model.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub struct Refusal {
    /// The agent that was not handed work.
    pub agent: Option<String>,
    /// Why.
    pub reason: Reason,
    /// The limit or name behind the reason.
    pub detail: Object,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.agent {
            Some(agent) => {
                write!(f, "The hand-off to {} was refused: {}.", quoted(agent), self.reason)
            }
            None => self.reason.fmt(f),
        }
    }
}
