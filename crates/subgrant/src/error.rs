use std::path::Path;
use std::{fmt, io};

use subgrant_core::Invalid;
use subgrant_core::reason::quoted;

use crate::{Object, PolicyError, Reason, ReasonCode};

/// Why an operation failed. A denied call is no error: it is a [`Decision`](crate::Decision).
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
    Token(#[from] crate::token::Rejection),
}

#[doc(hidden)]
impl From<Invalid> for Error {
    fn from(Invalid(message): Invalid) -> Error {
        Error::Invalid(message)
    }
}

impl Error {
    pub(crate) fn refused(agent: Option<&str>, reason: Reason, detail: Object) -> Error {
        Error::Refused(Box::new(Refusal { agent: agent.map(Into::into), reason, detail }))
    }

    pub(crate) fn run_closed() -> Error {
        Error::refused(None, run_closed(), Object::new())
    }
}

pub(crate) fn run_closed() -> Reason {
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

/// A ledger cannot be read or written, or does not verify.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct StoreError {
    kind: io::ErrorKind,
    place: String,
    cause: String,
}

impl StoreError {
    pub(crate) fn new(
        place: impl ToString,
        kind: io::ErrorKind,
        cause: impl ToString,
    ) -> StoreError {
        StoreError { kind, place: place.to_string(), cause: cause.to_string() }
    }

    #[doc(hidden)]
    pub fn at(path: &Path, error: &io::Error) -> StoreError {
        StoreError::new(path.display(), error.kind(), error)
    }

    /// The kind of failure. A ledger that does not verify is `InvalidData`.
    pub fn kind(&self) -> io::ErrorKind {
        self.kind
    }

    /// The denial that this causes. It leaves out the place, which a model has no need of.
    pub(crate) fn reason(&self) -> Reason {
        if self.kind == io::ErrorKind::InvalidInput {
            return Reason::new(
                ReasonCode::NoAuthority,
                format!("it cannot be recorded: {}", self.cause),
            );
        }
        Reason::new(
            ReasonCode::StoreUnavailable,
            format!("the ledger is unavailable: {}", self.cause),
        )
    }
}
