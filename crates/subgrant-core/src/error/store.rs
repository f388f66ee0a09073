//! A ledger that cannot be used.

use std::io;
use std::path::Path;

use crate::reason::{Reason, ReasonCode};

/// A ledger cannot be read or written, or does not verify.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct StoreError {
    kind: io::ErrorKind,
    place: String,
    cause: String,
}

impl StoreError {
    #[doc(hidden)]
    pub fn new(place: impl ToString, kind: io::ErrorKind, cause: impl ToString) -> StoreError {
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
    #[doc(hidden)]
    pub fn reason(&self) -> Reason {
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
