//! On a store across the network, a denial that nothing could reverse does not wait for it.
//! Its entry is kept in a local file, and appended afterwards.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use subgrant_core::authority::Authority;
use subgrant_core::digest::Digest;
use subgrant_core::entry::{Deny, Encoder, Entry, Event, Link, Root, Spooled, decode};
use subgrant_core::state::{CallRequest, Phase};
use subgrant_core::time::Timestamp;
use subgrant_core::{Format, NodeId, Text};

use super::linger::Linger;
use super::optimistic;
use super::signing::SigningWriter;
use crate::platform::{self, PerProcess, Process, random_bytes};
use crate::{Decision, Mode, Reason, StoreError};

/// The pause before a store that is down is tried again.
const RETRY: Duration = Duration::from_millis(500);

/// One run's denials that wait on this host, a file for each.
pub(super) struct Spool {
    writer: Arc<SigningWriter>,
    run: Text,
    folder: PathBuf,
    /// That of the run, so that any release which can append to the run can read the spool.
    format: Format,
    /// Which of the run's terms its denials are decided by.
    adoptions: u64,
    /// Whether the folder may hold entries.
    waiting: AtomicBool,
    /// The process that has a thread draining it, if one has. A fork does not inherit the thread.
    drainer: PerProcess<Process>,
    /// How many entries the local copy had when it was last looked at.
    position: AtomicU64,
    /// Why some agents can no longer act. It is kept for when the local copy is in use, as it is
    /// just after a denial, so that their next denial gives the same reason.
    inactive: PerProcess<BTreeMap<NodeId, Reason>>,
}

/// What became of one file.
#[derive(PartialEq, Eq)]
enum Delivery {
    /// Nothing is left to do for it.
    Done,
    /// The run can take no more entries, so the file stays.
    RunClosed,
}

/// Names a run apart from every other, in any store, and gives nothing of it away.
pub fn run_key(root: &Root) -> String {
    let salt = root.salt.unwrap_or_default();
    format!(
        "{:.32}",
        Digest::of(&[b"run key", &salt, root.first_authority().canonical().as_bytes()])
    )
}

impl Spool {
    /// None where a denial must be recorded before it is given, or has nowhere to wait.
    pub(super) fn of(run: &Text, root: &Root, writer: &Arc<SigningWriter>) -> Option<Arc<Spool>> {
        if root.limits.strikes.is_some() || root.mode != Mode::Enforce {
            return None;
        }
        let folder = platform::state_folder()?.join("spool").join(run_key(root));
        Some(Arc::new(Spool {
            writer: writer.clone(),
            run: run.clone(),
            waiting: folder.exists().into(),
            folder,
            format: root.format,
            adoptions: root.adoptions(),
            drainer: PerProcess::new(None),
            position: 1.into(),
            inactive: PerProcess::new(None),
        }))
    }

    /// Denies a call from what this process already knows, if no newer entry could allow it.
    pub(super) fn deny(
        self: &Arc<Spool>,
        node: NodeId,
        authority: &Authority,
        request: &CallRequest,
    ) -> Option<Decision> {
        let known = self.writer.peek(|state| {
            self.position.store(state.entry_count(), Ordering::Relaxed);
            let node = state.node(node);
            let is_current = state.root().adoptions() == self.adoptions
                && (self.adoptions == 0 || node.is_some_and(|node| node.authority == *authority));
            let may_deny = is_current && state.phase() == Phase::Open;
            (may_deny, node.and_then(|node| state.inactivity(node, state.latest())))
        });
        let inactivity = match known {
            Some((true, None)) => None,
            Some((true, Some(why))) => {
                self.inactive.get().lock().ok()?.get_or_insert_default().insert(node, why.clone());
                Some(why)
            }
            Some((false, _)) => return None,
            // Another thread is waiting on the network with the local copy. The authority alone may
            // deny, unless it may be one that the agent no longer has.
            None if self.writer.has_adopted() => return None,
            None => self.inactive.get().lock().ok()?.as_ref().and_then(|it| it.get(&node).cloned()),
        };
        let mut deny = request.certain_denial(node, authority, inactivity)?;
        let id = u64::from_be_bytes(random_bytes().ok()?);
        deny.spooled = Some(Spooled { id, decided_at: self.position.load(Ordering::Relaxed) });

        let decision = Decision::awaiting_its_entry(&deny);
        self.keep(deny)?;
        self.drain_in_background();
        Some(decision)
    }

    /// Appends what is in the spool, oldest first. The first entry's timeout runs from `since`.
    pub(super) fn drain(&self, mut since: Instant) -> Result<(), StoreError> {
        while self.is_waiting() {
            let files = self.files();
            for path in &files {
                if self.deliver(path, since)? == Delivery::RunClosed {
                    self.waiting.store(false, Ordering::SeqCst);
                    return Ok(());
                }
                since = Instant::now();
            }
            // Cleared and then checked, so that a file kept meanwhile is not missed.
            self.waiting.store(false, Ordering::SeqCst);
            if self.files().iter().any(|path| !files.contains(path)) {
                self.waiting.store(true, Ordering::SeqCst);
            }
        }
        Ok(())
    }

    /// Has the next transaction look for entries that another process on this host left behind.
    pub(super) fn look_again(&self) {
        self.waiting.fetch_or(self.folder.exists(), Ordering::SeqCst);
    }

    /// Removes the folder, unless it holds something.
    pub(super) fn tidy(&self) {
        let _ = std::fs::remove_dir(&self.folder);
    }

    fn is_waiting(&self) -> bool {
        self.waiting.load(Ordering::SeqCst)
    }

    /// Writes a denial to a file whose name sorts by time. It gets its place in the chain later.
    fn keep(&self, deny: Deny) -> Option<()> {
        let (id, ts) = (deny.spooled?.id, Timestamp::from_system(SystemTime::now())?);
        let link =
            Link { chain_id: &self.run, format: self.format, seq: 0, prev_hash: Digest::default() };
        let mut encoder = Encoder::default();
        let (line, _) =
            encoder.encode(link, &Entry { ts, event: Event::Deny(deny.into()) }).ok()?;
        let path = self.folder.join(format!("{:020}-{id:016x}.json", ts.micros()));
        platform::write_whole(&path, line.as_bytes()).ok()?;
        self.waiting.store(true, Ordering::SeqCst);
        Some(())
    }

    fn files(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = files.map(|file| file.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        paths
    }

    /// Appends one file's denial, and then removes the file. The ledger knows the ids of those that
    /// it has, so neither a crash in between nor a second process records one twice.
    fn deliver(&self, path: &Path, since: Instant) -> Result<Delivery, StoreError> {
        let read = std::fs::read_to_string(path).ok().and_then(|line| decode(&line).ok());
        let Some(Event::Deny(deny)) = read.map(|decoded| decoded.entry.event) else {
            // Another process has just appended it, or it is not ours.
            return Ok(Delivery::Done);
        };
        let delivery = optimistic::transact(&self.writer, since, deny, |transaction, deny| {
            let state = transaction.state()?;
            if state.phase() != Phase::Open {
                return Ok(Delivery::RunClosed);
            }
            if let Some(deny) = state.place_spooled(*deny) {
                transaction.append(Event::Deny(deny.into()))?;
            }
            Ok::<_, StoreError>(Delivery::Done)
        })?;
        if delivery == Delivery::Done {
            let _ = std::fs::remove_file(path);
        }
        Ok(delivery)
    }

    /// Starts a thread that drains it, unless there is one. Failing that, the next transaction does.
    fn drain_in_background(self: &Arc<Spool>) {
        let Ok(mut drainer) = self.drainer.get().lock() else { return };
        if drainer.is_some_and(Process::is_current) {
            return;
        }
        let (spool, linger) = (self.clone(), Linger::new());
        let thread = std::thread::Builder::new().name("subgrant-spool".into());
        *drainer = match thread.spawn(move || spool.drain_until_empty(linger)) {
            Ok(_) => Some(Process::current()),
            Err(_) => None,
        };
    }

    fn drain_until_empty(&self, linger: Linger) {
        let mut linger = Some(linger);
        loop {
            let drained = self.drain(Instant::now());
            // Locked before the check, so that a denial kept after it starts a new thread.
            let Ok(mut drainer) = self.drainer.get().lock() else { return };
            if !self.is_waiting() || drained.as_ref().is_err_and(is_permanent) {
                *drainer = None;
                return;
            }
            drop(drainer);
            if drained.is_err() {
                // The store is down, so an exit has nothing to wait for. The files outlast it.
                drop(linger.take());
                std::thread::sleep(RETRY);
            }
        }
    }
}

/// Whether trying again cannot help: the ledger does not verify, or no line can hold the entry.
fn is_permanent(error: &StoreError) -> bool {
    matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput)
}
