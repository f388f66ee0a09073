//! What to do next, after each kind of error.

use std::io::{self, ErrorKind};

use subgrant::{PolicyError, StoreError};

pub(crate) const FIND_KEY: &str = "give the key's file, which `subgrant keygen -o FILE` makes. A store's own are its signing.key and signing.pub.";

pub(crate) const LIST_RUNS: &str =
    "`subgrant runs` lists the store's runs, and --store names another.";

pub(crate) const LIST_HOLDS: &str =
    "`subgrant approvals` lists the calls that wait, with their ids.";

const FIND_STORE: &str = "go to the project's folder, or name its store with --store or \
                          SUBGRANT_STORE. The first guarded run makes one.";

const FIND_POLICY: &str = "check the policy's path, or write one: `subgrant init` does for a \
                           coding agent, and `subgrant learn` from recorded runs.";

pub(crate) const FIND_DAMAGE: &str = "`subgrant verify RUN` shows where a ledger is damaged. Restore it from a copy, or start a new run.";

pub(crate) fn for_policy(error: &PolicyError) -> Option<&'static str> {
    match error.io_kind() {
        Some(ErrorKind::NotFound) => Some(FIND_POLICY),
        Some(_) => None,
        None => Some("correct that, and see that `subgrant check` passes."),
    }
}

pub(crate) fn for_store(error: &StoreError) -> Option<&'static str> {
    match error.kind() {
        ErrorKind::InvalidData => Some(FIND_DAMAGE),
        ErrorKind::NotFound if error.to_string().ends_with(subgrant::internal::NO_STORE) => {
            Some(FIND_STORE)
        }
        ErrorKind::NotFound if system_error(&error.to_string()).is_none() => Some(LIST_RUNS),
        _ => None,
    }
}

pub(crate) fn for_analysis(error: &subgrant_analysis::Error) -> Option<&'static str> {
    use subgrant_analysis::Error;
    Some(match error {
        Error::Policy(error) => return for_policy(error),
        Error::Folder(_) => "correct that folder in the policy.",
        Error::NoSuchEntry { .. } | Error::NotADecision { .. } => {
            "`subgrant search` lists the calls of the store's runs, each with its entry's number."
        }
        Error::NotALedger(_) | Error::EmptyLedger(_) => LIST_RUNS,
        Error::NoObservedRun => "run your agents once on a gate with mode=\"observe\".",
        Error::SeveralRoots(..) => "name only the runs of one team, which `subgrant runs` lists.",
        _ => return None,
    })
}

/// `message` without the system's number for an error, and what to do about that error.
///
/// By now the error is only text: it has come through some library's own type, which named the file.
pub(crate) fn explain(message: &str) -> (String, Option<&'static str>) {
    let Some((error, number)) = system_error(message) else { return (message.into(), None) };
    let next = match error.kind() {
        ErrorKind::NotFound => {
            Some("check that path. A relative one starts in the current folder.")
        }
        ErrorKind::PermissionDenied => {
            Some("run this as the file's owner, or have them give you access.")
        }
        ErrorKind::IsADirectory => Some("name a file, and not its folder."),
        ErrorKind::NotADirectory => Some("check that path: it has a file where a folder must be."),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Some("free some room on that disk."),
        ErrorKind::ReadOnlyFilesystem => Some("name a place that can be written to."),
        ErrorKind::AddrInUse => Some("stop what listens there, or give --listen another port."),
        ErrorKind::ConnectionRefused => Some("see that the server is running at that address."),
        _ => None,
    };
    (message.replace(&number, ""), next)
}

/// The error that `message` quotes as the standard library writes it, and the words that number it.
fn system_error(message: &str) -> Option<(io::Error, String)> {
    let code = message.rsplit_once(" (os error ")?.1.split_once(')')?.0.parse().ok()?;
    Some((io::Error::from_raw_os_error(code), format!(" (os error {code})")))
}
