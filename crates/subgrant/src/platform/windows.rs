//! What Windows does in its own way. It has no `fork`.
#![expect(unsafe_code, reason = "the standard library has no access lists, nor locks on a range")]

use std::ffi::OsStr;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::FileExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    ERROR_LOCK_VIOLATION, GENERIC_READ, GENERIC_WRITE, INVALID_HANDLE_VALUE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, GetFileInformationByHandle,
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

/// Full access for the owner, administrators and the system, with nothing inherited from above.
/// What a folder holds inherits it. Python gives the same to a folder of mode 0700.
const PRIVATE_FOLDER: &str = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)";
const PRIVATE_FILE: &str = "D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;OW)";

/// The upper half of the offset of the one byte that is locked. Nobody else can read a locked
/// byte, so it lies far past the end of any file.
const LOCKED_BYTE: u32 = 1 << 30;

pub(super) fn watch_for_forks() {}

pub(super) fn open_unshared(options: &OpenOptions, path: &Path) -> io::Result<File> {
    options.open(path)
}

pub(super) fn close_unshared(file: File) {
    // Closing frees a lock too, but only when the system gets round to it.
    unlock(&file);
}

pub(super) fn id_and_length(path: &Path) -> io::Result<(super::FileId, u64)> {
    let file = File::open(path)?;
    Ok((file_id(&file)?, file.metadata()?.len()))
}

pub(crate) fn file_id(file: &File) -> io::Result<super::FileId> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `found` is the structure that the call fills.
    succeeded(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    let index = u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow);
    Ok((found.dwVolumeSerialNumber.into(), index))
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn try_lock(file: &File) -> Result<(), TryLockError> {
    let mut range = OVERLAPPED::default();
    range.Anonymous.Anonymous.OffsetHigh = LOCKED_BYTE;
    let flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    // SAFETY: the handle is open and synchronous, so the call is done with `range` when it returns.
    let result = unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut range) };
    succeeded(result).map_err(|error| match error.raw_os_error() {
        Some(code) if code == ERROR_LOCK_VIOLATION.cast_signed() => TryLockError::WouldBlock,
        _ => TryLockError::Error(error),
    })
}

pub(crate) fn unlock(file: &File) {
    // SAFETY: the handle is open. The call fails only where no lock is held.
    unsafe { UnlockFile(file.as_raw_handle(), 0, LOCKED_BYTE, 1, 0) };
}

pub(super) fn create_private_file(path: &Path) -> io::Result<File> {
    let name = name_to_create(path)?;
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    with_access_list(PRIVATE_FILE, |security| {
        let (access, kind) = (GENERIC_READ | GENERIC_WRITE, FILE_ATTRIBUTE_NORMAL);
        // SAFETY: `name` ends in a NUL, and it and `security` outlive the call.
        let handle = unsafe {
            CreateFileW(name.as_ptr(), access, sharing, security, CREATE_NEW, kind, null_mut())
        };
        if handle == INVALID_HANDLE_VALUE {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is open, and nothing else owns it.
        Ok(unsafe { File::from_raw_handle(handle) })
    })
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        let name = name_to_create(folder)?;
        let made = with_access_list(PRIVATE_FOLDER, |security| {
            // SAFETY: `name` ends in a NUL, and it and `security` outlive the call.
            succeeded(unsafe { CreateDirectoryW(name.as_ptr(), security) })
        });
        // Another process may have made it meanwhile.
        made.or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Calls `create` with the access list that `text` writes, so that what it makes is never open to others.
fn with_access_list<T>(
    text: &str,
    create: impl FnOnce(&SECURITY_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    let (text, mut descriptor) = (wide(text.as_ref())?, null_mut());
    // SAFETY: `text` ends in a NUL, and the descriptor's size may be left out.
    succeeded(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    let created = create(&SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    });
    // SAFETY: the conversion allocated it for us to free, and it is not used again.
    unsafe { LocalFree(descriptor) };
    created
}

/// `path` below its folder's canonical form, which Windows does not limit to 260 characters.
fn name_to_create(path: &Path) -> io::Result<Vec<u16>> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
    wide(folder.canonicalize()?.join(name).as_os_str())
}

fn wide(text: &OsStr) -> io::Result<Vec<u16>> {
    if text.as_encoded_bytes().contains(&0) {
        return Err(ErrorKind::InvalidFilename.into());
    }
    Ok(text.encode_wide().chain([0]).collect())
}

fn succeeded(result: windows_sys::core::BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn exit_after(seconds: u32, (message, code): super::LastWords) -> io::Result<()> {
    let wait = move || {
        std::thread::sleep(std::time::Duration::from_secs(seconds.into()));
        let _ = io::Write::write_all(&mut io::stderr(), message.as_bytes());
        std::process::exit(code.into())
    };
    std::thread::Builder::new().spawn::<_, ()>(wait).map(drop)
}
