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

mod locate;
mod windows;

#[doc(hidden)]
pub use locate::locate;
#[doc(hidden)]
pub use subgrant_evidence::QuotaWindows;
pub use subgrant_evidence::{
    Export, Exported, Finding, Format, SignedAnswer, Verdict, Verifier, Witnesses,
};
#[doc(hidden)]
pub use windows::with_windows;
