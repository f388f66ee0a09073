//! The files that git tracks, which `git diff` and `git show` can print.
//!
//! They are read from the index, as gitformat-index(5) lays it out. To start git would be to run
//! whatever the repository's configuration names.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Refusal, unreadable};

const NOT_READ: Refusal = "is in a repository whose list of files cannot be read";
const MAX_INDEX_BYTES: u64 = 64 << 20;
/// How much of the index is searched for names that start with a dot. The first is nearly always enough.
const FIRST_BYTES: [u64; 2] = [4 << 10, 128 << 10];

/// The times, mode, owner and size that start an entry, and its SHA-1.
const BEFORE_FLAGS: usize = 40 + HASH_BYTES;
const HASH_BYTES: usize = 20;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// The top folder of the repository that holds the real path `path`.
pub(super) fn repository(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The tracked files at or below the real path `path`.
pub(super) fn files_below(path: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let Some(top) = repository(path) else { return Ok(Vec::new()) };
    let index = read_index(top, MAX_INDEX_BYTES)?;
    if index.is_empty() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    names(&index, &mut found).ok_or(NOT_READ)?;
    let paths = found.into_iter().map(|name| top.join(name));
    Ok(paths.filter(|file| file.starts_with(path)).collect())
}

/// The tracked files in the folder `top` itself whose names start with a dot. The index is sorted,
/// so they are found in its first bytes, however large it is.
pub(super) fn hidden_files_in(top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for bytes in FIRST_BYTES {
        found.clear();
        // The bytes may end within an entry, and the names before that are all that is wanted.
        let is_whole = names(&read_index(top, bytes).unwrap_or_default(), &mut found).is_some();
        if is_whole || found.last().is_some_and(|name| name.as_str() > "/") {
            break;
        }
    }
    let hidden = found.into_iter().filter(|name| name.starts_with('.') && !name.contains('/'));
    hidden.map(|name| top.join(name)).collect()
}

/// Up to `most` bytes of the index, which is empty if there is none.
fn read_index(top: &Path, most: u64) -> Result<Vec<u8>, Refusal> {
    let mut own = top.join(".git");
    if own.is_file() {
        // A linked work tree or a submodule.
        let text = std::fs::read_to_string(&own).map_err(unreadable)?;
        own = top.join(text.strip_prefix("gitdir: ").ok_or(NOT_READ)?.trim_end());
    }
    let index = own.join("index");
    let length = match index.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Ok(file) if file.is_file() && file.len() <= MAX_INDEX_BYTES => file.len(),
        _ => return Err(NOT_READ),
    };
    let mut bytes = Vec::with_capacity(length.min(most) as usize);
    File::open(index)
        .and_then(|file| file.take(most).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

/// Adds the names in `index`. None for any layout but versions 2 and 3 with SHA-1, whole in one file.
fn names(index: &[u8], names: &mut Vec<String>) -> Option<()> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    if !matches!(u32::from_be_bytes(*version), 2 | 3) {
        return None;
    }
    for _ in 0..u32::from_be_bytes(*count) {
        let flags = u16::from_be_bytes(*rest.get(BEFORE_FLAGS..)?.first_chunk()?);
        let start = BEFORE_FLAGS + if flags & EXTENDED == 0 { 2 } else { 4 };
        let length = usize::from(flags & NAME_LENGTH);
        let name = rest.get(start..)?.split(|byte| *byte == 0).next()?;
        // A sparse index names a folder in place of its files.
        if name.len() != length || name.is_empty() || name.ends_with(b"/") {
            return None;
        }
        names.push(String::from_utf8_lossy(name).into_owned());
        rest = rest.get((start + length + 1).next_multiple_of(8)..)?;
    }
    // Extensions follow, and then a hash. A split index keeps most names in another file.
    while rest.len() > HASH_BYTES {
        let (kind, after) = rest.split_first_chunk::<4>()?;
        let (size, after) = after.split_first_chunk()?;
        if kind == b"link" {
            return None;
        }
        rest = after.get(usize::try_from(u32::from_be_bytes(*size)).ok()?..)?;
    }
    Some(())
}
