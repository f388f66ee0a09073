//! Salted hashes that stand for values in a ledger.

use serde::{Deserialize, Serialize};

use super::normal::Normal;
use crate::digest::Digest;
use crate::json::Value;

/// The first half of SHA-256 over a run's salt and a value's normal form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "const_hex::serde")] [u8; 16]);

impl Fingerprint {
    /// The fingerprint of `value` in the run with this salt.
    #[inline]
    pub fn of(salt: &[u8; 16], value: &Normal<'_>) -> Fingerprint {
        // No canonical JSON starts with this label, so this is never the hash of some arguments.
        let Digest(whole) = Digest::of(&[salt, b"value:", value.text.as_bytes()]);
        Fingerprint(whole.first_chunk().copied().unwrap_or_default())
    }
}

#[doc(hidden)]
impl From<&Fingerprint> for Value {
    fn from(print: &Fingerprint) -> Value {
        Value::from(&*const_hex::Buffer::<16>::new().format(&print.0))
    }
}
