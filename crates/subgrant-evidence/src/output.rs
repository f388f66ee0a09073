//! Files that are written whole or not at all.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::source::Source;
use crate::{Error, StoreError, Value};

/// Has `write` fill a new file with mode 0600, which then takes the place of `path`.
pub(crate) fn replace<T>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<T, Error>,
) -> Result<T, Error> {
    let failed = |error: io::Error| StoreError::at(path, &error);
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::Invalid(format!("{}: it is not a regular file", path.display())));
    }
    if let Some(what) = File::open(path).ok().and_then(precious) {
        return Err(Error::Invalid(format!(
            "{}: it is {what}, and is not overwritten",
            path.display()
        )));
    }
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(failed)?;
    let result = write(file.as_file_mut())?;
    file.persist(path).map_err(|error| failed(error.error))?;
    Ok(result)
}

/// What `file` is, if a slip of the hand must not cost it.
fn precious(file: impl Read) -> Option<&'static str> {
    let mut source = Source::open(file).ok().filter(|source| !source.is_bundle())?;
    let first = source.next().ok()??;
    let has = |name| Value::parse(first).is_ok_and(|value| value.get(name).is_some());
    if first.starts_with(b"-----BEGIN ") || has("kty") {
        return Some("a key");
    }
    has("prev_hash").then_some("a ledger")
}
