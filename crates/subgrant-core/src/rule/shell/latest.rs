//! What a thread last worked out from a command line.
//!
//! One call puts its line to several rules, and to each ancestor's. They would all read it alike.

use std::cell::RefCell;
use std::thread::LocalKey;

/// A longer line is read each time, so that a thread never keeps much.
const MOST_BYTES: usize = 8 << 10;

/// A line, and what came of it.
pub(super) type Latest<T> = RefCell<Option<(String, T)>>;

/// What `work` gives, which must depend on `line` alone.
pub(super) fn recall<T: Clone>(
    latest: &'static LocalKey<Latest<T>>,
    line: &str,
    work: impl FnOnce() -> T,
) -> T {
    let look = |latest: &Latest<T>| {
        latest.borrow().as_ref().filter(|(read, _)| read == line).map(|(_, found)| found.clone())
    };
    // A thread that is ending has no such values left.
    if let Ok(Some(found)) = latest.try_with(look) {
        return found;
    }
    let found = work();
    if line.len() <= MOST_BYTES {
        let _ = latest.try_with(|latest| latest.replace(Some((line.into(), found.clone()))));
    }
    found
}
