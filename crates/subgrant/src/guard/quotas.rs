//! Calls and outcomes that bear on quotas.

use subgrant_core::entry::{self, Event};
use subgrant_core::quota::Posting;
use subgrant_core::state::CallRequest;

use super::Guard;
use crate::ledger::Transaction;
use crate::{Decision, StoreError};

impl Guard {
    /// Decides and records a call in a run that has quotas.
    pub(super) fn decide_within_quotas(
        &self,
        transaction: &mut Transaction<'_>,
        mut request: CallRequest,
    ) -> Result<Decision, StoreError> {
        let ids = transaction.state()?.accounts_to_charge(&request);
        if ids.is_empty() {
            return self.decide_and_append(transaction, request);
        }
        let mut accounts = self.ledger.lock_accounts(transaction, &ids)?;
        request.latest_postings = Some(std::mem::take(&mut accounts.latest));
        let (state, now) = (transaction.state()?, transaction.now());
        let event = state.decide_call(self.node_in(state)?, request, now);
        let debits = match &event {
            Event::Allow(allow) => state.postings(allow, now),
            _ => Vec::new(),
        };
        let decision = Decision::of(&event);
        accounts.charge(transaction, event, debits).map(|()| decision)
    }

    /// Appends an outcome, and gives its call's debits back if it has earned that.
    #[inline]
    pub(super) fn append_outcome(
        &self,
        transaction: &mut Transaction<'_>,
        outcome: entry::Outcome,
    ) -> Result<(), StoreError> {
        let ids = transaction.state()?.accounts_to_credit(&outcome);
        if !ids.is_empty() {
            match self.ledger.lock_accounts(transaction, &ids) {
                Ok(accounts) => {
                    let now = transaction.now();
                    let credits = transaction.state()?.credits(&outcome, &accounts.latest, now);
                    return accounts.append_then_post(
                        transaction,
                        Event::Outcome(outcome),
                        credits,
                    );
                }
                // The outcome will be tried again later, with its credits.
                Err(error) if error.kind() != std::io::ErrorKind::InvalidData => return Err(error),
                // A damaged window must not keep the outcome off the record.
                Err(_) => {}
            }
        }
        transaction.append(Event::Outcome(outcome))
    }

    /// The last entries of the accounts that `request` would be charged to, for a dry run.
    #[inline]
    pub(super) fn latest_postings(
        &self,
        transaction: &Transaction<'_>,
        request: &CallRequest,
    ) -> Result<Vec<Posting>, StoreError> {
        let state = transaction.state()?;
        let ids = if state.has_quotas() { state.accounts_to_charge(request) } else { Vec::new() };
        if ids.is_empty() { Ok(Vec::new()) } else { self.ledger.accounts()?.latest(&ids) }
    }
}
