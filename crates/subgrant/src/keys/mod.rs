//! Keys that sign ledgers, bundles and tokens: Ed25519, ES256 and HS256, as PEM, JWK or hex.
//!
//! ```
//! use subgrant::keys::{Algorithm, Signer, SigningKey, VerifyingKey};
//!
//! let key = SigningKey::generate(Algorithm::Ed25519)?;
//! let signature = key.sign(b"hello")?;
//! let public = VerifyingKey::parse(&key.verifying_key().to_pem()?)?;
//! assert!(public.verifies(b"hello", &signature));
//! # Ok::<(), subgrant::keys::KeyError>(())
//! ```

mod file;
mod signing;
mod verifying;

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
pub use signing::SigningKey;
use subgrant_core::reason::quoted;
pub use verifying::VerifyingKey;

use crate::{Error, Value};

/// Holds a private key. Implement it to keep the key in a KMS or a hardware module.
///
/// It is never called while a ledger is locked, and what it returns is checked before it is used.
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
pub(crate) fn signature(signer: &dyn Signer, message: &[u8]) -> Result<Vec<u8>, KeyError> {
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

/// A key as it was written down.
enum Written {
    Pem(String),
    Jwk(Value),
    Hex(Vec<u8>),
}

impl Written {
    fn read(text: &str) -> Result<Written, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with('{') {
            let broken = |error| KeyError(format!("the JWK is not valid JSON: {error}"));
            return Value::parse(text.as_bytes()).map(Written::Jwk).map_err(broken);
        }
        // The last block, since OpenSSL may write a curve's parameters before its key.
        if let Some((_, block)) = text.rsplit_once("-----BEGIN ") {
            let lines = block.lines().map(str::trim).filter(|line| !line.is_empty());
            return Ok(Written::Pem(
                lines.fold("-----BEGIN ".into(), |pem, line| pem + line + "\n"),
            ));
        }
        let bytes = const_hex::decode(text).ok().filter(|bytes| !bytes.is_empty());
        bytes.map(Written::Hex).ok_or_else(|| KeyError::new("it is not a key in PEM, JWK or hex"))
    }
}

fn jwk_algorithm(jwk: &Value) -> Result<Algorithm, KeyError> {
    let text = |name| jwk.get(name).and_then(Value::as_str);
    match (text("kty"), text("crv")) {
        (Some("OKP"), Some("Ed25519")) => Ok(Algorithm::Ed25519),
        (Some("EC"), Some("P-256")) => Ok(Algorithm::Es256),
        (Some("oct"), None) => Ok(Algorithm::Hs256),
        _ => Err(KeyError::new("the JWK is not an Ed25519, P-256 or `oct` key")),
    }
}

fn jwk_bytes(jwk: &Value, name: &str) -> Result<Vec<u8>, KeyError> {
    let text = jwk.get(name).and_then(Value::as_str);
    let bytes = text.and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
    bytes.ok_or_else(|| KeyError(format!("the JWK needs `{name}` in unpadded base64url")))
}

fn base64url(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn no_pem() -> KeyError {
    KeyError::new("an HS256 secret has no PEM form")
}
