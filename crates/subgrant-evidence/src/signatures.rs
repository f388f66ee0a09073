//! What the checkpoints, the seal, the anchor and a retained head vouch for in a file of ours.

use subgrant_core::entry::{Encoder, Entry, Event, Fault, Signature};
use subgrant_core::reason::quoted;
use subgrant_core::state::{Phase, State};

use crate::verdict::counted;
use crate::{Finding, Object, Value, Verdict, Verifier, anchor};

pub(crate) struct Signatures<'a> {
    options: &'a Verifier,
    /// The thumbprint of each key that was given.
    kids: Vec<String>,
    encoder: Encoder,
    /// The last entry that a given key signed.
    signed_through: Option<u64>,
    /// The last entry that some other key claims to have signed, and that key.
    foreign: Option<(u64, String)>,
    /// The entry that has the retained hash.
    retained: Option<u64>,
}

impl<'a> Signatures<'a> {
    pub(crate) fn new(options: &'a Verifier) -> Signatures<'a> {
        let kids = options.keys.iter().map(|key| key.thumbprint()).collect();
        let (encoder, signed_through, foreign, retained) = Default::default();
        Signatures { options, kids, encoder, signed_through, foreign, retained }
    }

    /// Checks a checkpoint or seal that comes next after `state`.
    pub(crate) fn check(
        &mut self,
        state: &State,
        entry: &Entry,
        signed: &Signature,
    ) -> Result<(), Fault> {
        let seq = state.entry_count();
        let mut named = self.kids.iter().zip(&self.options.keys);
        let Some((_, key)) = named.find(|(kid, _)| **kid == signed.kid) else {
            self.foreign = Some((seq, quoted(&signed.kid)));
            return Ok(());
        };
        let bare = Signature { sig: Vec::new(), ..signed.clone() };
        let is_seal = matches!(entry.event, Event::Seal(_));
        let event = if is_seal { Event::Seal(bare) } else { Event::Checkpoint(bare) };
        let message = self.encoder.unhashed(state.next_link(), &Entry { ts: entry.ts, event });
        let is_valid = signed.alg == key.algorithm().as_str()
            && message.is_ok_and(|message| key.verifies(message.as_bytes(), &signed.sig));
        if !is_valid {
            let from = self.signed_through.map_or(0, |seq| seq + 1);
            let detail =
                format!("its signature does not verify: entries {from} to {seq} were rewritten");
            return Err(Fault::new("integrity(signature)", detail));
        }
        self.signed_through = Some(seq);
        Ok(())
    }

    /// Notes the entry that `state` has just taken in.
    #[inline]
    pub(crate) fn passed(&mut self, state: &State) {
        if self.options.head == Some(state.head()) {
            self.retained = Some(state.entry_count() - 1);
        }
    }

    /// Judges a chain that was read to its end. `bundle` holds a bundle's other members.
    pub(crate) fn conclude(
        mut self,
        state: &State,
        bundle: Option<&Object>,
        verdict: &mut Verdict,
    ) {
        let (last, has_keys) = (state.entry_count() - 1, !self.options.keys.is_empty());
        verdict.sealed = state.phase() == Phase::Sealed;
        let failure = match bundle {
            Some(members) => self.anchor_failure(state, members, verdict),
            None => has_keys.then(|| self.seal_failure(last, verdict.sealed)).flatten(),
        };
        failure.into_iter().for_each(|failure| verdict.fail(failure));
        self.options.check_head(self.retained, last + 1, verdict);
        verdict.signed_through = self.signed_through;

        if let Some(after) = self.signed_through.map(|seq| last - seq).filter(|after| *after > 0) {
            let entries = counted(after, "entry, which", "entries, which");
            verdict.gap(
                "unsigned_tail",
                format!("no given key signed the last {entries} could be forged"),
            );
        }
        if state.phase() == Phase::Open {
            verdict.gap("open_tail", "the run has not ended here: later entries may exist");
        }
    }

    fn seal_failure(&self, last: u64, sealed: bool) -> Option<Finding> {
        let unvouched = self.foreign.as_ref().filter(|(seq, _)| Some(*seq) > self.signed_through);
        if let Some((seq, kid)) = unvouched {
            let detail = format!("it is signed by the key {kid}, not by a key that was given");
            return Some(Finding::new("wrong_key", detail).at(*seq));
        }
        let (reason, detail) = match self.signed_through {
            None => {
                ("unsigned", "the ledger ends here, and no entry of it bears the key's signature")
            }
            Some(_) if sealed || self.options.open => return None,
            Some(_) => (
                "missing_seal",
                "the ledger ends here without its seal: it was cut short, or the run is still open (see --open)",
            ),
        };
        Some(Finding::new(reason, detail).at(last))
    }

    fn anchor_failure(
        &mut self,
        state: &State,
        members: &Object,
        verdict: &mut Verdict,
    ) -> Option<Finding> {
        let broken = |detail: String| Some(Finding::new("integrity(anchor)", detail));
        let (version, chain_id) = (Value::from(state.format().as_str()), Value::from(state.id()));
        if members.get("v") != Some(&version) {
            return Some(Finding::new(
                "unsupported_version",
                "the bundle's `v` is not its entries'",
            ));
        }
        if members.get("chain_id") != Some(&chain_id) {
            return Some(Finding::new(
                "chain_id_mismatch",
                "the bundle names another run than its entries",
            ));
        }
        let Some(anchor) = anchor::of(members) else {
            return broken("the bundle has no anchor".into());
        };
        if let Some(why) = anchor::stale(anchor, &chain_id, state.entry_count(), state.head()) {
            return broken(why);
        }
        verdict.source_head = anchor.get("source_head").and_then(Value::as_str).map(Into::into);
        if !self.options.keys.is_empty() {
            if let Some(why) = anchor::unsigned(anchor, &self.options.keys) {
                return broken(why);
            }
            self.signed_through = Some(state.entry_count() - 1);
        }
        None
    }
}
