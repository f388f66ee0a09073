//! Gives a verifier the windows of a store's quotas.

use std::io::{self, Read};
use std::path::Path;

use subgrant_core::quota::QUOTAS_FOLDER;

use super::{QuotaWindows, Verifier};
use crate::store::accounts::store_around;
use crate::{Error, Store};

#[doc(hidden)]
impl QuotaWindows for Store {
    fn window(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let window = name.parse().map_err(|why| io::Error::new(io::ErrorKind::NotFound, why))?;
        self.read_window(&window)
    }
}

/// `verifier`, with the windows that go with an argument of [`locate`](super::locate).
///
/// Those are the named store's. With none named, a run's are in its own store, and a file has them
/// only if it still lies in one. `ledger` is None for evidence that was given as text.
#[doc(hidden)]
pub fn with_windows(
    verifier: Verifier,
    ledger: Option<&Path>,
    store: Option<&Path>,
) -> Result<Verifier, Error> {
    let store = match (store, ledger) {
        (Some(store), _) => Some(Store::named(store)?),
        (None, Some(file)) if file.exists() && !file.is_dir() => {
            let around = std::path::absolute(file).ok().and_then(|file| store_around(&file));
            around.filter(|store| store.join(QUOTAS_FOLDER).is_dir()).map(Store::folder)
        }
        (None, Some(_)) => Some(Store::from_env()?),
        (None, None) => None,
    };
    Ok(match store.filter(|store| *store != Store::memory()) {
        Some(store) => verifier.quota_windows(store),
        None => verifier,
    })
}
