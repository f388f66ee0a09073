//! Why an analysis could not be made.

use std::io;
use std::path::PathBuf;

use subgrant::{PolicyError, StoreError, Text};
use subgrant_core::reason::quoted;

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Why an analysis could not be made. A warning, a gain or a failed assertion is no error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A policy or a scenario file cannot be read, or was refused.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// A folder that a policy names has no real path. The message says which, and why.
    #[error("{0}")]
    Folder(String),
    /// A ledger or the store cannot be read, or an entry does not verify.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The engine refused something else.
    #[error(transparent)]
    Engine(subgrant::Error),
    /// A file cannot be used.
    #[error("{}: {cause}", .path.display())]
    File {
        /// The file, as it was named.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// What was given as a ledger does not start as one.
    #[error("not a subgrant ledger: {0}")]
    NotALedger(StoreError),
    /// The ledger of this name is empty.
    #[error("{0} holds no entries")]
    EmptyLedger(String),
    /// The ledger ends before the entry that was asked about.
    #[error("there is no entry {seq}: the ledger has {count}, from 0")]
    NoSuchEntry {
        /// The entry's number.
        seq: u64,
        /// How many entries there are.
        count: u64,
    },
    /// The entry that was asked about records something other than a decision.
    #[error("entry {seq} is `{event}`, which decides no call or hand-off")]
    NotADecision {
        /// The entry's number.
        seq: u64,
        /// Its kind.
        event: &'static str,
    },
    /// No run in the store was made in observe mode.
    #[error("the store holds no observed run: name a ledger")]
    NoObservedRun,
    /// There is nothing to learn from.
    #[error(
        "the recording holds no call and no hand-off: make them inside `with gate.run()`, on a \
         gate with mode=\"observe\""
    )]
    NothingRecorded,
    /// The runs to learn from start as these two different agents.
    #[error("a policy has one root, and these runs start as {} and as {}", quoted(.0), quoted(.1))]
    SeveralRoots(Text, Text),
    /// The policy that was learned would not load, as when it is too large.
    #[error("no policy can hold this recording: {0}")]
    Unlearnable(PolicyError),
}

impl From<subgrant::Error> for Error {
    fn from(error: subgrant::Error) -> Error {
        match error {
            subgrant::Error::Policy(error) => Error::Policy(error),
            subgrant::Error::Store(error) => Error::Store(error),
            other => Error::Engine(other),
        }
    }
}
