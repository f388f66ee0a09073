//! Holds the debits that a run names to the ledgers of their windows.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::io::{self, ErrorKind, Read};

use subgrant_core::digest::Digest;
use subgrant_core::entry::{Allow, Fault, Outcome};
use subgrant_core::quota::{Window, WindowAudit};
use subgrant_core::state::{Phase, State};
use subgrant_core::time::Timestamp;

use crate::source::{Break, Source};
use crate::verdict::counted;
use crate::{Finding, Verdict};

/// Where the ledgers of quotas' windows are kept. A `subgrant::Store` is one.
#[doc(hidden)]
pub trait QuotaWindows: Debug + Send + Sync {
    /// The ledger of the window with this name, or an error of the kind `NotFound`.
    ///
    /// The name is safe as a relative path, as in `quotas/NAME.HASH/20270101T000000Z`.
    fn window(&self, name: &str) -> io::Result<Box<dyn Read + Send>>;
}

/// The debits that a run has named so far.
#[derive(Default)]
pub(crate) struct Debits {
    /// By window, and then by position there.
    named: BTreeMap<Window, BTreeMap<u64, Named>>,
    /// For each allow with a debit that has ended, whether that earned a credit.
    ended: HashMap<u64, Option<bool>>,
}

struct Named {
    /// The position of the allow.
    allow: u64,
    /// The hash that the debit must have.
    hash: Digest,
}

impl Debits {
    /// `state` has not yet taken the allow in.
    #[inline]
    pub(crate) fn allow(&mut self, state: &State, allow: &Allow, now: Timestamp) {
        if allow.debits.is_empty() {
            return;
        }
        self.ended.insert(allow.id.seq(), None);
        for posting in state.postings(allow, now) {
            let named = Named { allow: allow.id.seq(), hash: posting.hash() };
            self.named.entry(posting.chain_id).or_default().insert(posting.seq, named);
        }
    }

    /// `state` has not yet taken the outcome in.
    #[inline]
    pub(crate) fn outcome(&mut self, state: &State, outcome: &Outcome) {
        if !self.ended.is_empty()
            && let Some(earned) = self.ended.get_mut(&outcome.id.seq())
        {
            *earned = Some(!state.owed(outcome).is_empty());
        }
    }

    /// Checks each window if there is a store, and otherwise says what that leaves unproved.
    pub(crate) fn conclude(
        &self,
        state: &State,
        store: Option<&dyn QuotaWindows>,
        verdict: &mut Verdict,
    ) -> io::Result<()> {
        if self.named.is_empty() {
            return Ok(());
        }
        let Some(store) = store else {
            let debits = self.named.values().map(|named| named.len() as u64).sum();
            let detail = format!(
                "{} fit this run's own spending, but only the store's windows show that they were \
                 charged, and what other runs had spent",
                counted(debits, "debit", "debits")
            );
            verdict.gap("quota_windows", detail);
            return Ok(());
        };
        for (window, named) in &self.named {
            let name = window.to_string();
            let checked = match store.window(&name) {
                Ok(ledger) => self.check(state, named, ledger)?,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    Err((None, "is not in the store".into()))
                }
                Err(error) => return Err(error),
            };
            if let Err((allow, why)) = checked {
                let allow = allow.or(named.values().next().map(|first| first.allow));
                let failure = Finding::new("quota", format!("the window {name} {why}"));
                verdict.fail(failure.at(allow.unwrap_or_default()));
            }
        }
        Ok(())
    }

    /// What is wrong with a window, and the allow that it bears on.
    fn check(
        &self,
        state: &State,
        named: &BTreeMap<u64, Named>,
        ledger: impl Read,
    ) -> io::Result<Result<(), (Option<u64>, String)>> {
        let (mut source, mut audit, mut seq) = (Source::open(ledger)?, WindowAudit::default(), 0);
        let unverified = |seq, fault: Fault| (None, format!("is damaged: {}", fault.at_entry(seq)));
        loop {
            let line = match source.next() {
                Ok(Some(line)) => line,
                // An unfinished line is being written, or was never acknowledged.
                Ok(None) | Err(Break::Cut) => break,
                Err(other) => return Ok(Err(unverified(seq, other.into_fault()?))),
            };
            let posting = match audit.step(line) {
                Ok(posting) => posting,
                Err(fault) => return Ok(Err(unverified(seq, fault))),
            };
            if let Some(debit) = named.get(&seq).filter(|debit| debit.hash != posting.hash()) {
                return Ok(Err((
                    Some(debit.allow),
                    format!("has another entry {seq} than its debit"),
                )));
            }
            if let Some(debit) = posting.debit.and_then(|debit| named.get(&debit))
                && !self.may_be_credited(state, debit.allow)
            {
                let why = format!("gives its debit back in entry {seq}, though it did not raise");
                return Ok(Err((Some(debit.allow), why)));
            }
            seq += 1;
        }
        Ok(match named.range(seq..).next() {
            Some((_, debit)) => Err((Some(debit.allow), "ends before its debit".into())),
            None => Ok(()),
        })
    }

    fn may_be_credited(&self, state: &State, allow: u64) -> bool {
        // The window was read after the run, and an open run's call may have raised in between.
        self.ended.get(&allow).copied().flatten().unwrap_or(state.phase() == Phase::Open)
    }
}
