//! The decision engine behind [subgrant](https://docs.rs/subgrant): no I/O, no clock, no `unsafe`.
//!
//! This crate is an implementation detail and makes no promise of stability. Depend on `subgrant`.
#![forbid(unsafe_code)]

pub mod json;

/// A string that is stored inline when it is short, as scopes, names and keys nearly always are.
pub type Text = compact_str::CompactString;
