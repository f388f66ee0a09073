//! Keys in files, and the key that a store folder makes for itself.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use subgrant_evidence::keys::encoding::at;

use super::{Algorithm, KeyError, Signer, SigningKey};
use crate::Store;
use crate::platform::private_draft;
use crate::store::folder::prepare_store_folder;

/// The name of the key in a store folder.
pub(crate) const STORE_KEY: &str = "signing.key";

impl SigningKey {
    /// Writes the key to a new file that only its owner can read, and its public key beside it as `.pub`.
    ///
    /// Both are JWKs if the name ends in `.jwk` or `.json`, and otherwise PEM. An HS256 secret is
    /// always a JWK, and has no public file. Nothing is overwritten. Returns the public file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>, KeyError> {
        let (path, public) = (path.as_ref(), self.verifying_key());
        if public.algorithm() == Algorithm::Hs256 {
            return create(path, &format!("{}\n", self.to_jwk())).map(|()| None);
        }
        let (private_text, public_text) = match path.extension().and_then(|end| end.to_str()) {
            Some("jwk" | "json") => {
                (format!("{}\n", self.to_jwk()), format!("{}\n", public.to_jwk()))
            }
            Some("pub") => return Err(at(path, "a private key's name cannot end in .pub")),
            _ => (self.to_pem()?, public.to_pem()?),
        };
        let public_path = path.with_extension("pub");
        if let Some(taken) = [path, &public_path].into_iter().find(|path| path.exists()) {
            return Err(at(taken, "it already exists, and a key is never overwritten"));
        }
        create(path, &private_text)?;
        create(&public_path, &public_text).map(|()| Some(public_path))
    }

    /// The key of a store folder, which is made on first use as `signing.key` and `signing.pub`.
    pub fn of_store(folder: impl AsRef<Path>) -> Result<SigningKey, KeyError> {
        let folder = folder.as_ref();
        let (private, public) = (folder.join(STORE_KEY), folder.join("signing.pub"));
        // In this order, since the public key is written last.
        let (has_public, has_private) = (public.exists(), private.exists());
        if has_public && !has_private {
            return Err(at(
                &private,
                "it is gone: restore it, or move signing.pub away for a new pair",
            ));
        }
        // Of processes that race to write a file, one wins and the others read what it wrote.
        let made = |path: &Path, text: String| match create(path, &text) {
            Err(error) if !path.exists() => Err(error),
            _ => Ok(()),
        };
        if !has_private {
            prepare_store_folder(folder).map_err(|error| at(folder, error))?;
            made(&private, SigningKey::generate(Algorithm::Ed25519)?.to_pem()?)?;
        }
        let key = SigningKey::load(&private)?;
        if !has_public && let Ok(pem) = key.verifying_key().to_pem() {
            made(&public, pem)?;
        }
        Ok(key)
    }

    /// The key of the store that the file `ledger` lies in, if that has one, or else of `store`.
    #[doc(hidden)]
    pub fn for_ledger(ledger: impl AsRef<Path>, store: &Store) -> Result<SigningKey, KeyError> {
        let ledger = ledger.as_ref().canonicalize().unwrap_or_default();
        let around = ledger.parent().filter(|runs| runs.ends_with("runs")).and_then(Path::parent);
        let folder = around.filter(|folder| folder.join(STORE_KEY).exists()).or(store.path());
        SigningKey::of_store(
            folder.ok_or_else(|| KeyError::new("this store keeps no key: name one"))?,
        )
    }
}

/// Creates a file that only its owner can read, whole or not at all.
fn create(path: &Path, text: &str) -> Result<(), KeyError> {
    let write = || -> io::Result<()> {
        let mut file = private_draft(path)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist_noclobber(path).map(drop)?)
    };
    write().map_err(|error| at(path, error))
}
