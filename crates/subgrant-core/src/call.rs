//! A call as the engine judges it and the ledger records it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::authority::{Authority, Custom};
use crate::digest::Digest;
use crate::field::Cursor;
use crate::json::{Object, Value};
use crate::reason::{Reason, ReasonCode, quoted};
use crate::rule::PathFacts;
use crate::{Invalid, NodeId, Text};

/// All that a decision reads. An allow records it whole, so that `verify` can decide again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JudgedCall {
    /// The permission that the call needs.
    pub scope: Text,
    /// The tool's name.
    pub tool: Option<Text>,
    /// The dimensions that ceilings and budgets read.
    pub context: Object,
    /// Whether strict metering applies.
    pub metered: bool,
    /// The arguments that a rule reads, by the rules' names for them. Where rules read only fields
    /// of one, it holds only those.
    pub args: Object,
    /// The names of the arguments that the caller gave, where a block refuses unnamed ones.
    pub supplied: Vec<Text>,
    /// What was worked out with I/O or the user's code.
    pub facts: Facts,
}

impl JudgedCall {
    /// Keeps of `args` what `authority`'s rules read. `defaults` fill in, and are not "supplied".
    pub fn take_args(&mut self, authority: &Authority, args: &Object, defaults: &Object) {
        let (mut closed, mut cursors) = (false, Vec::new());
        for block in authority.blocks_on(&self.scope) {
            closed |= block.rules.reads_names();
            for mapping in block.rules.mappings() {
                cursors.extend(mapping.cursor());
                for (name, rule) in mapping.rules() {
                    if !rule.is_any()
                        && !name.is_nested()
                        && let Some(value) = args.get(name).or_else(|| defaults.get(name))
                    {
                        self.args.insert(name.as_str(), value.clone());
                    }
                }
            }
        }
        if !cursors.is_empty() {
            take_fields(&mut self.args, &cursors, args, defaults);
        }
        if closed {
            let is_default = |name: &str, value: &Value| {
                value.is_plain() && defaults.get(name).is_some_and(|default| default == value)
            };
            let given = args.iter().filter(|(n, v)| !v.is_missing() && !is_default(n, v));
            self.supplied = given.map(|(name, _)| name.clone()).collect();
        }
    }
}

/// Adds what nested rules need of each argument that is not already kept whole.
fn take_fields(kept: &mut Object, cursors: &[Cursor<'_>], args: &Object, defaults: &Object) {
    let unset = defaults.iter().filter(|(name, _)| args.get(name).is_none());
    let mut parts = Vec::new();
    for (name, value) in args.iter().chain(unset) {
        if kept.get(name).is_none()
            && let Some(needed) = Cursor::needed(cursors, name, value)
        {
            parts.push((name.clone(), needed));
        }
    }
    *kept = std::mem::take(kept).into_iter().chain(parts).collect();
}

/// The longest scope or tool name.
pub const MAX_NAME_BYTES: usize = 1024;

/// Why a call cannot be judged. Each message is a clause about the call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Unreadable {
    #[error("the policy does not list this tool")]
    UnknownTool,
    #[error("a name in it is longer than {MAX_NAME_BYTES} bytes")]
    NameTooLong,
    #[error("it is too large to record, or is not made of plain values")]
    TooLarge,
    #[error("its arguments are not a mapping")]
    ToolArgumentsNotAMapping,
    #[error("its arguments are not a mapping from names to values")]
    ArgumentsNotAMapping,
    #[error("this tool takes `{own}`, not `{name}`")]
    ReservedName { name: Text, own: Text },
    #[error("its context is not made of plain values")]
    ContextNotPlain { scope: Text },
    #[error("its context function failed: {}", quoted(.0))]
    ContextFunctionFailed(String),
    #[error("its {field} cannot be worked out, because no context function gave it")]
    NotComputed { field: Text },
    #[error(
        "its {field} cannot be worked out, because the argument {} is missing or unreadable",
        quoted(.name)
    )]
    NotReported { field: Text, name: Text },
    #[error(
        "its {field} cannot be worked out, because {} could spell a forbidden value",
        quoted(.name)
    )]
    MaySpellForbidden { field: Text, name: Text },
    #[error(
        "its {field} cannot be worked out, because {} has several values that cannot be added up",
        quoted(.name)
    )]
    SeveralValues { field: Text, name: Text },
}

impl Unreadable {
    /// The reason that the call's denial records.
    #[cold]
    pub fn into_reason(self) -> Reason {
        let reason = Reason::new(ReasonCode::NoAuthority, self.to_string());
        match self {
            Unreadable::UnknownTool | Unreadable::NameTooLong => reason,
            Unreadable::TooLarge
            | Unreadable::ToolArgumentsNotAMapping
            | Unreadable::ArgumentsNotAMapping
            | Unreadable::ReservedName { .. } => reason.on("args"),
            Unreadable::ContextNotPlain { scope } => reason.on("context").with(Value::Null, &scope),
            Unreadable::ContextFunctionFailed(_)
            | Unreadable::NotComputed { .. }
            | Unreadable::NotReported { .. }
            | Unreadable::SeveralValues { .. }
            | Unreadable::MaySpellForbidden { .. } => reason.on("context"),
        }
    }
}

/// What the engine is told and cannot check. `verify` reports these as asserted, not proved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    /// The custom ceilings that passed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ceilings: Vec<Object>,
    /// The members of the context that a function of the user's computed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<Text>,
    /// Where each path led.
    #[serde(skip_serializing_if = "PathFacts::is_empty")]
    pub paths: PathFacts,
    /// Where each file of a command line led, by what the line does with it.
    #[serde(skip_serializing_if = "PathFacts::is_empty")]
    pub files: PathFacts,
    /// Whether values that rules read were masked once they had passed. It is false while a live
    /// call is judged.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
    /// The custom ceilings that failed. A denial records these among its reasons.
    #[serde(skip)]
    pub refusals: Vec<(Object, Reason)>,
}

impl Facts {
    /// Whether there is nothing to record.
    pub fn is_empty(&self) -> bool {
        !self.masked && !self.has_findings()
    }

    /// Whether anything was worked out with I/O or the user's code.
    pub fn has_findings(&self) -> bool {
        !(self.ceilings.is_empty()
            && self.context.is_empty()
            && self.paths.is_empty()
            && self.files.is_empty())
    }

    /// Why a custom ceiling refuses the call. One that nobody vouched for refuses.
    pub(crate) fn verdict_on(&self, key: &Text, custom: &Custom) -> Option<Reason> {
        if let Some((_, reason)) = self.refusals.iter().find(|(wire, _)| *wire == custom.wire) {
            return Some(reason.clone());
        }
        (!self.ceilings.contains(&custom.wire)).then(|| {
            let message = format!("this process cannot evaluate the ceiling {key:?}");
            Reason::new(ReasonCode::UnknownConstraint, message).on(key.clone())
        })
    }
}

/// What the ledger says about a call beyond what decided it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// How the call's end will be seen.
    pub capture: Capture,
    /// The hook that made the check.
    pub adapter: Option<Arc<Adapter>>,
    /// The salted hash of all the arguments.
    pub params: Params,
    /// The framework's own id for the call.
    pub external_id: Option<Text>,
    /// Bounded argument values, kept for an approver and in observe mode.
    pub values: Option<Object>,
    /// In observe mode, what the framework says of the tool. It is recorded once in a run.
    pub about: Option<Arc<Object>>,
    /// In observe mode, the tool's defaults. Null stands for one whose value is not recorded.
    pub defaults: Object,
    /// The fields that the tool's `keep` names.
    pub kept: Object,
}

/// The hash of a call's arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Params {
    /// No arguments were offered.
    #[default]
    NotGiven,
    /// They have no canonical form.
    Unsupported,
    /// SHA-256 of the run's salt, then their canonical form.
    Hashed(Digest),
}

impl Params {
    /// Hashes `args` under a run's salt.
    pub fn of(salt: &[u8; 16], args: &Value) -> Params {
        let mut text = String::with_capacity(256);
        match args.write_canonical(&mut text) {
            Ok(()) => Params::Hashed(Digest::of(&[salt, text.as_bytes()])),
            Err(_) => Params::Unsupported,
        }
    }

    /// The hash, if there is one.
    pub fn digest(self) -> Option<Digest> {
        if let Params::Hashed(digest) = self { Some(digest) } else { None }
    }
}

named_enum! {
    /// How the hook that checked a call will see it end.
    #[derive(Default)]
    #[non_exhaustive]
    Capture {
        /// It will not: no outcome is promised.
        #[default]
        PreHookOnly = "pre_hook_only",
        /// It wraps a synchronous body, and reports a pause if there is one.
        WrapperSync = "wrapper_sync",
        /// It wraps an asynchronous body, and reports a pause if there is one.
        WrapperAsync = "wrapper_async",
        /// A second hook fires afterwards. Until then the call counts as paused, and may re-enter.
        FrameworkPostHook = "framework_post_hook",
    }
}

named_enum! {
    /// How a tool's body ended.
    #[non_exhaustive]
    BodyState {
        /// It returned.
        Returned = "returned",
        /// It raised an error.
        Raised = "raised",
        /// The observer stopped watching.
        Abandoned = "abandoned",
        /// It handed back a stream or a future.
        Deferred = "deferred",
    }
}

/// Names the hook that made a check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adapter {
    /// The extension point that it uses.
    pub hook_path: Text,
    /// The adapter's module.
    pub module: Text,
    /// The adapter's version.
    pub version: Text,
}

/// Names one allow or deny. It holds the entry's node and position, so that an outcome can be bound
/// to its allow without remembering every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CallId(u128);

impl CallId {
    const SEQ_BITS: u32 = 48;

    /// The id of the entry at `seq`, in the run that `tag` tells from others.
    #[doc(hidden)]
    pub fn new(tag: u64, node: NodeId, seq: u64) -> CallId {
        let place = u128::from(node.0) << Self::SEQ_BITS | u128::from(seq);
        CallId(u128::from(tag) << (32 + Self::SEQ_BITS) | place)
    }

    /// The position of the entry.
    #[doc(hidden)]
    pub fn seq(self) -> u64 {
        self.0 as u64 & ((1 << Self::SEQ_BITS) - 1)
    }

    /// The node that made the call.
    #[doc(hidden)]
    pub fn node(self) -> NodeId {
        NodeId((self.0 >> Self::SEQ_BITS) as u32)
    }

    pub(crate) fn write(self, out: &mut String) {
        out.push_str(const_hex::Buffer::<16>::new().format(&self.0.to_be_bytes()));
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for CallId {
    type Error = Invalid;

    fn try_from(text: String) -> Result<CallId, Invalid> {
        text.parse()
    }
}

impl std::str::FromStr for CallId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<CallId, Invalid> {
        let bytes = const_hex::decode_to_array(text).ok().filter(|_| text.len() == 32);
        bytes
            .map(|bytes| CallId(u128::from_be_bytes(bytes)))
            .ok_or_else(|| Invalid(format!("{} is not a call id", quoted(text))))
    }
}

/// Ends a value that [`bounded`] cut short, so that a reader knows that there was more.
pub const CUT_MARK: &str = "…[cut]";

/// Stands for a value that has no JSON form, where values are kept for people.
pub const OPAQUE_MARK: &str = "…[not a plain value]";

/// `value`, cut to about `most` bytes. Each cut is marked, and the result is always plain.
pub fn bounded(value: &Value, most: usize) -> Value {
    fn cut(value: &Value, room: &mut usize, depth: usize) -> Value {
        *room = room.saturating_sub(8);
        match value {
            Value::String(text) => cut_text(text, room).into(),
            Value::Array(_) | Value::Object(_) if depth == 0 => CUT_MARK.into(),
            Value::Array(items) => {
                let mut next = |item| (*room > 0).then(|| cut(item, room, depth - 1));
                let mut kept: Vec<Value> = items.iter().map_while(&mut next).collect();
                kept.extend((kept.len() < items.len()).then(|| CUT_MARK.into()));
                kept.into()
            }
            Value::Object(members) => {
                let mut next = |(name, value): (&Text, _)| {
                    (*room > 0).then(|| (cut_text(name, room), cut(value, room, depth - 1)))
                };
                let mut kept: Object = members.iter().map_while(&mut next).collect();
                if kept.len() < members.len() {
                    kept.insert(CUT_MARK, CUT_MARK);
                }
                kept.into()
            }
            Value::Opaque => OPAQUE_MARK.into(),
            scalar => scalar.clone(),
        }
    }

    fn cut_text(text: &Text, room: &mut usize) -> Text {
        let (kept, rest) = text.split_at(text.floor_char_boundary(*room));
        *room -= kept.len();
        if rest.is_empty() { text.clone() } else { [kept, CUT_MARK].into_iter().collect() }
    }

    cut(value, &mut { most }, 16)
}

/// Each argument cut to about `most` bytes, so that a long one cannot hide the others.
pub fn bounded_args(args: &Object, most: usize) -> Object {
    const MOST_ARGUMENTS: usize = 128;
    let name =
        |name: &Text| bounded(&name.into(), 264).as_str().map(Text::from).unwrap_or_default();
    let mut kept: Object =
        args.iter().take(MOST_ARGUMENTS).map(|(n, v)| (name(n), bounded(v, most))).collect();
    if kept.len() < args.len() {
        kept.insert(CUT_MARK, CUT_MARK);
    }
    kept
}
