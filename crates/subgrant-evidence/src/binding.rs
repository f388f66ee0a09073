//! Ties each outcome to its allow, in a few bytes a call.
//!
//! A live run records an outcome whatever it says, so only verification can find it wanting.

use std::collections::HashMap;

use subgrant_core::NodeId;
use subgrant_core::call::{BodyState, CallId, Capture, Params};
use subgrant_core::entry::{Allow, Fault, Outcome};

/// Enough of a digest that nobody can find two arguments which share it.
type Fingerprint = [u8; 16];

#[derive(Default)]
pub(crate) struct Binding {
    /// Each position at which the calling node changes.
    callers: Vec<(u32, NodeId)>,
    /// The calls that were promised an outcome and have none yet.
    awaited: HashMap<u32, Option<Fingerprint>>,
    /// The hashed arguments of the other calls, in order. An outcome may come all the same.
    unpromised: Vec<(u32, Fingerprint)>,
    /// How many calls promised no outcome and have none.
    pub(crate) unobserved: u64,
    /// How many outcomes say that the body's end was not seen.
    pub(crate) unfinished: u64,
}

impl Binding {
    #[inline]
    pub(crate) fn allow(&mut self, allow: &Allow) {
        let (at, params) = (position(allow.id), fingerprint(allow.trace.params));
        if self.callers.last().is_none_or(|(_, node)| *node != allow.id.node()) {
            self.callers.push((at, allow.id.node()));
        }
        if allow.trace.capture == Capture::PreHookOnly {
            self.unobserved += 1;
            self.unpromised.extend(params.map(|params| (at, params)));
        } else {
            self.awaited.insert(at, params);
        }
    }

    /// Takes the first outcome of an allowed call.
    pub(crate) fn outcome(&mut self, outcome: &Outcome) -> Result<(), Fault> {
        let at = position(outcome.id);
        let authorized = self.awaited.remove(&at).unwrap_or_else(|| {
            self.unobserved = self.unobserved.saturating_sub(1);
            let index = self.unpromised.binary_search_by_key(&at, |(at, _)| *at).ok()?;
            self.unpromised.get(index).map(|(_, params)| *params)
        });
        self.unfinished +=
            u64::from(matches!(outcome.state, BodyState::Abandoned | BodyState::Deferred));

        let up_to = self.callers.partition_point(|(start, _)| *start <= at);
        let caller = self.callers.get(up_to.wrapping_sub(1)).map(|(_, node)| *node);
        if caller != Some(outcome.id.node()) {
            return Err(Fault::new(
                "cross_ref",
                format!("another agent made the call of entry {at}"),
            ));
        }
        match (authorized, fingerprint(outcome.params)) {
            (Some(authorized), Some(invoked)) if authorized != invoked => {
                let detail = format!("the call ran with other arguments than entry {at} allowed");
                Err(Fault::new("params_mismatch", detail))
            }
            _ => Ok(()),
        }
    }

    /// How many calls still await a promised outcome, and the first of them.
    pub(crate) fn awaited(&self) -> Option<(u64, u32)> {
        self.awaited.keys().min().map(|first| (self.awaited.len() as u64, *first))
    }
}

fn position(id: CallId) -> u32 {
    id.seq().try_into().unwrap_or(u32::MAX)
}

fn fingerprint(params: Params) -> Option<Fingerprint> {
    params.digest()?.0.first_chunk().copied()
}
