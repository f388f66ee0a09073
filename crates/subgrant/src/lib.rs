//! Permissions for teams of AI agents.
//!
//! A sub-agent never holds more than its parent, a call that is not allowed never runs, and a
//! hash-chained ledger proves both offline.
//!
//! # In code
//!
//! A [`Guard`] is one agent's place in a run. A child gets the meet of its parent's [`Authority`]
//! and its own request, so asking for too much is trimmed.
//!
//! ```
//! use subgrant::{Authority, Call, Egress, Guard, ReasonCode};
//!
//! let all = Authority::builder().scopes(["crm.*"]).row_limit(100_000).egress(Egress::Any);
//! let root = Guard::issue("orchestrator", &all.build()?).start()?;
//!
//! let request = Authority::builder().scopes(["crm.read", "iam.admin"]).row_limit(5_000);
//! let child = root.delegate("summarizer", &request.build()?, "summarize Q3")?;
//!
//! assert!(child.check(Call::new("crm.read").context("rows", 4_200)).is_allowed());
//! assert!(!child.check("iam.admin").is_allowed());
//! let denied = child.enforce("crm.export").unwrap_err();
//! assert_eq!(denied.decision().code(), Some(&ReasonCode::ScopeNotGranted));
//! # Ok::<(), subgrant::Error>(())
//! ```
//!
//! # From a policy
//!
//! A [`Gate`] maps tools and agents to authority by name, from a [`Policy`] file.
//!
//! # Errors
//!
//! A denied call is a [`Decision`]. All else that can fail returns an [`Error`].
//!
//! ```
//! use subgrant::{Authority, Error, Guard};
//!
//! let authority = Authority::builder().scopes(["crm.read"]).build()?;
//! let root = Guard::issue("lead", &authority).max_fanout(1).start()?;
//! root.delegate("analyst", &authority, "count")?;
//!
//! match root.delegate("writer", &authority, "draft") {
//!     // Its text is fit to show to the model.
//!     Err(Error::Refused(refusal)) => assert!(refusal.to_string().contains("was refused")),
//!     other => panic!("expected a refusal, not {other:?}"),
//! }
//! # Ok::<(), Error>(())
//! ```
//!
//! # Features
//!
//! `postgres`, which is on by default, lets [`Store::named`] take a `postgres://` URL. Without it
//! the crate links no database driver, TLS or async runtime, and such a URL is an error.

mod answer;
mod approval;
mod archive;
mod authority;
mod call;
#[doc(hidden)]
pub mod claude_code;
mod custom;
mod decision;
pub mod evidence;
mod gate;
mod guard;
mod identity;
pub mod keys;
mod ledger;
#[doc(hidden)]
pub mod mcp;
mod memory;
mod paths;
mod permit;
mod platform;
mod policy;
mod quota;
mod record;
mod run;
mod store;
pub mod token;

pub use answer::{AnswerError, Reply};
pub use approval::{Answer, Approval};
pub use authority::{Authority, AuthorityBuilder, Egress};
pub use call::{Call, Outcome, ToolCall};
pub use custom::register_ceiling;
pub use decision::{Decision, Denied};
pub use gate::{Gate, GateBuilder, Inbox, OnChange};
pub use guard::{Completion, Guard, Issue};
pub use permit::Permit;
pub use policy::Policy;
pub use quota::QuotaStatus;
pub use run::Run;
pub use store::{Durability, Store};
pub use subgrant_core::Text;
pub use subgrant_core::authority::CustomCeiling;
pub use subgrant_core::call::{BodyState, CallId, Capture};
use subgrant_core::error;
pub use subgrant_core::error::{Error, PolicyError, Refusal, StoreError};
pub use subgrant_core::json::{Number, Object, Value};
pub use subgrant_core::policy::{Mode, StrikeMode};
pub use subgrant_core::reason::{Disposition, Reason, ReasonCode};
pub use subgrant_core::state::ApprovalStatus;

/// For the command and the language bindings. Nothing here is stable.
#[doc(hidden)]
pub mod internal {
    pub use subgrant_evidence::reader::{Reader, Step};
    pub use subgrant_evidence::story;

    pub use crate::approval::{history_in, waiting_in};
    pub use crate::archive::{Afterwards, Archive, Archived};
    pub use crate::custom::code_for;
    pub use crate::gate::is_generated_id;
    pub use crate::identity::{Actor, Admitted, Delegation, Name, Start, Stop, UNNAMED};
    pub use crate::ledger::{Clock, Options, Sink, run_key};
    pub use crate::paths::real_paths;
    pub use crate::platform::{
        create_private_folder, exit_after, real_path, state_folder, write_whole,
    };
    pub use crate::policy::arguments::warn_of_unknown_arguments;
    pub use crate::policy::reader::seconds;
    pub use crate::policy::{folder_vars, source};
    pub use crate::store::folder::prepare_store_folder;
    pub use crate::store::names::{
        NO_STORE, file_stem, holds_no_run_yet, is_plain_name, row_name, run_of_file, run_of_row,
    };
    #[cfg(feature = "postgres")]
    pub use crate::store::postgres::tls::{check_certificates, tls_provider};
    pub use crate::store::queued::set_time_in_queue;
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guard.md")]
struct Manual;
