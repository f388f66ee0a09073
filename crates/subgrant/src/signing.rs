//! Checkpoints and the seal: a key's signature on a run's ledger so far.

use std::sync::Arc;

use subgrant_core::entry::{Event, Link, Signature};
use subgrant_core::state::Phase;
use subgrant_evidence::signing::signed;

use crate::Error;
use crate::keys::{KeyError, Signer, SigningKey};
use crate::ledger::Ledger;

/// A checkpoint follows each entry whose position is a multiple of this, the root included.
pub(crate) const CHECKPOINT_EVERY: u64 = 1000;

/// How often a signer outside the lock tries, while other writers keep moving the head.
const ATTEMPTS: usize = 3;

type Kind = fn(Signature) -> Event;

impl Ledger {
    /// Signs a checkpoint. The run goes on without one, since the next signature covers as much.
    #[cold]
    pub(crate) fn try_checkpoint(&self) {
        let _ = self.sign(Event::Checkpoint, Phase::Open);
    }

    /// Signs the entries so far, if the run is in `phase` and there is a key.
    pub(crate) fn sign(&self, kind: Kind, phase: Phase) -> Result<(), Error> {
        let Some(signer) = self.signer()? else { return Ok(()) };
        for _ in 0..ATTEMPTS {
            let place = self.transact(|transaction| {
                let (state, now) = (transaction.state()?, transaction.now());
                if state.phase() != phase {
                    return Ok::<_, Error>(None);
                }
                if !signer.is_local() {
                    return Ok(Some((state.format(), state.entry_count(), state.head(), now)));
                }
                let entry = signed(&*signer, kind, state.next_link(), now)?;
                Ok(transaction.append(entry.event).map(|()| None)?)
            })?;
            // The user's code must not run under the lock, so the head may move while it signs.
            let Some((format, seq, prev_hash, ts)) = place else { return Ok(()) };
            let link = Link { chain_id: &self.id, format, seq, prev_hash };
            let entry = signed(&*signer, kind, link, ts)?;
            let landed =
                self.transact(|transaction| match transaction.state()?.head() == prev_hash {
                    true => transaction.append_dated(entry).map(|()| true),
                    false => Ok(false),
                })?;
            if landed {
                return Ok(());
            }
        }
        Err(Error::Invalid("the ledger kept growing while it was being signed: try again".into()))
    }

    /// The key that was named, or else the store folder's own.
    fn signer(&self) -> Result<Option<Arc<dyn Signer>>, KeyError> {
        match (&self.options.signer, &self.options.store_folder) {
            (None, Some(folder)) => Ok(Some(Arc::new(SigningKey::of_store(folder)?))),
            (named, _) => Ok(named.clone()),
        }
    }
}
