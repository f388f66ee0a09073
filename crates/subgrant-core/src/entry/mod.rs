//! Ledger entries: their types, and their one-line form in a hash chain.

mod adopt;
mod decode;
mod encode;
mod guess;
mod token;

use std::sync::Arc;

pub use adopt::{Adopt, Adopted};
pub use decode::{Decoded, decode};
pub use encode::{Encoder, Link, Unwritable, stored_line};
pub(crate) use guess::guess;
pub use token::{Mint, Origin, Present, Presented};

pub use crate::approvers::AnswerSignature;
use crate::authority::Authority;
use crate::call::{BodyState, CallId, JudgedCall, Params, Trace};
use crate::digest::Digest;
use crate::json::{Object, Value};
use crate::origin::{Findings, Fingerprint};
use crate::policy::{Limits, Mode, Policy, StrikeMode, Tool};
use crate::quota::Debit;
use crate::reason::{Disposition, Reason, quoted};
use crate::time::Timestamp;
use crate::{Format, NodeId, Text};

/// The longest line that is written or read.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// The reason of a [`Fault::newer_format`].
pub const NEWER_FORMAT: &str = "newer_format";

/// One line of a ledger, without its place in the chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// When it was decided. A run's time never goes backwards.
    pub ts: Timestamp,
    /// What happened.
    pub event: Event,
}

/// What an entry records.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "an allow is the hot path, so it is not boxed")]
pub enum Event {
    /// The run began.
    Root(Box<Root>),
    /// The run moved to another policy or mode.
    Adopt(Box<Adopt>),
    /// A node handed work to a new child.
    Spawn(Spawn),
    /// A hand-off was refused.
    SpawnDenied(Box<SpawnDenied>),
    /// A call may run.
    Allow(Allow),
    /// A call may not run, or is held.
    Deny(Box<Deny>),
    /// The framework paused an allowed call.
    Pause(CallId),
    /// A paused call entered again, and was not charged again.
    Resume(CallId),
    /// An allowed call's body ended.
    Outcome(Outcome),
    /// The user said something.
    Told(Told),
    /// An observed app has agents of these names, whether or not they start.
    Team(Vec<Text>),
    /// Nodes were revoked, or an agent was banned.
    Kill(Box<Kill>),
    /// A node completed.
    Done(Done),
    /// A person answered a held call.
    Answer(Box<Answer>),
    /// An adapter reported something that it cannot guard.
    Flag(Flag),
    /// A node's authority left in a token.
    Mint(Box<Mint>),
    /// A token was presented.
    Present(Present),
    /// A torn last line of this many bytes, which was never acknowledged, was removed.
    Repair(u64),
    /// The run ended, on the word of whoever is named. Only a seal or a repair may follow.
    Close(Option<Text>),
    /// A key vouches for the ledger so far.
    Checkpoint(Signature),
    /// A key vouches for the whole of a closed ledger.
    Seal(Signature),
}

/// All that a run is decided by: what its first entry pins, as each [`Adopt`] has changed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Root {
    /// The format that the run is in.
    pub format: Format,
    /// The root agent's name.
    pub agent: Text,
    /// What it was asked to do.
    pub task: Text,
    /// All that the run may ever do.
    pub authority: Authority,
    /// The salt of argument hashes. A redacted ledger has none.
    pub salt: Option<[u8; 16]>,
    /// The bounds on the run's shape.
    pub limits: Limits,
    /// Whether denials are enforced.
    pub mode: Mode,
    /// The person or system that is accountable.
    pub principal: Option<Text>,
    /// In observe mode, the folder that the recorded paths are relative to.
    pub cwd: Option<Text>,
    /// The policy, if the run has one.
    pub policy: Option<Arc<Policy>>,
    /// The token that the run was received in.
    pub origin: Option<Arc<Origin>>,
    /// Set once the run has adopted. It is worked out, and in no entry.
    pub adopted: Option<Box<Adopted>>,
}

impl Root {
    /// The entry of `tools` for a call of `name` in this run.
    #[inline]
    pub fn tool_entry(&self, name: &str) -> Option<(&Text, &Tool)> {
        let policy = self.policy.as_ref()?;
        // Format 1 had no patterns, and a run that began in it gains no tool by an upgrade.
        match self.format {
            Format::One => policy.tools.get_key_value(name),
            Format::Two => policy.tool_entry(name),
        }
    }

    /// What the tool `name` means in this run.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tool_entry(name).map(|(_, tool)| tool)
    }

    /// As [`Policy::lists_tool`], in this run.
    pub fn lists_tool(&self, name: &str) -> bool {
        self.tool_entry(name).is_some() && self.policy.iter().any(|it| it.lists_tool(name))
    }
}

/// A hand-off.
#[derive(Clone, Debug, PartialEq)]
pub struct Spawn {
    /// The sender.
    pub parent: NodeId,
    /// The new child.
    pub node: NodeId,
    /// The child's name.
    pub agent: Text,
    /// What it was asked to do.
    pub task: Text,
    /// What was asked for.
    pub requested: Authority,
    /// The meet of that with the parent's authority.
    pub granted: Authority,
    /// The framework's id for the delegating call.
    pub external_id: Option<Text>,
    /// Whether the child takes over from its parent, which does not wait for it. Never in format 1.
    pub transfer: bool,
    /// In observe mode, why it would have been refused.
    pub would_deny: Vec<Reason>,
    /// The token that the child stands for, if it is no hand-off but a later hop of a received chain.
    pub origin: Option<Arc<Origin>>,
}

/// A refused hand-off.
#[derive(Clone, Debug, PartialEq)]
pub struct SpawnDenied {
    /// The sender.
    pub parent: NodeId,
    /// The agent that was not started.
    pub agent: Text,
    /// What it would have been asked to do.
    pub task: Text,
    /// Why not.
    pub reason: Reason,
    /// The limit or name behind the reason, as attenu-guard writes it.
    pub detail: Object,
}

/// An allowed call.
#[derive(Clone, Debug, PartialEq)]
pub struct Allow {
    /// Names the call and its node.
    pub id: CallId,
    /// What was judged.
    pub call: JudgedCall,
    /// How it is tracked.
    pub trace: Trace,
    /// The approval that it consumed.
    pub approval: Option<Text>,
    /// In observe mode, why it would have been denied.
    pub would_deny: Vec<Reason>,
    /// Whether it ran without being judged, so that its scope is only a label.
    pub unlisted: bool,
    /// The marks that it adds to the run, sorted.
    pub marks: Vec<Text>,
    /// What it took from each quota, in the order of their names.
    pub debits: Vec<Debit>,
}

impl Allow {
    /// Whether it counts in budgets and quotas. An observed run keeps the totals that enforcement
    /// would have kept.
    #[inline]
    pub fn is_charged(&self) -> bool {
        self.would_deny.is_empty() && !self.unlisted
    }
}

/// A denied or held call.
#[derive(Clone, Debug, PartialEq)]
pub struct Deny {
    /// Names the call and its node.
    pub id: CallId,
    /// What was judged.
    pub call: JudgedCall,
    /// The framework's id, and for a held call the arguments.
    pub trace: Trace,
    /// Why. Never empty.
    pub reasons: Vec<Reason>,
    /// What sort of denial it is.
    pub disposition: Option<Disposition>,
    /// The approval that it awaits, or that was rejected or expired.
    pub approval: Option<Text>,
    /// Whether it counts toward the run's strikes.
    pub strike: bool,
    /// Set if it was given before it was recorded.
    pub spooled: Option<Spooled>,
}

/// Marks a denial that was decided from a host's local copy, and appended afterwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spooled {
    /// Random, so that it is appended only once.
    pub id: u64,
    /// How many entries that copy had.
    pub decided_at: u64,
}

/// The end of an allowed call.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The allow's id.
    pub id: CallId,
    /// How the body ended.
    pub state: BodyState,
    /// The error's class, exactly when it raised.
    pub error_code: Option<Text>,
    /// How long it took.
    pub duration_ms: u64,
    /// The hash of the arguments that the body was given.
    pub params: Params,
    /// Someone else's evidence of the effect: carried, not verified.
    pub receipt: Option<Object>,
    /// What its result held, if the run needs to know.
    pub findings: Option<Box<Findings>>,
}

/// What the user said to the run's top agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Told {
    /// The words, with credentials masked.
    pub text: Text,
    /// The credentials, which the user gave all the same.
    pub masked: Vec<Fingerprint>,
}

impl Outcome {
    /// The error code, fit to leave the ledger. A caller may have recorded an error's text there,
    /// so one that is not written like the name of a class becomes `Error`.
    pub fn error_class(&self) -> Option<&str> {
        let code = self.error_code.as_deref()?;
        let is_class_name = code.len() <= 64
            && code.trim_start_matches('_').starts_with(|c: char| c.is_ascii_uppercase())
            && code.contains(|c: char| c.is_ascii_lowercase())
            && code.trim_start_matches('_').chars().all(|c| c.is_ascii_alphanumeric());
        Some(if is_class_name { code } else { "Error" })
    }
}

/// A revocation or a ban.
#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    /// The node revoked or, for a ban, the top of the subtree in which it holds.
    pub target: NodeId,
    /// The agent banned.
    pub agent: Option<Text>,
    /// Who or what ordered it.
    pub cause: KillCause,
    /// The nodes that were newly revoked, in pre-order, newest child first.
    pub revoked: Vec<NodeId>,
    /// Their calls that still await an outcome.
    pub pending: Vec<CallId>,
}

/// Who or what ordered a [`Kill`].
#[derive(Clone, Debug, PartialEq)]
pub enum KillCause {
    /// A node, within its own subtree.
    Node(NodeId),
    /// The named operator, from outside the run.
    Operator(Text),
    /// The run's strike policy.
    Strikes {
        /// The scope of the last denial.
        scope: Text,
        /// How many denials were counted.
        count: u32,
        /// How they were counted.
        mode: StrikeMode,
    },
}

/// A node's completion.
#[derive(Clone, Debug, PartialEq)]
pub struct Done {
    /// The node.
    pub node: NodeId,
    /// Its name.
    pub agent: Text,
}

/// A person's answer to a held call.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The approval's id.
    pub approval: Text,
    /// Yes or no.
    pub approved: bool,
    /// Who answered.
    pub by: Text,
    /// Whether a yes holds for the rest of the run. Never in format 1.
    pub for_run: bool,
    /// What the model is told with a no. Never in format 1.
    pub note: Option<Text>,
    /// Set exactly when the policy lists approvers' keys.
    pub signature: Option<AnswerSignature>,
}

/// Something that an adapter cannot guard.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Flag {
    /// The node that it bears on.
    pub node: NodeId,
    /// What sort of gap it is.
    pub kind: FlagKind,
    /// The tools or agents.
    pub names: Vec<Text>,
}

named_enum! {
    /// What sort of gap a [`Flag`] reports.
    FlagKind {
        /// The user accepted that these run unchecked.
        Unguarded = "unguarded",
        /// Work was handed to a child that never reported in.
        SilentChild = "silent_child",
        /// The agent may really be one of the named nodes, so their limits bind it too.
        AmbiguousParent = "ambiguous_parent",
        /// An MCP server no longer describes these tools as they were pinned.
        ToolChanged = "tool_changed",
        /// A call of these tools was changed after it was judged, and so was judged again once it had run.
        Rewritten = "rewritten",
        /// An MCP server listed these tools only after its others were pinned.
        ToolAdded = "tool_added",
        /// These policy or settings files changed while a coding agent worked.
        GuardChanged = "guard_changed",
    }
}

/// A signature over the canonical form of its own entry without `hash` and `sig`.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    /// The JOSE name of the algorithm.
    pub alg: Text,
    /// Names the key.
    pub kid: Text,
    /// Empty while the entry is being signed.
    pub sig: Vec<u8>,
}

/// Something in a ledger that does not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    /// A stable name: attenu-guard's, where it has one.
    pub reason: &'static str,
    /// What is wrong, in words.
    pub detail: String,
}

impl Fault {
    /// A fault of this kind.
    pub fn new(reason: &'static str, detail: impl Into<String>) -> Fault {
        Fault { reason, detail: detail.into() }
    }

    /// An entry is in the format `name`, which a later release brought.
    pub fn newer_format(name: &str) -> Fault {
        let (name, latest) = (quoted(name), Format::LATEST);
        let detail = format!(
            "its format is {name}, and this release reads up to \"{latest}\": \
             subgrant needs upgrading"
        );
        Fault::new(NEWER_FORMAT, detail)
    }

    /// This fault in a sentence about the entry at `seq`.
    pub fn at_entry(&self, seq: impl std::fmt::Display) -> String {
        match self.reason {
            NEWER_FORMAT => format!("entry {seq} cannot be read: {self}"),
            _ => format!("entry {seq} does not verify: {self}"),
        }
    }
}

/// The hash of any entry, ours or attenu-guard's, that follows `prev_hash`.
pub fn hash_of(prev_hash: &str, entry: &Object) -> Option<Digest> {
    let mut entry = entry.clone();
    entry.remove("hash");
    let text = Value::from(entry).to_canonical().ok()?;
    Some(Digest::of(&[prev_hash.as_bytes(), text.as_bytes()]))
}

impl Event {
    /// The `event` member.
    pub fn name(&self) -> &'static str {
        match self {
            Event::Root(_) => "root",
            Event::Adopt(_) => "adopt",
            Event::Spawn(_) => "spawn",
            Event::SpawnDenied(_) => "spawn_denied",
            Event::Allow(_) => "allow",
            Event::Deny(_) => "deny",
            Event::Pause(_) => "pause",
            Event::Resume(_) => "resume",
            Event::Outcome(_) => "outcome",
            Event::Told(_) => "told",
            Event::Team(_) => "team",
            Event::Kill(_) => "kill",
            Event::Done(_) => "done",
            Event::Answer(answer) if answer.approved => "approve",
            Event::Answer(_) => "reject",
            Event::Flag(_) => "flag",
            Event::Mint(_) => "mint",
            Event::Present(_) => "present",
            Event::Repair(_) => "repair",
            Event::Close(_) => "close",
            Event::Checkpoint(_) => "checkpoint",
            Event::Seal(_) => "seal",
        }
    }
}
