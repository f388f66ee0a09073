//! Evidence for an auditor: verifying ledgers and bundles offline, exporting them, and reports.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (store, bundle) = (folder.path().join("store"), folder.path().join("bundle.json"));
//! use subgrant::evidence::{Export, Verifier};
//! use subgrant::keys::{SigningKey, VerifyingKey};
//! use subgrant::{Gate, Mode, Store};
//!
//! let gate = Gate::builder().mode(Mode::Observe).store(Store::folder(&store)).build()?;
//! gate.run(Some("ticket-812"), None)?.close()?;
//!
//! let key = SigningKey::of_store(&store)?;
//! Export::new(&key).redact(true).file(store.join("runs/ticket-812.jsonl"), &bundle)?;
//!
//! let public = VerifyingKey::load(store.join("signing.pub"))?;
//! let verdict = Verifier::new().key(public).verify_file(&bundle)?;
//! assert!(verdict.ok && verdict.sealed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod anchor;
mod attenu;
mod binding;
mod envelope;
mod export;
mod locate;
mod native;
mod output;
pub(crate) mod reader;
mod redact;
mod report;
mod scan;
mod signatures;
mod source;
#[doc(hidden)]
pub mod story;
mod verdict;
mod verify;

pub use envelope::Witnesses;
pub use export::{Export, Exported, Format};
#[doc(hidden)]
pub use locate::locate;
pub use verdict::{Finding, Verdict};
pub use verify::Verifier;
use verify::{Observer, Seen};
