//! Keys that check signatures, and the trait of whatever makes them.

#[doc(hidden)]
pub mod encoding;
mod verifying;

use std::fmt;
use std::str::FromStr;

use subgrant_core::reason::quoted;
pub use verifying::VerifyingKey;
#[doc(hidden)]
pub use verifying::{Material, mac};

use crate::Error;

/// Holds a private key. Implement it to keep the key in a KMS or a hardware module.
///
/// It is never called while a ledger is locked, and what it returns is checked before it is used.
///
/// ```
/// # use subgrant_evidence::keys::{KeyError, Signer, VerifyingKey};
/// # fn kms_sign(_: &str, _: &[u8]) -> std::io::Result<Vec<u8>> { Ok(Vec::new()) }
/// struct KmsKey {
///     name: String,
///     public: VerifyingKey,
/// }
///
/// impl Signer for KmsKey {
///     fn verifying_key(&self) -> VerifyingKey {
///         self.public.clone()
///     }
///
///     fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
///         kms_sign(&self.name, message).map_err(KeyError::new)
///     }
/// }
/// ```
pub trait Signer: Send + Sync {
    /// The key that checks its signatures.
    fn verifying_key(&self) -> VerifyingKey;

    /// Signs `message`, which is not hashed yet. An ES256 signature is `r` then `s`, or ASN.1 DER.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError>;

    /// Whether signing is quick and runs none of the user's code.
    #[doc(hidden)]
    fn is_local(&self) -> bool {
        false
    }
}

impl<S: Signer + ?Sized> Signer for std::sync::Arc<S> {
    fn verifying_key(&self) -> VerifyingKey {
        (**self).verifying_key()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        (**self).sign(message)
    }

    fn is_local(&self) -> bool {
        (**self).is_local()
    }
}

/// `signer`'s signature in its JOSE form, once it is known to verify.
#[doc(hidden)]
pub fn signature(signer: &dyn Signer, message: &[u8]) -> Result<Vec<u8>, KeyError> {
    let signature = signer.sign(message)?;
    if signer.is_local() {
        return Ok(signature);
    }
    let key = signer.verifying_key();
    let mut forms = key.converted_from_der(&signature).into_iter().chain([signature]);
    let valid = forms.find(|form| key.verifies(message, form));
    valid.ok_or_else(|| KeyError::new("the signer's signature does not match its public key"))
}

/// A kind of signature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// EdDSA on Curve25519.
    #[default]
    Ed25519,
    /// ECDSA on P-256 with SHA-256.
    Es256,
    /// HMAC with SHA-256: whoever can verify can also sign.
    Hs256,
}

impl Algorithm {
    /// The JOSE name: `Ed25519`, `ES256` or `HS256`.
    pub fn as_str(self) -> &'static str {
        match self {
            Algorithm::Ed25519 => "Ed25519",
            Algorithm::Es256 => "ES256",
            Algorithm::Hs256 => "HS256",
        }
    }
}

/// Reads a JOSE name in either case. `EdDSA` is the older name of Ed25519.
impl FromStr for Algorithm {
    type Err = KeyError;

    fn from_str(name: &str) -> Result<Algorithm, KeyError> {
        match name.to_ascii_lowercase().as_str() {
            "ed25519" | "eddsa" => Ok(Algorithm::Ed25519),
            "es256" => Ok(Algorithm::Es256),
            "hs256" => Ok(Algorithm::Hs256),
            _ => Err(KeyError(format!("expected Ed25519, ES256 or HS256, not {}", quoted(name)))),
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A key cannot be read, written or used. The message never holds key material.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct KeyError(String);

impl KeyError {
    /// An error with this message, as a [`Signer`] reports one.
    pub fn new(message: impl ToString) -> KeyError {
        KeyError(message.to_string())
    }
}

impl From<KeyError> for Error {
    fn from(KeyError(message): KeyError) -> Error {
        Error::Invalid(message)
    }
}
