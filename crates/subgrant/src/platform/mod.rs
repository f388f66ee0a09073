//! All that depends on the operating system: private files, locks, file identity, randomness and `fork`.
//!
//! How each system spells a path is in `subgrant_core::rule::platform`.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use subgrant_core::rule::platform::Platform;
use tempfile::NamedTempFile;

pub(crate) use self::os::{file_id, read_at, sync_folder, try_lock, unlock};
use crate::StoreError;

/// A file's device, and its number there.
pub(crate) type FileId = (u64, u64);

/// How many forks lie between this process and the one that first used the library.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// Tells the process that made a value from a fork of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u64);

impl Process {
    pub(crate) fn current() -> Process {
        os::watch_for_forks();
        Process(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

/// A mutex that survives `fork`. The thread that held it then does not exist in the child, so the
/// child gets a mutex of its own: with the value if nobody held it, and otherwise empty.
pub(crate) struct PerProcess<T> {
    owner: Process,
    value: Mutex<Option<T>>,
    in_child: OnceLock<Box<PerProcess<T>>>,
}

impl<T> PerProcess<T> {
    pub(crate) fn new(value: Option<T>) -> PerProcess<T> {
        PerProcess {
            owner: Process::current(),
            value: Mutex::new(value),
            in_child: OnceLock::new(),
        }
    }

    /// Whether this is the process that made it, and no fork.
    pub(crate) fn is_original(&self) -> bool {
        self.owner.is_current()
    }

    #[inline]
    pub(crate) fn get(&self) -> &Mutex<Option<T>> {
        let mut cell = self;
        while !cell.owner.is_current() {
            let inherited = || cell.value.try_lock().ok().and_then(|mut value| value.take());
            cell = cell.in_child.get_or_init(|| Box::new(PerProcess::new(inherited())));
        }
        &cell.value
    }
}

/// A file that `fork` closes in the child. A lock belongs to the open file, so a child that kept it
/// would share its parent's lock, and would keep it held if the parent were killed.
pub(crate) struct UnsharedFile {
    file: ManuallyDrop<File>,
    owner: Process,
}

impl UnsharedFile {
    pub(crate) fn open(options: &OpenOptions, path: &Path) -> io::Result<UnsharedFile> {
        let owner = Process::current();
        Ok(UnsharedFile { file: ManuallyDrop::new(os::open_unshared(options, path)?), owner })
    }

    /// The file, unless this process is a fork of the one that opened it.
    #[inline]
    pub(crate) fn get(&self) -> Option<&File> {
        self.owner.is_current().then_some(&self.file)
    }
}

impl Drop for UnsharedFile {
    #[expect(unsafe_code, reason = "a fork has already closed the descriptor")]
    fn drop(&mut self) {
        if self.owner.is_current() {
            // SAFETY: the field is not used again.
            os::close_unshared(unsafe { ManuallyDrop::take(&mut self.file) });
        }
    }
}

/// Options that create a file which only its owner can read. On Windows, its folder decides that.
pub(crate) fn private_file() -> OpenOptions {
    #[cfg_attr(windows, expect(unused_mut, reason = "it has no modes"))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Creates a folder, and any above it, that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    os::create_private_folder(path)
}

/// A new file beside `path` that only its owner can read, in any folder, to be renamed when it is whole.
pub(crate) fn private_draft(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(path.parent().unwrap_or(path), os::create_private_file)
}

/// Where `path` leads, spelled as rules compare it. Windows and macOS each have two spellings.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let resolved = path.canonicalize()?;
    let Some(text) = resolved.to_str() else { return Ok(resolved) };
    Ok(Platform::HOST.real(text).into())
}

/// Replaces a file, whole or not at all, by one that only its owner can read.
pub fn write_whole(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    create_private_folder(path.parent().unwrap_or(&path))?;
    let mut draft = private_draft(&path)?;
    io::Write::write_all(&mut draft, contents)?;
    Ok(draft.persist(&path).map(drop)?)
}

/// What a process writes to standard error as it ends, and its exit code.
type LastWords = (&'static str, u8);

/// Ends the process after `seconds`, whatever it is then waiting for. A process calls it only once.
pub fn exit_after(seconds: u32, message: &'static str, code: u8) -> io::Result<()> {
    os::exit_after(seconds, (message, code))
}

/// Where this user keeps what belongs to a host and not to a store: spools and cursors.
pub fn state_folder() -> Option<PathBuf> {
    let set = |name| std::path::absolute(std::env::var_os(name)?).ok();
    set("SUBGRANT_STATE").or_else(|| {
        let shared = set("XDG_STATE_HOME").or_else(|| set("LOCALAPPDATA"));
        Some(shared.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("subgrant"))
    })
}

/// Bytes from the system's source of randomness.
pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    let failed = |error| StoreError::new("the source of randomness", io::ErrorKind::Other, error);
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(failed)
}

/// Has the first function that is given here run when the process exits normally.
#[expect(unsafe_code, reason = "the standard library has no exit hooks")]
pub(crate) fn at_exit(hook: extern "C" fn()) {
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the hook is a plain function that lives as long as the process.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(hook) });
}

/// Which file is at `path` now, and its length.
#[inline]
pub(crate) fn id_and_length(path: &Path) -> io::Result<(FileId, u64)> {
    // Asking for a file's times makes Linux journal a precise one on the next write, which costs
    // more than the write does.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        let wanted = StatxFlags::INO | StatxFlags::SIZE;
        if let Ok(found) = statx(CWD, path, AtFlags::empty(), wanted)
            && StatxFlags::from_bits_retain(found.stx_mask).contains(wanted)
        {
            let device = makedev(found.stx_dev_major, found.stx_dev_minor);
            return Ok(((device, found.stx_ino), found.stx_size));
        }
    }
    os::id_and_length(path)
}

/// Stops reads of `file` from recording their time, where its owner may ask for that.
pub(crate) fn forget_reads(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fcntl_getfl(file)
        .and_then(|flags| rustix::fs::fcntl_setfl(file, flags | rustix::fs::OFlags::NOATIME));
    let _ = file;
}
