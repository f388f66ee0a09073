//! The native half of the npm package: converts Node's values, and decides nothing.
//!
//! Every export is an [`Operation`]: it takes JSON and handles, and gives JSON and at most one new
//! handle. The engine never holds a JavaScript value, so any operation can run on another thread.

mod authority;
mod evidence;
mod gate;
mod guard;
mod host;
mod keys;
mod message;
mod token;

use message::Operation;

const OPERATIONS: [&[(&str, Operation)]; 6] = [
    authority::OPERATIONS,
    evidence::OPERATIONS,
    gate::OPERATIONS,
    guard::OPERATIONS,
    keys::OPERATIONS,
    token::OPERATIONS,
];
