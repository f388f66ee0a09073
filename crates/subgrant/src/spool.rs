//! On a store across the network, a denial that nothing could reverse does not wait for it.
//! Its entry is kept in a local file, and appended afterwards.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use subgrant_core::authority::Authority;
use subgrant_core::digest::Digest;
use subgrant_core::entry::{Deny, Encoder, Entry, Event, Link, Root, Spooled, decode};
use subgrant_core::state::{CallRequest, Phase};
use subgrant_core::time::Timestamp;
use subgrant_core::{Format, NodeId};

use crate::ledger::Ledger;
use crate::platform::{self, PerProcess, random_bytes};
use crate::{Decision, Mode, StoreError};

const RETRY: Duration = Duration::from_millis(500);

/// How long an exiting process waits for its denials to be appended.
const LINGER: Duration = Duration::from_secs(2);

/// How many threads are draining a spool and have not yet found the store down.
static HOPEFUL_DRAINS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Spool {
    folder: PathBuf,
    /// That of the run, so that any release which can append to the run can read the spool.
    format: Format,
    /// Whether the folder may hold entries.
    waiting: AtomicBool,
    /// Some while a thread is draining it.
    drainer: PerProcess<platform::Process>,
    /// How many entries the local copy had when it was last looked at.
    position: AtomicU64,
}

/// Names a run apart from every other, in any store, and gives nothing of it away.
pub fn run_key(root: &Root) -> String {
    let salt = root.salt.unwrap_or_default();
    format!("{:.32}", Digest::of(&[b"run key", &salt, root.authority.canonical().as_bytes()]))
}

impl Spool {
    /// None where a denial must be recorded before it is given, or has nowhere to wait.
    pub(crate) fn of(root: &Root) -> Option<Spool> {
        if root.limits.strikes.is_some() || root.mode != Mode::Enforce {
            return None;
        }
        let folder = platform::state_folder()?.join("spool").join(run_key(root));
        let (waiting, position) = (folder.exists().into(), 1.into());
        Some(Spool {
            folder,
            format: root.format,
            waiting,
            drainer: PerProcess::new(None),
            position,
        })
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.waiting.load(Ordering::SeqCst)
    }

    /// Has the next transaction look for entries that another process on this host left behind.
    pub(crate) fn look_again(&self) {
        self.waiting.fetch_or(self.folder.exists(), Ordering::SeqCst);
    }

    /// Removes the folder, unless it holds something.
    pub(crate) fn tidy(&self) {
        let _ = std::fs::remove_dir(&self.folder);
    }

    fn keep(&self, run: &str, deny: Deny) -> Option<()> {
        let (id, ts) = (deny.spooled?.id, Timestamp::from_system(SystemTime::now())?);
        let link =
            Link { chain_id: run, format: self.format, seq: 0, prev_hash: Digest::default() };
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
}

impl Ledger {
    /// Denies a call from what this process already knows, if no newer entry could allow it.
    pub(crate) fn deny_at_once(
        self: &Arc<Self>,
        node: NodeId,
        authority: &Authority,
        request: &CallRequest,
    ) -> Option<Decision> {
        let spool = self.spool.as_ref()?;
        // Another thread may be waiting on the network with the local copy in hand.
        let known = self.peek(|state| {
            spool.position.store(state.entry_count(), Ordering::Relaxed);
            (
                state.phase(),
                state.node(node).and_then(|node| state.inactivity(node, state.latest())),
            )
        });
        let (Phase::Open, inactivity) = known.unwrap_or((Phase::Open, None)) else { return None };
        let mut deny = request.certain_denial(node, authority, inactivity)?;
        let id = u64::from_be_bytes(random_bytes().ok()?);
        deny.spooled = Some(Spooled { id, decided_at: spool.position.load(Ordering::Relaxed) });

        let decision = Decision::awaiting_its_entry(&deny);
        spool.keep(&self.id, deny)?;
        self.drain_in_background();
        Some(decision)
    }

    /// Appends what is in the spool, oldest first.
    pub(crate) fn drain(&self, mut since: Instant) -> Result<(), StoreError> {
        let Some(spool) = &self.spool else { return Ok(()) };
        while spool.is_waiting() {
            let files = spool.files();
            for path in &files {
                if !self.append_spooled(path, since)? {
                    spool.waiting.store(false, Ordering::SeqCst);
                    return Ok(());
                }
                since = Instant::now();
            }
            // Cleared and then checked, so that a file kept meanwhile is not missed.
            spool.waiting.store(false, Ordering::SeqCst);
            if spool.files().iter().any(|path| !files.contains(path)) {
                spool.waiting.store(true, Ordering::SeqCst);
            }
        }
        Ok(())
    }

    /// False if the run is closed, in which case the file stays.
    fn append_spooled(&self, path: &Path, since: Instant) -> Result<bool, StoreError> {
        let read = std::fs::read_to_string(path).ok().and_then(|line| decode(&line).ok());
        // Another process has just appended it, or it is not ours.
        let Some(Event::Deny(deny)) = read.map(|decoded| decoded.entry.event) else {
            return Ok(true);
        };
        let is_open = self.transact_hopefully(since, deny, |transaction, deny| {
            let state = transaction.state()?;
            let is_open = state.phase() == Phase::Open;
            if let Some(deny) = state.place_spooled(*deny).filter(|_| is_open) {
                transaction.append(Event::Deny(deny.into()))?;
            }
            Ok::<_, StoreError>(is_open)
        })?;
        if is_open {
            let _ = std::fs::remove_file(path);
        }
        Ok(is_open)
    }

    pub(crate) fn drain_in_background(self: &Arc<Self>) {
        let Some(spool) = &self.spool else { return };
        let Ok(mut drainer) = spool.drainer.get().lock() else { return };
        if drainer.is_some_and(platform::Process::is_current) {
            return;
        }
        platform::at_exit(linger);
        HOPEFUL_DRAINS.fetch_add(1, Ordering::SeqCst);
        let (ledger, hope) = (self.clone(), Hope);
        let thread = std::thread::Builder::new().name("subgrant-spool".into());
        *drainer = thread
            .spawn(move || ledger.drain_until_empty(hope))
            .ok()
            .map(|_| platform::Process::current());
    }

    fn drain_until_empty(&self, hope: Hope) {
        let (Some(spool), mut hope) = (&self.spool, Some(hope)) else { return };
        loop {
            let failure = self.drain(Instant::now()).err().map(|error| error.kind());
            let Ok(mut drainer) = spool.drainer.get().lock() else { return };
            if !spool.is_waiting()
                || matches!(failure, Some(ErrorKind::InvalidData | ErrorKind::InvalidInput))
            {
                *drainer = None;
                return;
            }
            drop(drainer);
            if failure.is_some() {
                hope.take();
                std::thread::sleep(RETRY);
            }
        }
    }
}

/// One count of [`HOPEFUL_DRAINS`].
struct Hope;

impl Drop for Hope {
    fn drop(&mut self) {
        HOPEFUL_DRAINS.fetch_sub(1, Ordering::SeqCst);
    }
}

extern "C" fn linger() {
    let since = Instant::now();
    while HOPEFUL_DRAINS.load(Ordering::SeqCst) > 0 && since.elapsed() < LINGER {
        std::thread::sleep(Duration::from_millis(1));
    }
}
