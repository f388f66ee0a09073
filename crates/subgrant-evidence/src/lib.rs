//! Verifies the ledgers and bundles of [subgrant](https://docs.rs/subgrant) offline, exports them,
//! and writes reports. It also reads attenu-guard's files.
//!
//! It has no store, database, network or async runtime, so an auditor's program can depend on it
//! alone. `subgrant` offers the same types as `subgrant::evidence` and `subgrant::keys`.
//!
//! ```no_run
//! use subgrant_evidence::Verifier;
//! use subgrant_evidence::keys::VerifyingKey;
//!
//! let key = VerifyingKey::load("signing.pub")?;
//! let verdict = Verifier::new().key(key).verify_file("ticket-812.jsonl")?;
//! for failure in &verdict.failures {
//!     eprintln!("{failure}");
//! }
//! assert!(verdict.ok);
//! # Ok::<(), subgrant_evidence::Error>(())
//! ```
#![forbid(unsafe_code)]

mod adoptions;
mod anchor;
mod attenu;
mod binding;
mod debits;
mod envelope;
mod export;
pub mod keys;
mod native;
mod output;
#[doc(hidden)]
pub mod reader;
mod redact;
#[doc(hidden)]
pub mod report;
mod scan;
mod signatures;
#[doc(hidden)]
pub mod signing;
mod source;
#[doc(hidden)]
pub mod story;
mod verdict;
mod verify;
mod window;

#[doc(hidden)]
pub use debits::QuotaWindows;
pub use envelope::Witnesses;
pub use export::{Export, Exported, Format};
use subgrant_core::call::{BodyState, Capture};
pub use subgrant_core::error::{Error, StoreError};
use subgrant_core::json::Object;
pub use subgrant_core::json::Value;
use subgrant_core::policy::Mode;
use subgrant_core::reason::{Reason, ReasonCode};
use subgrant_core::state::ApprovalStatus;
pub use verdict::{Finding, SignedAnswer, Verdict};
pub use verify::Verifier;
use verify::{Observer, Seen};
