//! One run's ledger, and the one way to act on it: lock, catch up, decide, append, apply, unlock.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use subgrant_core::Text;
use subgrant_core::entry::{Encoder, Entry, Event, Link, Root};
use subgrant_core::state::{Phase, Replay, State};
use subgrant_core::time::Timestamp;

use crate::clock::{Reading, RunClock, RunsAhead};
use crate::keys::Signer;
use crate::memory::{Memories, Memory};
use crate::platform::PerProcess;
use crate::signing::CHECKPOINT_EVERY;
use crate::snapshot::Snapshot;
use crate::spool::Spool;
use crate::store::folder::prepare_store_folder;
use crate::store::{Access, Location, Log};
use crate::{Answer, Approval, Durability, Object, StoreError};

/// Tells the time, or None if it cannot.
pub type Clock = Arc<dyn Fn() -> Option<Timestamp> + Send + Sync>;
/// Is given each line that is appended.
pub type Sink = Arc<dyn Fn(&str) + Send + Sync>;
pub(crate) type ContextFn = Arc<dyn Fn(&Object) -> Result<Object, String> + Send + Sync>;
pub(crate) type OnAsk = Arc<dyn Fn(&Approval) -> Option<Answer> + Send + Sync>;

/// What this process brings to a run. None of it is in the ledger, and none runs under its lock.
#[derive(Clone, Default)]
pub struct Options {
    /// In place of the system clock.
    pub clock: Option<Clock>,
    /// How far an entry must get before it is acknowledged.
    pub durability: Durability,
    /// Each is given every line that this process appends.
    pub sinks: Vec<Sink>,
    pub(crate) context_fns: HashMap<Text, ContextFn>,
    pub(crate) on_ask: Option<OnAsk>,
    /// The store folder, which no path rule admits.
    pub(crate) store_folder: Option<PathBuf>,
    /// Whether opening a run in the store folder starts from its snapshot, and keeps that fresh.
    pub(crate) snapshots: bool,
    /// Signs in place of the store folder's own key.
    pub signer: Option<Arc<dyn Signer>>,
    /// The gate's key file and policy file, which no path rule admits.
    pub(crate) own_files: Vec<PathBuf>,
    pub(crate) runs_ahead: RunsAhead,
    /// Shared by a gate's runs, so that one which is opened again is remembered.
    pub(crate) memories: Arc<Memories>,
}

pub(crate) struct Ledger {
    pub(crate) id: Text,
    pub(crate) root: Arc<Root>,
    pub(crate) location: Location,
    pub(crate) options: Options,
    /// The real paths that no path rule admits.
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) spool: Option<Spool>,
    pub(crate) memory: Arc<Memory>,
    live: PerProcess<Live>,
}

/// Makes the id and root of a run that does not exist yet.
pub(crate) type Genesis<'a, E> = &'a mut dyn FnMut() -> Result<(Text, Root), E>;

struct Live {
    log: Box<dyn Log>,
    state: Option<State>,
    replay: Replay,
    encoder: Encoder,
    clock: RunClock,
}

/// Exclusive use of an up-to-date ledger.
pub(crate) struct Transaction<'a> {
    live: &'a mut Live,
    location: &'a Location,
    now: Timestamp,
    /// The lines appended, if a sink wants them.
    appended: Option<&'a mut Vec<String>>,
    checkpoint_due: bool,
    /// How the last append went, if there was one.
    last_append: Option<Result<(), ErrorKind>>,
    /// The event that was too large or too deep for a line, if one was.
    pub(crate) unwritable: Option<Box<Event>>,
}

impl Ledger {
    /// Opens a ledger. With `genesis`, one that is absent or empty is begun; the flag says if it was.
    pub(crate) fn open<E: From<StoreError>>(
        location: Location,
        options: Options,
        genesis: Option<Genesis<'_, E>>,
    ) -> Result<(Arc<Ledger>, bool), E> {
        if let (Some(folder), Some(_)) = (&options.store_folder, &genesis) {
            // A store whose top folder is read-only still takes runs. No key is made unless this works.
            let _ = prepare_store_folder(folder);
        }
        let mut live = Live::new(location.open(genesis.is_some(), options.durability)?);
        live.clock = options.runs_ahead.recall(&location);
        let files =
            options.store_folder.as_deref().zip(location.path()).filter(|_| options.snapshots);
        let mut snapshot = files.map(|(store, ledger)| Snapshot::of(store, ledger));
        if let Some((state, mark)) = snapshot.as_mut().and_then(Snapshot::load) {
            live.log.skip_to(mark);
            live.state = Some(state);
        }
        let (time, mut appended) = (read_clock(&options, &location)?, Vec::new());
        let mut transaction = Transaction::begin(&mut live, &location, time, Some(&mut appended))?;
        let mut created = false;
        if let (None, Some(genesis)) = (&transaction.live.state, genesis) {
            let (id, root) = genesis()?;
            transaction.append_root(id, root)?;
            created = true;
        }
        let state = transaction.state()?;
        let (id, root) = (Text::new(state.id()), state.root().clone());
        drop(transaction);
        options.runs_ahead.update(&location, live.clock);
        if let Some((snapshot, state)) = snapshot.zip(live.state.as_ref()) {
            snapshot.refresh(state, live.log.mark());
        }
        notify(&options.sinks, &appended);

        let protected = protected(&id, &root, &location, &options);
        let live = PerProcess::new(Some(live));
        // The spool is drained on a thread of its own, where the user's clock must not be called.
        let spool =
            (location.is_remote() && options.clock.is_none()).then(|| Spool::of(&root)).flatten();
        let memory = options.memories.of(&id, &root);
        let ledger =
            Arc::new(Ledger { id, root, location, options, protected, spool, memory, live });
        if created {
            ledger.try_checkpoint();
        }
        Ok((ledger, created))
    }

    /// Runs `work` with the ledger locked and up to date. It must call no code of the user's.
    #[inline]
    pub(crate) fn transact<R, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.transact_as(Access::Write, self.begin_waiting(), work)
    }

    /// As [`Ledger::transact`], for work that appends nothing.
    #[inline]
    pub(crate) fn consult<R, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.transact_as(Access::Read, self.begin_waiting(), work)
    }

    /// As [`Ledger::transact`], for work that can be done again, which saves a remote store a round trip.
    #[inline]
    pub(crate) fn transact_on<I: Clone, R, E: From<StoreError>>(
        &self,
        input: I,
        work: impl Fn(&mut Transaction<'_>, I) -> Result<R, E>,
    ) -> Result<R, E> {
        match self.begin_waiting() {
            Some(since) => self.transact_hopefully(since, input, work),
            None => self.transact_as(Access::Write, None, |transaction| work(transaction, input)),
        }
    }

    /// Works from the local copy. That stands only if it is appended, which proves the copy current.
    pub(crate) fn transact_hopefully<I: Clone, R, E: From<StoreError>>(
        &self,
        since: Instant,
        input: I,
        work: impl Fn(&mut Transaction<'_>, I) -> Result<R, E>,
    ) -> Result<R, E> {
        for access in [Access::Hopeful, Access::Write, Access::Write] {
            let attempt = self.transact_as(access, Some(since), |transaction| {
                Ok::<_, StoreError>((work(transaction, input.clone()), transaction.last_append))
            });
            match attempt {
                Ok((_, Some(Err(ErrorKind::WouldBlock)))) => {}
                Ok((_, None)) if access == Access::Hopeful => {}
                Ok((result, _)) => return result,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.transact_as(Access::Write, Some(since), |transaction| work(transaction, input))
    }

    /// When the wait for a remote store began. Spooled denials go first, to keep the order of calls.
    #[inline]
    fn begin_waiting(&self) -> Option<Instant> {
        let since = self.location.is_remote().then(Instant::now)?;
        Some(self.drain(since).map_or(since, |()| Instant::now()))
    }

    /// Looks at the local copy as it stands, unless another thread is using it.
    pub(crate) fn peek<R>(&self, look: impl FnOnce(&State) -> R) -> Option<R> {
        self.live.get().try_lock().ok()?.as_ref()?.state.as_ref().map(look)
    }

    #[inline]
    fn transact_as<R, E: From<StoreError>>(
        &self,
        access: Access,
        since: Option<Instant>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        let (time, mut appended) = (read_clock(&self.options, &self.location)?, Vec::new());
        let (result, checkpoint_due) = {
            let poisoned =
                |_| self.location.error(ErrorKind::Other, "an earlier call on it panicked");
            let mut slot = self.live.get().lock().map_err(poisoned)?;
            let live = match &mut *slot {
                Some(live) => live,
                empty => empty.insert(self.reload(time)?),
            };
            if let Some(since) = since {
                live.log.intend(access, since);
            }
            let wanted = (!self.options.sinks.is_empty()).then_some(&mut appended);
            let mut transaction = Transaction::begin(live, &self.location, time, wanted)?;
            (work(&mut transaction), transaction.checkpoint_due)
        };
        notify(&self.options.sinks, &appended);
        if checkpoint_due {
            self.try_checkpoint();
        }
        result
    }

    /// Looks at the up-to-date state.
    pub(crate) fn read<R>(
        &self,
        look: impl FnOnce(&State, Timestamp) -> R,
    ) -> Result<R, StoreError> {
        self.consult(|transaction| Ok(look(transaction.state()?, transaction.now())))
    }

    /// Folds the ledger afresh, in a fork that was made while another thread was using it.
    #[cold]
    fn reload(&self, time: Option<Timestamp>) -> Result<Live, StoreError> {
        let mut live = Live::new(self.location.open(false, self.options.durability)?);
        if Transaction::begin(&mut live, &self.location, time, None)?.state()?.root().salt
            != self.root.salt
        {
            return Err(self
                .location
                .error(ErrorKind::InvalidData, "it was replaced while in use"));
        }
        Ok(live)
    }
}

/// The real paths of all that governs a run, however the run was joined.
fn protected(id: &str, root: &Root, location: &Location, options: &Options) -> Vec<PathBuf> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let ledger = location.path().map(real);
    let is_a_gates = root.policy.is_some() || root.origin.is_some();
    let in_store = ledger.as_deref().filter(|file| file.ends_with(format!("runs/{id}.jsonl")));
    let store = in_store.filter(|_| is_a_gates).and_then(|file| file.ancestors().nth(2));
    let pinned =
        root.policy.as_ref().and_then(|policy| Some(policy.source.as_ref()?.file.as_ref()));
    let all = [ledger.as_deref(), store, options.store_folder.as_deref(), pinned];
    let all = all.into_iter().flatten().chain(options.own_files.iter().map(PathBuf::as_path));
    let mut all: Vec<PathBuf> = all.map(real).collect();
    all.dedup();
    all
}

impl Live {
    fn new(log: Box<dyn Log>) -> Live {
        let (replay, encoder, clock) = Default::default();
        Live { log, state: None, replay, encoder, clock }
    }
}

impl<'a> Transaction<'a> {
    #[inline]
    fn begin(
        live: &'a mut Live,
        location: &'a Location,
        time: Option<Timestamp>,
        appended: Option<&'a mut Vec<String>>,
    ) -> Result<Transaction<'a>, StoreError> {
        // Made first, so that a failure below still unlocks.
        let mut transaction = Transaction {
            now: Timestamp::default(),
            live,
            location,
            appended,
            checkpoint_due: false,
            last_append: None,
            unwritable: None,
        };
        let Live { log, state, replay, clock, .. } = &mut *transaction.live;
        let torn = log.lock(&mut |line| replay.step(state, line).map(drop))?;
        let reading = match time {
            Some(time) => Reading::Given(time),
            None => {
                let time = log.now().or_else(|| Timestamp::from_system(SystemTime::now()));
                Reading::Real(time.ok_or_else(|| no_time(location))?, Instant::now())
            }
        };
        let latest_entry = state.as_ref().map(State::latest).unwrap_or_default();
        transaction.now = clock.advance(reading, latest_entry).ok_or_else(|| no_time(location))?;

        match state.as_ref().map(State::phase) {
            Some(Phase::Sealed) | None => {}
            Some(_) if torn > 0 => transaction.append(Event::Repair(torn))?,
            Some(_) => transaction.settle()?,
        }
        Ok(transaction)
    }

    #[inline]
    pub(crate) fn state(&self) -> Result<&State, StoreError> {
        self.live.state.as_ref().ok_or_else(|| empty(self.location))
    }

    /// The time of whatever is decided in this transaction.
    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    /// Appends an event that was decided from [`Transaction::state`], and applies it.
    #[inline]
    pub(crate) fn append(&mut self, event: Event) -> Result<(), StoreError> {
        let appended = self.append_one(event);
        self.last_append = Some(appended.as_ref().copied().map_err(StoreError::kind));
        appended?;
        // The event stands even if what it entails cannot be written yet: the next writer must.
        let _ = self.settle();
        Ok(())
    }

    /// Appends an entry that was dated in an earlier transaction, since which nothing was appended.
    pub(crate) fn append_dated(&mut self, entry: Entry) -> Result<(), StoreError> {
        self.now = entry.ts;
        self.append(entry.event)
    }

    /// All the lines so far.
    pub(crate) fn contents(&mut self) -> Result<Vec<u8>, StoreError> {
        self.live.log.contents()
    }

    /// The line that was last appended.
    pub(crate) fn last_line(&self) -> &str {
        self.live.encoder.last_line()
    }

    #[inline]
    fn settle(&mut self) -> Result<(), StoreError> {
        self.state()?.required_kill().map_or(Ok(()), |kill| self.append_one(kill))
    }

    #[inline]
    fn append_one(&mut self, event: Event) -> Result<(), StoreError> {
        let Live { log, state, encoder, .. } = &mut *self.live;
        let state = state.as_mut().ok_or_else(|| empty(self.location))?;
        let entry = Entry { ts: self.now, event };
        // What is written must verify, or every other process would be locked out of the run.
        debug_assert_eq!(state.audit(&entry), Ok(()));
        let (line, hash) = match encoder.encode(state.next_link(), &entry) {
            Ok(encoded) => encoded,
            Err(error) => {
                self.unwritable = Some(Box::new(entry.event));
                return Err(self.location.error(ErrorKind::InvalidInput, error));
            }
        };
        log.append(line)?;
        self.checkpoint_due |= state.entry_count() % CHECKPOINT_EVERY == 0;
        state.apply(&entry, hash);
        self.appended.iter_mut().for_each(|appended| appended.push(line.into()));
        Ok(())
    }

    fn append_root(&mut self, id: Text, root: Root) -> Result<(), StoreError> {
        let link =
            Link { chain_id: &id, format: root.format, seq: 0, prev_hash: Default::default() };
        let entry = Entry { ts: self.now, event: Event::Root(Box::new(root.clone())) };
        let unwritable = |error| self.location.error(ErrorKind::InvalidInput, error);
        let (line, hash) = self.live.encoder.encode(link, &entry).map_err(unwritable)?;
        self.live.log.append(line)?;
        self.live.state = Some(State::new(id, root, self.now, hash));
        self.appended.iter_mut().for_each(|appended| appended.push(line.into()));
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    #[inline]
    fn drop(&mut self) {
        self.live.log.unlock();
    }
}

/// The user's clock, which is read before the lock is taken. None stands for the system's.
#[inline]
fn read_clock(options: &Options, location: &Location) -> Result<Option<Timestamp>, StoreError> {
    options.clock.as_ref().map(|clock| clock().ok_or_else(|| no_time(location))).transpose()
}

#[inline]
fn notify(sinks: &[Sink], lines: &[String]) {
    for line in lines {
        sinks.iter().for_each(|sink| sink(line.trim_ascii_end()));
    }
}

#[cold]
fn empty(location: &Location) -> StoreError {
    location.error(ErrorKind::InvalidData, "it holds no entries")
}

#[cold]
fn no_time(location: &Location) -> StoreError {
    location.error(ErrorKind::Other, "the clock gave no usable time")
}
