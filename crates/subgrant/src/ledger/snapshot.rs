//! Snapshots: a disposable cache of a run's state, so that a short-lived process need not fold it all.
//!
//! One that is missing, stale or not made with the store's key is ignored. `verify` never reads them.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use subgrant_core::digest::Digest;
use subgrant_core::entry::MAX_LINE_BYTES;
use subgrant_core::state::{Replay, State};

use crate::keys::{Algorithm, Signer, SigningKey};
use crate::platform;
use crate::store::Mark;
use crate::store::folder::snapshot_path;

/// A new snapshot is written once this many entries had to be folded.
const STALE_AFTER: u64 = 24;

/// Sets the key apart from other uses of the store's, and from other releases' forms of the state.
const PURPOSE: &str = concat!("subgrant/2 snapshot ", env!("CARGO_PKG_VERSION"));

/// The snapshot of one ledger. Its file is a MAC, then a line with the [`Mark`], then the state.
pub(super) struct Snapshot<'a> {
    store: &'a Path,
    ledger: &'a Path,
    /// How many entries the one that was loaded covers.
    covered: u64,
}

impl<'a> Snapshot<'a> {
    pub(super) fn of(store: &'a Path, ledger: &'a Path) -> Snapshot<'a> {
        Snapshot { store, ledger, covered: 0 }
    }

    /// The state, and where in the ledger it stands.
    pub(super) fn load(&mut self) -> Option<(State, Mark)> {
        let bytes = std::fs::read(snapshot_path(self.store, self.ledger)?).ok()?;
        let (mac, body) = bytes.split_at_checked(32)?;
        if !self.key()?.verifying_key().verifies(body, mac) {
            return None;
        }
        let (mark, state) = body.split_at(memchr::memchr(b'\n', body)? + 1);
        let mark: Mark = serde_json::from_slice(mark).ok()?;

        // It is this ledger's only if the root is the same, and the bytes at the mark are too.
        let ledger = File::open(self.ledger).ok()?;
        let (mut first, mut begun, mut tail) = (Vec::new(), None, vec![0; mark.tail.len()]);
        BufReader::new((&ledger).take(MAX_LINE_BYTES as u64)).read_until(b'\n', &mut first).ok()?;
        platform::read_at(&ledger, &mut tail, mark.bytes.checked_sub(mark.tail.len() as u64)?)
            .ok()?;
        Replay::default().step(&mut begun, first.trim_ascii()).ok()?;
        let state = begun.filter(|_| tail == mark.tail)?.restored(state)?;
        self.covered = state.entry_count();
        Some((state, mark))
    }

    /// Writes a new one if that is worth it. A failure costs only time.
    pub(super) fn refresh(&self, state: &State, mark: Option<Mark>) -> Option<()> {
        if state.entry_count() - self.covered < STALE_AFTER {
            return None;
        }
        let body = [serde_json::to_vec(&mark?).ok()?, state.snapshot()?].join(&b'\n');
        let (mac, path) = (self.key()?.sign(&body).ok()?, snapshot_path(self.store, self.ledger)?);
        platform::write_whole(&path, &[mac, body].concat()).ok()
    }

    fn key(&self) -> Option<SigningKey> {
        let secret = SigningKey::of_store(self.store).ok()?.to_jwk().to_string();
        let derived = Digest::of(&[PURPOSE.as_bytes(), secret.as_bytes()]);
        SigningKey::from_bytes(Algorithm::Hs256, &derived.0).ok()
    }
}
