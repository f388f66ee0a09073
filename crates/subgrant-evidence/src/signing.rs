//! Makes the entries that sign a ledger so far. A live run appends them, and a redacted bundle
//! needs them made afresh.

use subgrant_core::entry::{Encoder, Entry, Event, Link, Signature};
use subgrant_core::time::Timestamp;

use crate::keys::{self, KeyError, Signer};

/// A checkpoint or a seal that goes at `link`. `kind` is [`Event::Checkpoint`] or [`Event::Seal`].
pub fn signed(
    signer: &dyn Signer,
    kind: fn(Signature) -> Event,
    link: Link<'_>,
    ts: Timestamp,
) -> Result<Entry, KeyError> {
    let key = signer.verifying_key();
    let bare = Signature {
        alg: key.algorithm().as_str().into(),
        kid: key.thumbprint().into(),
        sig: Vec::new(),
    };
    let mut encoder = Encoder::default();
    let message =
        encoder.unhashed(link, &Entry { ts, event: kind(bare.clone()) }).map_err(KeyError::new)?;
    let sig = keys::signature(signer, message.as_bytes())?;
    Ok(Entry { ts, event: kind(Signature { sig, ..bare }) })
}
