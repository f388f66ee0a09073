//! The command, run as users run it.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod check;
mod demo;
mod hook;
mod sandbox;
mod scenarios;
mod why;
