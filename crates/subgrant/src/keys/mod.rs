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

pub(crate) mod cache;
mod file;
mod signing;

pub(crate) use self::file::STORE_KEY;
pub use signing::SigningKey;
pub(crate) use subgrant_evidence::keys::signature;
pub use subgrant_evidence::keys::{Algorithm, KeyError, Signer, VerifyingKey};
