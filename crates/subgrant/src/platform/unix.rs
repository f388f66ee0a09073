//! What Linux and macOS do in their own way.
#![expect(unsafe_code, reason = "the standard library has no fork hooks or signals")]

use std::cell::Cell;
use std::ffi::c_int;
use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use super::{FORKS, FileId, LastWords};

static UNSHARED: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    static HELD_OVER_FORK: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) };
}

fn unshared() -> MutexGuard<'static, Vec<RawFd>> {
    UNSHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn watch_for_forks() {
    extern "C" fn before() {
        HELD_OVER_FORK.set(Some(unshared()));
    }

    extern "C" fn in_parent() {
        HELD_OVER_FORK.take();
    }

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
        for descriptor in HELD_OVER_FORK.take().iter_mut().flat_map(|held| held.drain(..)) {
            // SAFETY: its `UnsharedFile` sees the new count, and never uses or closes it.
            unsafe { libc::close(descriptor) };
        }
    }

    static REGISTERED: Once = Once::new();
    // SAFETY: the handlers are plain functions that live as long as the process.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
}

pub(super) fn open_unshared(options: &OpenOptions, path: &Path) -> io::Result<File> {
    let mut unshared = unshared();
    options.open(path).inspect(|file| unshared.push(file.as_raw_fd()))
}

pub(super) fn close_unshared(file: File) {
    let mut unshared = unshared();
    unshared.retain(|descriptor| *descriptor != file.as_raw_fd());
    drop(file);
}

pub(super) fn id_and_length(path: &Path) -> io::Result<(FileId, u64)> {
    path.metadata().map(|found| ((found.dev(), found.ino()), found.len()))
}

pub(crate) fn file_id(file: &File) -> io::Result<FileId> {
    file.metadata().map(|found| (found.dev(), found.ino()))
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

#[inline]
pub(crate) fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

#[inline]
pub(crate) fn unlock(file: &File) {
    // It fails only where no lock is held.
    let _ = file.unlock();
}

pub(super) fn create_private_file(path: &Path) -> io::Result<File> {
    super::private_file().read(true).write(true).create_new(true).open(path)
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(path)
}

/// A signal does this, since starting a thread would add a tenth to a hook's time.
pub(super) fn exit_after(seconds: u32, last_words: LastWords) -> io::Result<()> {
    static LAST_WORDS: OnceLock<LastWords> = OnceLock::new();

    extern "C" fn leave(_signal: c_int) {
        let Some((message, code)) = LAST_WORDS.get() else { return };
        // SAFETY: a signal's handler may call both, and `message` lives as long as the process.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit((*code).into());
        }
    }

    LAST_WORDS.get_or_init(|| last_words);
    // SAFETY: `sigemptyset` fills in the set, and `leave` does only what a handler may.
    unsafe {
        let mut alarm = MaybeUninit::uninit();
        libc::sigemptyset(alarm.as_mut_ptr());
        libc::sigaddset(alarm.as_mut_ptr(), libc::SIGALRM);
        // A process inherits the signals that its parent had blocked.
        if libc::signal(libc::SIGALRM, leave as *const () as libc::sighandler_t) == libc::SIG_ERR
            || libc::sigprocmask(libc::SIG_UNBLOCK, alarm.as_ptr(), null_mut()) != 0
        {
            return Err(io::Error::last_os_error());
        }
        libc::alarm(seconds);
    }
    Ok(())
}
