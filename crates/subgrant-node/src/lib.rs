//! The native half of the npm package: converts Node's values, and decides nothing.
//!
//! `node/src/addon.ts` declares these exports to TypeScript. A value of no fixed shape, such as a
//! tool's arguments, travels as JSON text, so the engine never holds a JavaScript value and any
//! call can run on another thread. Every export has `catch_unwind`, which throws a panic as an error.
#![expect(missing_docs, reason = "the package documents what it builds on these exports")]

use napi_derive::napi;

pub mod actor;
pub mod authority;
pub mod callback;
pub mod error;
pub mod evidence;
pub mod gate;
pub mod guard;
mod json;
pub mod keys;
pub mod permit;
pub mod reply;
pub mod run;
pub mod token;

#[napi]
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A name from outside, fit to stand inside a message.
#[napi(catch_unwind)]
pub fn quoted(text: String) -> String {
    subgrant_core::reason::quoted(&text)
}
