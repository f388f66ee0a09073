//! Where a command may be run, after the `cd`s before it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Command;
use super::argument::{Argument, HOME};
use super::words::UNKNOWN;

const MAX_FOLDERS: usize = 8;
const MAX_FOLDER_BYTES: usize = 512;

/// The folders that a shell may be in. There are several where a `cd` may have failed or not run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Folders {
    /// The one that the line starts in.
    #[default]
    Start,
    /// One of these paths from there.
    OneOf(Arc<BTreeSet<String>>),
    /// One in a container or on another host, whose absolute paths are not this machine's. It may
    /// well be a mount of the one that the line starts in.
    Container,
    Unknown,
}

impl Folders {
    fn of(paths: BTreeSet<String>) -> Folders {
        let fits = paths.len() <= MAX_FOLDERS && paths.iter().all(|p| p.len() <= MAX_FOLDER_BYTES);
        if fits { Folders::OneOf(Arc::new(paths)) } else { Folders::Unknown }
    }

    pub(super) fn paths(&self) -> Option<Vec<&str>> {
        match self {
            Folders::Start | Folders::Container => Some(vec![""]),
            Folders::OneOf(paths) => Some(paths.iter().map(String::as_str).collect()),
            Folders::Unknown => None,
        }
    }

    /// Where the shell is if it may be in either.
    pub(super) fn or(&self, other: &Folders) -> Folders {
        if self == other {
            return self.clone();
        }
        let (Some(ours), Some(theirs)) = (self.paths(), other.paths()) else {
            return Folders::Unknown;
        };
        Folders::of(ours.into_iter().chain(theirs).map(String::from).collect())
    }

    /// Where `inner` is, if what it calls the start is one of these.
    pub(super) fn then(&self, inner: &Folders) -> Folders {
        match (self, inner) {
            (only, Folders::Start) | (Folders::Start, only) => only.clone(),
            (_, Folders::Container | Folders::Unknown) => inner.clone(),
            (Folders::OneOf(ours), Folders::OneOf(paths))
                if ours.len() * paths.len() > MAX_FOLDERS =>
            {
                Folders::Unknown
            }
            (_, Folders::OneOf(paths)) => {
                let each = paths.iter().map(|path| self.enter(path));
                each.reduce(|all, next| all.or(&next)).unwrap_or(Folders::Unknown)
            }
        }
    }

    pub(super) fn enter(&self, path: &str) -> Folders {
        let starts = if is_absolute(path) { Some(vec![""]) } else { self.paths() };
        let Some(starts) = starts.filter(|_| path.len() <= MAX_FOLDER_BYTES) else {
            return Folders::Unknown;
        };
        // A shell takes `link/..` as text first, and from the link's target if that fails.
        let ends = starts.into_iter().map(|start| joined(start, path));
        Folders::of(ends.flat_map(|end| [tidied(&end), end]).collect())
    }

    /// Where the shell is once `command` has succeeded.
    pub(super) fn after(&self, command: &Command) -> Folders {
        let Some((name, rest)) = command.split().1.split_first() else { return self.clone() };
        match (name.text.as_str(), rest) {
            ("cd", []) => self.enter(&HOME.to_string()),
            ("cd" | "pushd", [path]) => match Argument::of(path).known() {
                Some(path) if !path.starts_with(['-', '+']) => self.enter(path),
                _ => Folders::Unknown,
            },
            ("cd" | "chdir" | "pushd" | "popd" | "eval" | "builtin" | "trap", _) => {
                Folders::Unknown
            }
            ("command" | "time", _) if rest.iter().any(|word| word.text == "cd") => {
                Folders::Unknown
            }
            (name, _) if name.contains(UNKNOWN) && !name.contains('/') => Folders::Unknown,
            _ => self.clone(),
        }
    }
}

pub(super) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', HOME])
}

pub(super) fn joined(folder: &str, path: &str) -> String {
    if folder.is_empty() || is_absolute(path) {
        return path.into();
    }
    format!("{}/{path}", folder.trim_end_matches('/'))
}

fn tidied(path: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." && kept.last().is_some_and(|last| *last != ".." && !is_absolute(last)) {
            kept.pop();
        } else {
            kept.push(name);
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, kept.join("/"))
}
