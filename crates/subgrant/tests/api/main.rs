//! The public API, as its users call it.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod approvals;
mod calls;
mod ceilings;
mod engine;
mod integers;
mod masking;
mod policy;
mod rules;
mod token;
mod vars;
mod within;
