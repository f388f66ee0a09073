//! The log and the locks, which every layer uses.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use subgrant_core::reason::inert;

/// Tells the operator. Standard output belongs to the protocol.
pub(crate) fn log(message: impl ToString) {
    let line = format!("subgrant: {}\n", inert(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// What these locks guard stays whole through a panic, and holds no authority.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
