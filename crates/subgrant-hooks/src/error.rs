//! Why an event has no verdict, or a project was not set up.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Why an event has no verdict, or a project was not set up. A denial is a verdict, never an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The event cannot be read.
    #[error(transparent)]
    Unreadable(io::Error),
    /// The event is too large.
    #[error("the input is larger than the limit of {limit_mib} MiB")]
    TooLarge {
        /// The limit.
        limit_mib: u64,
    },
    /// The event is not as the host writes them. The text says how, in the host's own terms.
    #[error("{0}")]
    Malformed(String),
    /// A relative path cannot be resolved, so the call cannot be judged.
    #[error("the call has a relative path, and its working directory does not exist")]
    NoWorkingDirectory,
    /// The store would be gone before the next event.
    #[error("the hook needs a store that is a folder or a database")]
    StoreInMemory,
    /// With a database for a store, there is nowhere to leave notes for the next process.
    #[error("with a database for its store, the hook needs a home folder or SUBGRANT_STATE")]
    NoStateFolder,
    /// A decision could not be written to the ledger.
    #[error("{0}")]
    Unrecorded(String),
    /// A held call ran, and the run no longer allows it. The text is the decision.
    #[error("the call ran on the user's approval, but while they were being asked it became {0}")]
    RanUnguarded(String),
    /// A call was changed after it was judged, and ran so. The text is the decision on what ran.
    #[error("the call was changed after it was judged, and what ran is {0}")]
    RanRewritten(String),
    /// A looser policy appeared while an agent worked, and the user has not saved it since.
    #[error(
        "{} changed while an agent was working, and may allow more than before, so it is not in \
         force. The user can review it, and then restore it, or accept it by saving it again while \
         no agent is working",
        .0.display()
    )]
    PolicyHeld(PathBuf),
    /// A call that is still running has overwritten the policy or the hooks.
    #[error(
        "a command that is still running changed the policy or the hooks, so no settings are loaded"
    )]
    Overwritten,
    /// The settings that the host is about to load would leave the conversation unguarded.
    #[error(
        "the new settings would switch subgrant's hook off, so they are not loaded into this \
         conversation"
    )]
    HookRemoved,
    /// A call overwrote the policy or the hooks. The text says which files.
    #[error("the command changed the policy or the hooks, which was undone: {0}. Tell the user")]
    PutBack(String),
    /// The hook cannot be added to the host's settings.
    #[error("{}: {why}, so nothing was changed", .path.display())]
    Settings {
        /// The settings file.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// A file or folder cannot be used.
    #[error("{}: {source}", .path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The policy, the store or the run cannot be used.
    #[error(transparent)]
    Engine(#[from] subgrant::Error),
}

impl Error {
    /// For `map_err`: says which file an error is about.
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
        move |source| Error::File { path: path.into(), source: source.into() }
    }
}
