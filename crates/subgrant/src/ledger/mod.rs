//! One run's ledger, and the one way to act on it: lock, catch up, decide, append, apply, unlock.
//!
//! The modules are layers. Each uses only those above it in this list, and `crate::store`.
//!
//! | Module | Its job |
//! |---|---|
//! | `clock`, `options` | A run's time, and this process's settings |
//! | `transaction` | Catches the local copy up under the store's lock, and appends |
//! | `snapshot` | A signed cache of the local copy, for the next process |
//! | `load` | Makes the first local copy, and begins a run that is new |
//! | `writer` | Shares the local copy between threads, and keeps the user's code off its lock |
//! | `signing` | Adds checkpoints and the seal, and renews the snapshot |
//! | `optimistic` | Saves a remote store a round trip |
//! | `linger`, `spool` | Denies without waiting for a remote store, and records that afterwards |
//! | This one | [`Ledger`], which is all that the rest of the crate sees |
//! | `quotas` | Adds to that a way to append to quotas' windows with a run's entry |

mod clock;
mod linger;
mod load;
mod optimistic;
mod options;
mod quotas;
mod signing;
mod snapshot;
mod spool;
mod transaction;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

pub use clock::Clock;
pub(crate) use load::{Genesis, Opened};
pub use options::{Options, Sink};
use signing::SigningWriter;
use spool::Spool;
pub use spool::run_key;
use subgrant_core::authority::Authority;
use subgrant_core::entry::{Event, Root};
use subgrant_core::origin::Needs;
use subgrant_core::state::{CallRequest, Phase, State};
use subgrant_core::time::Timestamp;
use subgrant_core::{NodeId, Text};
pub(crate) use transaction::Transaction;
use writer::Writer;

use crate::memory::Memory;
use crate::platform::PerProcess;
use crate::store::{Access, Location, names};
use crate::{Decision, Error, StoreError};

/// A handle on a run, under the terms that the run had when the handle was made.
pub(crate) struct Ledger {
    pub(crate) id: Text,
    /// Each decision checks, with the ledger locked, that these terms still stand.
    pub(crate) root: Arc<Root>,
    pub(crate) needs: Needs,
    pub(crate) location: Location,
    pub(crate) options: Options,
    /// The real paths that no path rule admits.
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) memory: Arc<Memory>,
    writer: Arc<SigningWriter>,
    spool: Option<Arc<Spool>>,
    /// The handle for the latest terms that a guard of this one has met, if those are others.
    successor: PerProcess<Arc<Ledger>>,
    has_successor: AtomicBool,
}

impl Ledger {
    /// Opens the ledger of a run that exists.
    pub(crate) fn open(location: Location, options: Options) -> Result<Arc<Ledger>, Error> {
        let loaded = load::load(&location, &options, None)?;
        Ok(Ledger::of(loaded, location, options))
    }

    /// Opens a ledger. If it is absent or empty, begins the run that `genesis` describes.
    pub(crate) fn open_or_begin(
        location: Location,
        options: Options,
        genesis: Genesis<'_>,
    ) -> Result<(Arc<Ledger>, Opened), Error> {
        let loaded = load::load(&location, &options, Some(genesis))?;
        let opened = loaded.opened;
        let ledger = Ledger::of(loaded, location, options);
        if opened == Opened::New {
            ledger.writer.try_checkpoint();
        }
        ledger.rest();
        Ok((ledger, opened))
    }

    fn of(loaded: load::Loaded, location: Location, options: Options) -> Arc<Ledger> {
        let load::Loaded { copy, id, root, snapshots, .. } = loaded;
        let writer = Writer::new(copy, &root, &location, &options);
        let writer = Arc::new(SigningWriter::new(writer, &id, snapshots, &options));
        writer.rest();
        let protected = protected(&id, &root, &location, &options);
        Ledger::on(writer, id, root, location, options, protected)
    }

    /// Another handle on a run that this one has only just begun.
    pub(crate) fn twin(&self) -> Arc<Ledger> {
        self.handle(self.root.clone(), self.protected.clone())
    }

    /// Another handle on the same local copy, which is first brought up to date.
    pub(crate) fn again(&self) -> Result<Arc<Ledger>, StoreError> {
        let root = self.read(|state, _| state.root().clone());
        self.rest();
        Ok(self.under(root?))
    }

    /// Another handle on the same local copy, with `root` as its terms.
    pub(crate) fn under(&self, root: Arc<Root>) -> Arc<Ledger> {
        let protected = protected(&self.id, &root, &self.location, &self.options);
        self.handle(root, protected)
    }

    fn handle(&self, root: Arc<Root>, protected: Vec<PathBuf>) -> Arc<Ledger> {
        let (location, options) = (self.location.clone(), self.options.clone());
        Ledger::on(self.writer.clone(), self.id.clone(), root, location, options, protected)
    }

    /// The handle for the latest terms that a guard of this one has met, if those are others.
    #[inline]
    pub(crate) fn successor(&self) -> Option<Arc<Ledger>> {
        if !self.has_successor.load(Ordering::Relaxed) {
            return None;
        }
        self.successor.get().lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A handle with `root` as its terms, which is kept for the next guard that needs it.
    pub(crate) fn moved_to(self: &Arc<Ledger>, root: Arc<Root>) -> Arc<Ledger> {
        let known = self.successor().unwrap_or_else(|| self.clone());
        if known.root.adoptions() == root.adoptions() {
            return known;
        }
        let moved = self.under(root);
        *self.successor.get().lock().unwrap_or_else(PoisonError::into_inner) = Some(moved.clone());
        self.has_successor.store(true, Ordering::Relaxed);
        moved
    }

    fn on(
        writer: Arc<SigningWriter>,
        id: Text,
        root: Arc<Root>,
        location: Location,
        options: Options,
        protected: Vec<PathBuf>,
    ) -> Arc<Ledger> {
        // The spool is drained on a thread of its own, where the user's clock must not be called.
        let may_spool = location.is_remote() && options.clock.is_none();
        let spool = if may_spool { Spool::of(&id, &root, &writer) } else { None };
        let memory = options.memories.of(&id, &root);
        let needs = Needs::of(&root);
        Arc::new(Ledger {
            id,
            root,
            needs,
            location,
            options,
            protected,
            memory,
            writer,
            spool,
            successor: PerProcess::new(None),
            has_successor: AtomicBool::new(false),
        })
    }

    /// Runs `work` with the ledger locked and up to date. It must call no code of the user's.
    #[inline]
    pub(crate) fn transact<R, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.writer.transact(Access::Write, self.begin_waiting(), work)
    }

    /// As [`Ledger::transact`], for work that appends nothing.
    #[inline]
    pub(crate) fn consult<R, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.writer.transact(Access::Read, self.begin_waiting(), work)
    }

    /// As [`Ledger::transact`], for work that can be done again on a copy of `input`.
    ///
    /// That saves a remote store a round trip. [`optimistic`] says how, and what it asks of `work`.
    #[inline]
    pub(crate) fn transact_on<I: Clone, R, E: From<StoreError>>(
        &self,
        input: I,
        work: impl Fn(&mut Transaction<'_>, I) -> Result<R, E>,
    ) -> Result<R, E> {
        match self.begin_waiting() {
            Some(since) => optimistic::transact(&self.writer, since, input, work),
            None => {
                self.writer.transact(Access::Write, None, |transaction| work(transaction, input))
            }
        }
    }

    /// Looks at the up-to-date state.
    pub(crate) fn read<R>(
        &self,
        look: impl FnOnce(&State, Timestamp) -> R,
    ) -> Result<R, StoreError> {
        self.consult(|transaction| Ok(look(transaction.state()?, transaction.now())))
    }

    /// Looks at the local copy as it stands, unless another thread is using it. This never waits.
    pub(crate) fn peek<R>(&self, look: impl FnOnce(&State) -> R) -> Option<R> {
        self.writer.peek(look)
    }

    /// Signs the entries so far, if there is a key, and then rests.
    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        // Denials that this host still holds go first, so that the signature covers them.
        self.begin_waiting();
        let signed = self.writer.checkpoint();
        self.rest();
        signed
    }

    /// Closes the ledger's file until it is next used.
    pub(crate) fn rest(&self) {
        self.writer.rest();
    }

    /// Denies a call without waiting for a remote store, if no newer entry could allow it.
    pub(crate) fn deny_at_once(
        &self,
        node: NodeId,
        authority: &Authority,
        request: &CallRequest,
    ) -> Option<Decision> {
        self.spool.as_ref()?.deny(node, authority, request)
    }

    /// Closes the run unless it is closed already, and then seals it if there is a key.
    pub(crate) fn close(&self) -> Result<(), Error> {
        // Nothing can follow the close, so denials that this host still holds must go first.
        if let Some(spool) = &self.spool {
            spool.look_again();
        }
        self.transact(|transaction| match transaction.state()?.phase() {
            Phase::Open => transaction.append(Event::Close(None)),
            Phase::Closed | Phase::Sealed => Ok(()),
        })?;
        if let Some(spool) = &self.spool {
            spool.tidy();
        }
        self.options.memories.forget(&self.id);
        self.writer.seal()
    }

    /// When a transaction's wait for a remote store counts as having begun. None for a local store.
    ///
    /// Spooled denials are appended first, so that the ledger keeps the order of calls.
    #[inline]
    fn begin_waiting(&self) -> Option<Instant> {
        if !self.location.is_remote() {
            return None;
        }
        let since = Instant::now();
        let Some(spool) = &self.spool else { return Some(since) };
        match spool.drain(since) {
            Ok(()) => Some(Instant::now()),
            // The time that was lost counts, or a store that is down would cost a call two timeouts.
            Err(_) => Some(since),
        }
    }
}

/// The local copy may live on among a gate's warm runs, where it needs no open file.
impl Drop for Ledger {
    fn drop(&mut self) {
        self.rest();
    }
}

/// The real paths of all that governs a run, however the run was joined.
fn protected(id: &str, root: &Root, location: &Location, options: &Options) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(ledger) = location.path().map(real_path) {
        // A gate's run that was opened by its file alone still lies in a store: two folders up.
        let is_a_gates = root.policy.is_some() || root.origin.is_some() || root.adoptions() > 0;
        let is_in_store = is_a_gates && names::is_in_a_store(&ledger, id);
        let store = ledger.ancestors().nth(2).filter(|_| is_in_store).map(real_path);
        paths.push(ledger);
        paths.extend(store);
    }
    paths.extend(options.store_folder.as_deref().map(real_path));
    let files = root.policy.iter().flat_map(|policy| policy.files());
    paths.extend(files.map(|file| real_path(file.as_ref())));
    paths.extend(options.own_files.iter().map(|file| real_path(file)));
    paths.dedup();
    paths
}

fn real_path(path: &Path) -> PathBuf {
    crate::platform::real_path(path).unwrap_or_else(|_| path.into())
}
