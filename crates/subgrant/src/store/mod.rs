//! Where ledgers are kept.

mod file;
pub(crate) mod folder;
mod memory;
#[cfg(any(test, not(feature = "postgres")))]
mod no_postgres;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;

use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use subgrant_core::entry::Fault;
use subgrant_core::reason::quoted;

use subgrant_core::time::Timestamp;

#[cfg(not(feature = "postgres"))]
use self::no_postgres::Database;
#[cfg(feature = "postgres")]
use self::postgres::Database;
use crate::{Error, StoreError, platform};

/// Where a [`Gate`](crate::Gate) keeps its runs.
///
/// Access to the store is root authority: whoever can write to it can approve and forge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Memory,
    Folder(PathBuf),
    Postgres(Database),
}

impl Store {
    /// A folder that holds `runs/<run id>.jsonl`, shared by threads, processes and the command.
    pub fn folder(path: impl AsRef<Path>) -> Store {
        let path = path.as_ref();
        Store(Kind::Folder(std::path::absolute(path).unwrap_or_else(|_| path.into())))
    }

    /// This process's memory, shared by its threads. A forked child's calls are denied.
    pub fn memory() -> Store {
        Store(Kind::Memory)
    }

    /// The store that a setting names: `:memory:`, a `postgres://` URL, or a folder.
    ///
    /// A URL needs the `postgres` feature, which is on by default.
    pub fn named(name: impl AsRef<Path>) -> Result<Store, Error> {
        match name.as_ref().to_str() {
            Some(":memory:") => Ok(Store::memory()),
            Some("") => Err(Error::Invalid("the store's name is empty".into())),
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Ok(Store(Kind::Postgres(Database::at(url)?)))
            }
            // As a folder, it would share nothing between hosts, and have the password in its name.
            Some(text) if text.split_whitespace().any(is_connection_setting) => {
                Err(Error::Invalid(
                    "give a PostgreSQL store as a postgres:// URL, not as keywords".into(),
                ))
            }
            // Only the scheme is repeated, since the rest may hold a password.
            Some(text) if let Some((scheme, _)) = text.split_once("://") => {
                Err(Error::Invalid(format!("there is no store of the kind {}", quoted(scheme))))
            }
            _ => Ok(Store::folder(name)),
        }
    }

    /// The store that `SUBGRANT_STORE` names, or else the folder `.subgrant`.
    pub fn from_env() -> Result<Store, Error> {
        let name = std::env::var_os("SUBGRANT_STORE").filter(|name| !name.is_empty());
        Store::named(name.unwrap_or_else(|| ".subgrant".into()))
    }

    /// The folder, if the store is one.
    pub fn path(&self) -> Option<&Path> {
        if let Kind::Folder(path) = &self.0 { Some(path) } else { None }
    }

    /// The ids of the runs in the store, sorted.
    pub fn runs(&self) -> Result<Vec<String>, StoreError> {
        let folder = match &self.0 {
            Kind::Memory => return Ok(Vec::new()),
            Kind::Folder(folder) => folder,
            Kind::Postgres(database) => return database.runs(),
        };
        let failed = |error: io::Error| StoreError::at(folder, &error);
        let mut ids = Vec::new();
        for file in std::fs::read_dir(folder.join("runs")).map_err(failed)? {
            let name = file.map_err(failed)?.file_name();
            let id = name.to_str().and_then(|name| name.strip_suffix(".jsonl"));
            ids.extend(id.filter(|id| is_run_id(id)).map(String::from));
        }
        ids.sort();
        Ok(ids)
    }

    /// Fails if the name of this store could also mean another, whose runs [`Store::runs`] misses.
    #[doc(hidden)]
    pub fn check_unambiguous(&self) -> Result<(), StoreError> {
        match &self.0 {
            Kind::Memory | Kind::Folder(_) => Ok(()),
            Kind::Postgres(database) => database.check_unambiguous(),
        }
    }

    /// A run's ledger, one entry to a line. After its end, reading again finds what has been added.
    pub fn read(&self, run: &str) -> Result<Box<dyn Read + Send>, Error> {
        let location = self.locate(run)?;
        let failed = |error: io::Error| location.error(error.kind(), error);
        Ok(match &location {
            Location::Memory => {
                return Err(location
                    .error(ErrorKind::NotFound, "only its own run can read it")
                    .into());
            }
            Location::File(path) => Box::new(std::fs::File::open(path).map_err(failed)?),
            Location::Postgres(database, run) => {
                let mut rows = io::BufReader::new(database.reader(run));
                if rows.fill_buf().map_err(failed)?.is_empty() {
                    return Err(failed(no_such_run()).into());
                }
                Box::new(rows)
            }
        })
    }

    /// Removes a closed run, leaving its last hash, so that its id can never start with a fresh budget.
    #[doc(hidden)]
    pub fn prune(&self, run: &str, head: &str) -> Result<(), Error> {
        match self.locate(run)? {
            Location::Memory => {}
            Location::File(path) => {
                file::prune(&path, head).map_err(|error| StoreError::at(&path, &error))?;
                self.path().map(|folder| crate::snapshot::Snapshot::of(folder, &path).discard());
            }
            Location::Postgres(database, run) => database.prune(&run, head)?,
        }
        Ok(())
    }

    /// The file that holds a run's ledger, or would.
    #[doc(hidden)]
    pub fn ledger_path(&self, run: &str) -> Option<PathBuf> {
        let folder = self.path().filter(|_| is_run_id(run))?;
        Some(folder.join("runs").join(format!("{run}.jsonl")))
    }

    pub(crate) fn locate(&self, run: &str) -> Result<Location, Error> {
        if !is_run_id(run) {
            return Err(Error::Invalid(format!(
                "{} is not a run id: use up to 128 letters, digits, dots, dashes and underscores, \
                 starting with a letter or a digit",
                quoted(run)
            )));
        }
        Ok(match &self.0 {
            Kind::Postgres(database) => Location::Postgres(database.clone(), run.into()),
            _ => self.ledger_path(run).map_or(Location::Memory, Location::File),
        })
    }
}

fn is_connection_setting(word: &str) -> bool {
    matches!(word.split_once('='), Some(("host" | "hostaddr" | "dbname" | "user" | "password", _)))
}

fn is_run_id(id: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || matches!(b, b'.' | b'_' | b'-');
    id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.bytes().all(is_allowed)
}

/// How far an entry must get before the tool's body starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// To the operating system: it survives a crash of the process.
    #[default]
    Os,
    /// To the disk: it survives a loss of power.
    Fsync,
}

impl std::str::FromStr for Durability {
    type Err = Error;

    fn from_str(name: &str) -> Result<Durability, Error> {
        match name {
            "os" => Ok(Durability::Os),
            "fsync" => Ok(Durability::Fsync),
            _ => Err(Error::Invalid("durability is 'os' or 'fsync'".into())),
        }
    }
}

/// Where one ledger is.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    Memory,
    File(PathBuf),
    Postgres(Database, String),
}

impl Location {
    pub(crate) fn file(path: &Path) -> Result<Location, StoreError> {
        std::path::absolute(path).map(Location::File).map_err(|error| StoreError::at(path, &error))
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Location::File(path) = self { Some(path) } else { None }
    }

    /// Whether using it waits on a network.
    #[inline]
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Location::Postgres(..))
    }

    /// Opens the ledger, making an empty one if `create`.
    pub(crate) fn open(
        &self,
        create: bool,
        durability: Durability,
    ) -> Result<Box<dyn Log>, StoreError> {
        match self {
            Location::Memory if create => Ok(Box::new(memory::MemoryLog::new())),
            Location::Memory => Err(memory::not_shared()),
            Location::Postgres(database, run) => {
                Ok(database.log(run, if create { Access::Write } else { Access::Read }))
            }
            Location::File(path) => {
                if let Some(folder) = path.parent().filter(|_| create) {
                    platform::create_private_folder(folder)
                        .map_err(|e| StoreError::at(folder, &e))?;
                }
                Ok(Box::new(file::FileLog::open(path, create, durability)?))
            }
        }
    }

    pub(crate) fn error(&self, kind: io::ErrorKind, cause: impl ToString) -> StoreError {
        StoreError::new(self, kind, cause)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Memory => f.write_str("the ledger in memory"),
            Location::File(path) => path.display().fmt(f),
            Location::Postgres(database, run) => f.write_str(&database.place_of(run)),
        }
    }
}

/// What a transaction needs of a store across the network. The others always lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// To be up to date.
    Read,
    /// To be up to date, and to stay so until its first append.
    Write,
    /// Nothing: if it is behind, its append fails as `WouldBlock` and changes nothing.
    Hopeful,
}

fn tampered(how: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("it was {how} while in use"))
}

fn unverified(seq: impl fmt::Display, fault: &Fault) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, fault.at_entry(seq))
}

fn no_such_run() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "there is no such run")
}

fn archived() -> io::Error {
    io::Error::new(
        ErrorKind::AlreadyExists,
        "it was closed and archived, so its id cannot be used again",
    )
}

/// Checks and applies a line that someone else appended.
pub(crate) type Fold<'a> = dyn FnMut(&[u8]) -> Result<(), Fault> + 'a;

/// How far into a file a state has been folded.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Mark {
    pub(crate) bytes: u64,
    pub(crate) lines: u64,
    /// The last of those bytes.
    pub(crate) tail: Vec<u8>,
}

/// One ledger's lines, in order.
pub(crate) trait Log: Send {
    /// Keeps other writers out until [`Log::unlock`], and gives `fold` each line not yet seen.
    /// Returns the length of a torn last line, which the next append removes.
    fn lock(&mut self, fold: &mut Fold<'_>) -> Result<u64, StoreError>;

    /// Appends a line whole, or leaves the ledger as it was.
    fn append(&mut self, line: &str) -> Result<(), StoreError>;

    fn unlock(&mut self);

    /// All the lines so far.
    fn contents(&mut self) -> Result<Vec<u8>, StoreError>;

    /// Says what the next lock is for, and when the wait that must end in an answer began.
    fn intend(&mut self, _access: Access, _since: Instant) {}

    /// The time for the entries that follow a lock, if the store keeps its own.
    #[inline]
    fn now(&mut self) -> Option<Timestamp> {
        None
    }

    /// How far it has been folded, if it is a file.
    fn mark(&self) -> Option<Mark> {
        None
    }

    /// Counts all up to a mark of its own as folded.
    fn skip_to(&mut self, _mark: Mark) {}
}
