//! The calls that asked their client for input, and have yet to be repeated with it.

use std::sync::Mutex;

use indexmap::IndexMap;
use subgrant::{BodyState, CallId, Error, Permit};

use crate::support::locked;

const MAX_PAUSED: usize = 1024;

/// They are kept, oldest first, because one that is never repeated still needs an outcome.
#[derive(Default)]
pub(crate) struct Paused(Mutex<IndexMap<CallId, Permit>>);

impl Paused {
    /// Records that the call has paused, and keeps it.
    pub(super) fn pause(&self, permit: &Permit) -> Result<(), Error> {
        permit.pause()?;
        let mut kept = locked(&self.0);
        if let Some(id) = permit.decision().call_id() {
            kept.insert(id, permit.clone());
        }
        let oldest = if kept.len() > MAX_PAUSED { kept.shift_remove_index(0) } else { None };
        drop(kept);
        if let Some((_, oldest)) = oldest {
            abandon(&oldest);
        }
        Ok(())
    }

    /// Forgets the call that `permit` resumes, if it resumes one.
    pub(super) fn resume(&self, permit: &Permit) {
        if let Some(id) = permit.decision().call_id() {
            locked(&self.0).shift_remove(&id);
        }
    }

    pub(crate) fn abandon_all(&self) {
        let kept = std::mem::take(&mut *locked(&self.0));
        for permit in kept.values() {
            abandon(permit);
        }
    }
}

/// It fails where another proxy of the same run took the repeat, and so has the outcome.
fn abandon(permit: &Permit) {
    let _ = permit.end(BodyState::Abandoned, None);
}
