//! A transaction on a remote store, in one round trip where no other host has written.
//!
//! Locking and catching up costs one round trip, and appending another. Most runs have one writer,
//! whose local copy is already up to date. So the first attempt decides from that copy, unlocked.
//!
//! That is safe because the store takes an entry only as the next after the last one that the copy
//! has. If it takes the entry, the copy was up to date, and the decision is the one that a lock
//! would have given. If another host wrote first, a revoke for example, the store writes nothing.
//! The result is then thrown away, and the work is done again under the lock.
//!
//! So `work` must have no effect but its appends. If it appends several entries, the first ones may
//! stand when a later one is refused, and its next attempt must go on from the state that it finds.

use std::time::Instant;

use super::signing::SigningWriter;
use super::transaction::{Failure, LastAppend, Transaction};
use crate::StoreError;
use crate::store::Access;

/// The attempts before the last. Even one that locks can be outdated: its first append ends the
/// lock, and the store refuses an entry that was decided too long ago.
const ATTEMPTS: [Access; 3] = [Access::Optimistic, Access::Write, Access::Write];

/// Runs `work` until its result is known to rest on the whole ledger, or the attempts run out.
///
/// All the attempts share one timeout, which runs from `since`.
pub(super) fn transact<I: Clone, R, E: From<StoreError>>(
    writer: &SigningWriter,
    since: Instant,
    input: I,
    work: impl Fn(&mut Transaction<'_>, I) -> Result<R, E>,
) -> Result<R, E> {
    for access in ATTEMPTS {
        let attempt = writer.run(access, Some(since), |transaction| {
            let result = work(transaction, input.clone());
            (result, transaction.last_append())
        });
        match attempt {
            Ok((result, last_append)) if is_final(access, last_append) => return result,
            Ok(_) | Err(Failure::Outdated) => continue,
            Err(Failure::Store(error)) => return Err(error.into()),
        }
    }
    // If this one is outdated too, `work` gets an error from its append, and a call is denied.
    writer.transact(Access::Write, Some(since), |transaction| work(transaction, input))
}

/// Whether an attempt's result is the answer.
fn is_final(access: Access, last_append: LastAppend) -> bool {
    match last_append {
        LastAppend::Written => true,
        LastAppend::Outdated => false,
        // The entry may have been written although no answer came, so it must not be sent again.
        LastAppend::Failed => true,
        // With neither a lock nor an append, nothing has shown that the copy was up to date.
        LastAppend::NotTried => access != Access::Optimistic,
    }
}
