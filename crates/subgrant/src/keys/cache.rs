//! The signature on a cache, so that whoever can only write to a store cannot plant one.

use std::path::Path;

use subgrant_core::digest::Digest;

use super::{Algorithm, STORE_KEY, Signer, SigningKey};

/// Sets the secret apart from the key's other uses.
const SECRET_PURPOSE: &str = concat!("subgrant/2 snapshot ", env!("CARGO_PKG_VERSION"));

/// A secret that comes from the key of a store folder, if that has one.
///
/// Nobody else need check a cache, so this spares each hook's process the arithmetic of a public key.
pub(crate) fn secret_of(folder: &Path) -> Option<SigningKey> {
    let key = std::fs::read(folder.join(STORE_KEY)).ok().filter(|key| key.len() >= 32)?;
    SigningKey::from_bytes(Algorithm::Hs256, &Digest::of(&[SECRET_PURPOSE.as_bytes(), &key]).0).ok()
}

/// A line with a signature that holds only for `purpose`, and then `body`.
pub(crate) fn signed(signer: &dyn Signer, purpose: &str, body: Vec<u8>) -> Option<Vec<u8>> {
    let signature = signer.sign(message(purpose, &body).as_bytes()).ok()?;
    Some([const_hex::encode(signature).into_bytes(), body].join(&b'\n'))
}

/// The body of `stored`, if [`signed`] made that with the same key and purpose.
pub(crate) fn authentic<'a>(
    signer: &dyn Signer,
    purpose: &str,
    stored: &'a [u8],
) -> Option<&'a [u8]> {
    let (signature, body) = stored.split_at(memchr::memchr(b'\n', stored)? + 1);
    let signature = const_hex::decode(signature.trim_ascii()).ok()?;
    signer.verifying_key().verifies(message(purpose, body).as_bytes(), &signature).then_some(body)
}

fn message(purpose: &str, body: &[u8]) -> String {
    format!("{purpose} {}", Digest::of(&[body]))
}
