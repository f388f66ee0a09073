//! One way in which a line touches one file.
//!
//! The runtime looks for each [`FileUse`] on the disk, and records what it found under the use's
//! `Display` form, which several may share. The verdict is then reached from that record alone.

use std::fmt;

use super::argument::{HOME, ONE};
use super::filter::Filter;
use super::pattern::wildcard;
use super::words::UNKNOWN;

/// What is no file, though it is named as one.
pub(super) const STREAMS: &[&str] = &["/dev/null", "/dev/stdout", "/dev/stderr"];

/// What a line does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It reads or lists it.
    Read,
    /// It makes, changes or removes it.
    Write,
    /// It gives it to a program that we do not know.
    Mention,
    /// It seems to read it. Only `best_effort` guesses so.
    MayRead,
    /// It seems to change it.
    MayWrite,
}

impl Access {
    /// Whether the word need not be a path at all, so that it fails only where it is excepted.
    pub fn is_guess(self) -> bool {
        !matches!(self, Access::Read | Access::Write)
    }
}

/// How far a program goes from a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// No further.
    Itself,
    /// No further, and the word is taken for a path only if the disk bears that out.
    IfThere,
    /// To all that a folder holds.
    Below,
    /// To that, and on through the links there.
    ThroughLinks,
    /// To the files below it that git tracks.
    Tracked,
    /// To all that git tracks in the repository around it.
    Repository,
    /// To the files near its top that git neither tracks nor ignores.
    Untracked,
    /// It is a patch, and the program goes to the files that it names, from the folder `into`.
    Patched,
}

/// One way in which a line touches one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileUse {
    /// What it does there.
    pub access: Access,
    /// How far it goes from there.
    pub reach: Reach,
    /// The path, from the folder that the line starts in.
    pub path: ShellPath,
    /// Where `path` is copied or moved to. The use is then of that place.
    pub into: Option<ShellPath>,
    /// Which of the files below `path` it picks.
    pub filter: Filter,
    /// Whether a look that is too long, or that fails, is no reason to refuse it.
    pub best_effort: bool,
}

/// A path that may start in the home folder, and may hold wildcards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShellPath(pub(super) String);

/// One step of a [`ShellPath`].
#[derive(Clone, Copy, Debug)]
pub enum PathStep<'a> {
    /// The home folder.
    Home,
    /// A name, or the root.
    Name(&'a str),
    /// Each name that matches.
    Matching(NamePattern<'a>),
}

/// A name with wildcards.
#[derive(Clone, Copy, Debug)]
pub struct NamePattern<'a>(&'a str);

impl ShellPath {
    /// Its steps, from the first.
    pub fn steps(&self) -> impl Iterator<Item = PathStep<'_>> {
        let root = self.0.starts_with('/').then_some(PathStep::Name("/"));
        root.into_iter().chain(self.0.split('/').filter(|name| !name.is_empty()).map(|name| {
            if name.starts_with(HOME) {
                PathStep::Home
            } else if name.contains([UNKNOWN, ONE]) {
                PathStep::Matching(NamePattern(name))
            } else {
                PathStep::Name(name)
            }
        }))
    }

    /// Its text, if it needs neither the disk nor the home folder.
    pub fn literal(&self) -> Option<&str> {
        (!self.0.contains([UNKNOWN, ONE, HOME])).then_some(&self.0)
    }
}

impl NamePattern<'_> {
    /// Whether some shell, in some locale, may match `name` with it.
    pub fn matches(self, name: &str) -> bool {
        // Beyond ASCII, one character may be several bytes.
        let is_wild = |byte: &u8| {
            char::from(*byte) == UNKNOWN || char::from(*byte) == ONE && !name.is_ascii()
        };
        let same = |wanted: &u8, byte: &u8| wanted == byte || char::from(*wanted) == ONE;
        (self.0.starts_with('.') || !name.starts_with('.'))
            && wildcard(self.0.as_bytes(), name.as_bytes(), is_wild, same)
    }

    /// Whether zsh takes it for any number of folders.
    pub fn is_any_folders(self) -> bool {
        self.0 == "\0\0"
    }

    /// What a shell leaves where nothing matches.
    pub fn unmatched(self) -> String {
        self.0.replace(UNKNOWN, "*").replace(ONE, "?")
    }
}

impl fmt::Display for ShellPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for letter in self.0.chars() {
            match letter {
                UNKNOWN => f.write_str("*")?,
                ONE => f.write_str("?")?,
                HOME => f.write_str("~")?,
                '*' | '?' | '~' | '>' | '\\' => write!(f, "\\{letter}")?,
                _ => write!(f, "{letter}")?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for FileUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let access = match self.access {
            Access::Read => "read",
            Access::Write => "write",
            Access::Mention => "mention",
            Access::MayRead => "may-read",
            Access::MayWrite => "may-write",
        };
        let reach = match self.reach {
            Reach::Itself => "",
            Reach::IfThere => "-if-there",
            Reach::Below => "-below",
            Reach::ThroughLinks => "-through-links",
            Reach::Tracked => "-tracked",
            Reach::Repository => "-repository",
            Reach::Untracked => "-untracked",
            Reach::Patched => "-patched",
        };
        let effort = if self.best_effort { "?" } else { "" };
        write!(f, "{access}{reach}{effort} {}", self.path)?;
        self.into.as_ref().map_or(Ok(()), |into| write!(f, " > {into}"))
    }
}
