//! Snapshots: a disposable cache of a run's state, so that a process need not fold it all.
//!
//! One that is missing, stale or not signed with this host's key is ignored, so whoever can only
//! write to the store cannot plant a state. `verify` never reads them.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use subgrant_core::digest::Digest;
use subgrant_core::state::{Phase, State};

use super::options::Options;
use super::transaction::LocalCopy;
use crate::keys::{Signer, SigningKey, cache};
use crate::store::folder::snapshot_path;
use crate::store::{Location, Mark};
use crate::{StoreError, platform};

/// A process that had to fold this many entries of a file spares the next one that: the fewest in a
/// short run, whose snapshot costs less than deciding command lines again, and the most in a long one.
const STALE_AFTER: (u64, u64) = (4, 16);

/// A run at work gets a new snapshot after this many entries, or after one for each
/// [`BYTES_PER_ENTRY`] of the last snapshot. So writing them adds a constant to an entry's cost.
const RENEWED_AFTER: u64 = 256;
const BYTES_PER_ENTRY: u64 = 512;

/// Sets the signature apart from the key's other uses, and from other releases' forms of the state.
const PURPOSE: &str = concat!("subgrant/2 snapshot ", env!("CARGO_PKG_VERSION"));

/// The snapshots of one ledger. Each is a line with a signature, one with the [`Mark`], and the state.
pub(super) struct Snapshots {
    location: Location,
    /// None where they are kept in the database, beside the ledger.
    file: Option<PathBuf>,
    key: Key,
    /// How many entries the latest that this process has read or written covers.
    covered: AtomicU64,
    bytes: AtomicU64,
}

enum Key {
    Given(Arc<dyn Signer>),
    /// A secret that comes from a folder's key, which is made on first use.
    Of(PathBuf),
}

/// A state that is written down, and not yet signed.
pub(super) struct Draft {
    body: Vec<u8>,
    entries: u64,
}

impl Snapshots {
    pub(super) fn of(location: &Location, options: &Options) -> Option<Snapshots> {
        if !options.snapshots {
            return None;
        }
        // The user's signer may be slow or metered, so this host then uses a key of its own.
        let own_folder = || Some(platform::state_folder()?.join("cache"));
        let key = match (&options.signer, &options.store_folder) {
            (Some(signer), _) if signer.is_local() => Key::Given(signer.clone()),
            (None, Some(store)) => Key::Of(store.clone()),
            _ => Key::Of(own_folder()?),
        };
        let file = match (location, &key) {
            (Location::Memory, _) => return None,
            (Location::File(ledger), _) => {
                Some(snapshot_path(options.store_folder.as_ref()?, ledger)?)
            }
            (Location::Postgres(..), Key::Given(_)) => None,
            // No other host could check it, so it stays here.
            (Location::Postgres(..), Key::Of(folder)) => {
                let name = Digest::of(&[location.to_string().as_bytes()]);
                Some(folder.join(format!("snapshots/{name:.40}.snapshot")))
            }
        };
        let (covered, bytes) = Default::default();
        Some(Snapshots { location: location.clone(), file, key, covered, bytes })
    }

    /// The state, and where in the ledger it stands. Only a store that does not answer is an error.
    pub(super) fn load(&self) -> Result<Option<(State, Mark)>, StoreError> {
        match self.try_load() {
            // Opening the ledger would wait as long again.
            Err(error) if error.kind() == ErrorKind::TimedOut => Err(error),
            loaded => Ok(loaded.unwrap_or_default()),
        }
    }

    fn try_load(&self) -> Result<Option<(State, Mark)>, StoreError> {
        let stored = match (&self.file, &self.location) {
            (Some(file), _) => std::fs::read(file).ok(),
            (None, Location::Postgres(database, run)) => database.snapshot(run)?,
            (None, _) => None,
        };
        let Some((mark, state)) = stored.as_deref().and_then(|it| self.authentic(it)) else {
            return Ok(None);
        };
        // It is this ledger's only if the root is the same, and the bytes at the mark are too.
        let Some(first) = self.location.first_line_if_at(&mark)? else { return Ok(None) };
        let first = str::from_utf8(first.trim_ascii()).ok();
        let restored = first.and_then(|first| State::restored(first, state));
        if let Some(restored) = &restored {
            self.note(restored.entry_count(), state.len());
        }
        Ok(restored.map(|state| (state, mark)))
    }

    fn authentic<'a>(&self, stored: &'a [u8]) -> Option<(Mark, &'a [u8])> {
        let body = cache::authentic(&*self.signer()?, PURPOSE, stored)?;
        let (mark, state) = body.split_at(memchr::memchr(b'\n', body)? + 1);
        Some((serde_json::from_slice(mark).ok()?, state))
    }

    /// A new one for a copy that has just been loaded, if that took much folding.
    pub(super) fn draft_if_stale(&self, copy: &LocalCopy) -> Option<Draft> {
        if self.location.is_remote() {
            self.draft_if_due(copy)
        } else {
            let thousands = copy.state.as_ref()?.entry_count() / 1000;
            self.draft(copy, thousands.clamp(STALE_AFTER.0, STALE_AFTER.1))
        }
    }

    /// A new one for a run at work, if enough has been appended.
    pub(super) fn draft_if_due(&self, copy: &LocalCopy) -> Option<Draft> {
        self.draft(copy, RENEWED_AFTER.max(self.bytes.load(Ordering::Relaxed) / BYTES_PER_ENTRY))
    }

    fn draft(&self, copy: &LocalCopy, least_news: u64) -> Option<Draft> {
        let state = copy.state.as_ref().filter(|state| state.phase() == Phase::Open)?;
        let entries = state.entry_count();
        if entries.saturating_sub(self.covered.load(Ordering::Relaxed)) < least_news {
            return None;
        }
        let body = [serde_json::to_vec(&copy.log.mark()?).ok()?, state.snapshot()?].join(&b'\n');
        // Noted at once, so that a store which refuses snapshots is not asked on every request.
        self.note(entries, body.len());
        Some(Draft { body, entries })
    }

    /// Signs and stores it. A failure costs only time.
    pub(super) fn save(&self, Draft { body, entries }: Draft) -> Option<()> {
        let stored = cache::signed(&*self.signer()?, PURPOSE, body)?;
        match (&self.file, &self.location) {
            (Some(file), _) => platform::write_whole(file, &stored).ok(),
            (None, Location::Postgres(database, run)) => {
                database.keep_snapshot(run, entries, &stored).ok()
            }
            (None, _) => None,
        }
    }

    /// Removes the file of a run that has closed, which nothing will resume.
    pub(super) fn discard(&self) {
        if let Some(file) = &self.file {
            // Most runs have none.
            let _ = std::fs::remove_file(file);
        }
    }

    fn note(&self, entries: u64, bytes: usize) {
        self.covered.store(entries, Ordering::Relaxed);
        self.bytes.store(bytes as u64, Ordering::Relaxed);
    }

    fn signer(&self) -> Option<Arc<dyn Signer>> {
        match &self.key {
            Key::Given(signer) => Some(signer.clone()),
            Key::Of(folder) => {
                let made =
                    || SigningKey::of_store(folder).ok().and_then(|_| cache::secret_of(folder));
                Some(Arc::new(cache::secret_of(folder).or_else(made)?))
            }
        }
    }
}
