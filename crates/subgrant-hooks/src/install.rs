//! Setting a project up: a starter policy, a store, and the hook in the host's settings.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use subgrant::Store;
use subgrant::internal::prepare_store_folder;

use crate::error::{Error, Result};
use crate::host::Host;

/// What [`install`] did.
pub struct Installed {
    /// Whether the starter policy was written. A policy that exists is kept.
    pub policy: Change,
    /// Whether the hook was added to the settings, or put right there.
    pub settings: Change,
    /// The key of the settings that switches hooks off, so that nothing is guarded yet.
    pub disabled_by: Option<&'static str>,
}

/// What became of a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// It was created or changed.
    Written,
    /// It is as it was.
    Kept,
}

/// Makes the shell line `command` a hook in the host's `settings`, and creates what is missing of
/// `policy` and `store`.
pub fn install(
    host: &dyn Host,
    command: &str,
    settings: &Path,
    policy: &Path,
    store: &Store,
) -> Result<Installed> {
    let folder = store.path().ok_or(Error::StoreIsNoFolder)?;
    let before = match fs::read_to_string(settings) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text.map_err(Error::at(settings))?,
    };
    // Worked out first, so that nothing is written if the settings cannot take the hook.
    let after = host
        .add_hook(&before, command)
        .map_err(|why| Error::Settings { path: settings.into(), why })?;

    let policy = create(policy, host.starter_policy()).map_err(Error::at(policy))?;
    prepare_store_folder(folder).map_err(Error::at(folder))?;
    let settings = match after {
        Some(text) => {
            replace(settings, &text).map_err(Error::at(settings))?;
            Change::Written
        }
        None => Change::Kept,
    };
    Ok(Installed { policy, settings, disabled_by: host.disabling_key(&before) })
}

/// Writes a file unless it exists.
fn create(path: &Path, text: &str) -> io::Result<Change> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(Change::Kept),
        file => file?,
    };
    file.write_all(text.as_bytes())?;
    Ok(Change::Written)
}

/// Replaces a file whole or not at all, keeping its mode and any link to it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if create(path, text)? == Change::Written {
        return Ok(());
    }
    let real = path.canonicalize()?;
    let draft = real.with_added_extension(format!("{}.new", std::process::id()));
    let mut file = File::create_new(&draft)?;
    file.set_permissions(real.metadata()?.permissions())?;
    let replaced = file.write_all(text.as_bytes()).and_then(|()| fs::rename(&draft, real));
    if replaced.is_err() {
        let _ = fs::remove_file(&draft);
    }
    replaced
}
