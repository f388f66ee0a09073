//! `after`: rules that apply as well, once a run carries certain marks.

use super::{BlockKey, Rules};
use crate::Text;
use crate::call::JudgedCall;
use crate::json::{Object, Value};
use crate::origin::read_name;
use crate::reason::{Reason, ReasonCode, quoted};
use crate::rule::RuleError;

/// The most items of one `after`. A call may have to pass them all.
pub const MAX_AFTER: usize = 16;

named_enum! {
    /// A key that an item of `after` is written with, beside those of a block.
    AfterKey {
        /// The marks that the run must carry.
        Read = "read",
        /// Whether every call is then refused.
        Deny = "deny",
    }
}

/// One item of `after`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct After {
    /// The marks that the run must all carry, sorted. There is at least one.
    pub read: Vec<Text>,
    /// Whether every call is then refused.
    pub deny: bool,
    /// What then applies. It has no `after` of its own.
    pub rules: Rules,
}

impl After {
    /// The constraint of the reason that `deny: true` gives.
    pub const DENIED: &str = "after.deny";

    /// Reads the list under `after`. One item may stand alone.
    pub(super) fn read_all(value: &Value) -> Result<Vec<After>, RuleError> {
        let Value::Array(items) = value else { return Ok(vec![After::read(value)?]) };
        if items.len() > MAX_AFTER {
            return Err(RuleError::new(&[], format!("`after` has more than {MAX_AFTER} items")));
        }
        let read =
            |(at, item): (usize, _)| After::read(item).map_err(|it| it.within(&at.to_string()));
        items.iter().enumerate().map(read).collect()
    }

    fn read(value: &Value) -> Result<After, RuleError> {
        let fault = |path: &[&str], message: &str| Err(RuleError::new(path, message));
        let Some(mut members) = value.as_object().cloned() else {
            return fault(&[], "expected a mapping such as `{read: [private], ask: true}`");
        };
        let is_known = |key: &&Text| {
            AfterKey::from_word(key).is_some()
                || BlockKey::from_word(key).is_some_and(|key| key != BlockKey::After)
        };
        if let Some(key) = members.keys().find(|key| !is_known(key)) {
            let message =
                format!("unknown key {}: use read, args, ask, ask_unless or deny", quoted(key));
            return fault(&[key], &message);
        }
        let read = marks(&members.remove(AfterKey::Read.as_str()).unwrap_or_default())?;
        let deny = match members.remove(AfterKey::Deny.as_str()) {
            None => false,
            Some(Value::Bool(deny)) => deny,
            Some(_) => return fault(&["deny"], "`deny` is `true` or `false`"),
        };
        let rules = Rules::from_value(&members.into())?;
        match (deny, rules.is_empty()) {
            (true, false) => fault(&["deny"], "beside `deny: true`, nothing else would bind"),
            (false, true) => {
                fault(&[], "this binds nothing: add `args`, `ask`, `ask_unless` or `deny`")
            }
            _ => Ok(After { read, deny, rules }),
        }
    }

    /// The form that `after` lists.
    pub fn to_object(&self) -> Object {
        let mut members = self.rules.to_object();
        members.insert(AfterKey::Read.as_str(), self.read.iter().collect::<Value>());
        if self.deny {
            members.insert(AfterKey::Deny.as_str(), true);
        }
        members
    }

    /// Whether it applies in a run with these marks.
    #[inline]
    pub fn applies(&self, marks: &[Text]) -> bool {
        self.read.iter().all(|mark| marks.contains(mark))
    }

    /// Whether it applies whenever `other` does, and then demands as much. Never wrongly true.
    pub fn implies(&self, other: &After) -> bool {
        self.applies(&other.read) && (self.deny || !other.deny && self.rules.implies(&other.rules))
    }

    /// The reason that `deny: true` gives.
    pub(super) fn refusal(&self, call: &JudgedCall) -> Reason {
        let reason =
            Reason::new(ReasonCode::ArgumentNotAllowed, format!("{} may not be used", call.scope));
        self.explain(
            reason.on(After::DENIED).with(self.read.iter().collect::<Value>(), Value::Null),
        )
    }

    /// `reason`, saying that it holds because of the marks.
    pub(super) fn explain(&self, mut reason: Reason) -> Reason {
        reason.message.push_str(&format!(", now that this run has read {}", self.what_was_read()));
        reason
    }

    fn what_was_read(&self) -> String {
        format!("what is marked `{}`", self.read.join("` and `"))
    }
}

impl Rules {
    /// As [`Rules::with_after`], each with the keys that lead to it from its scope in a policy.
    pub fn with_places(&self) -> impl Iterator<Item = (Vec<Text>, &Rules)> {
        let place = |at: usize| vec![BlockKey::After.as_str().into(), at.to_string().into()];
        let items = self.after.iter().enumerate().map(move |(at, item)| (place(at), &item.rules));
        [(Vec::new(), self)].into_iter().chain(items)
    }
}

fn marks(value: &Value) -> Result<Vec<Text>, RuleError> {
    let key = AfterKey::Read.as_str();
    let expected = || RuleError::new(&[key], "`read` takes a list of marks, such as `[private]`");
    let mut marks = Vec::new();
    for item in value.as_array().unwrap_or(std::slice::from_ref(value)) {
        let name = item.as_str().ok_or_else(expected)?;
        marks.push(
            read_name(name)
                .map_err(|why| RuleError::new(&[key], format!("{} {why}", quoted(name))))?,
        );
    }
    marks.sort();
    marks.dedup();
    if (1..=64).contains(&marks.len()) { Ok(marks) } else { Err(expected()) }
}

impl std::fmt::Display for After {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let then = if self.deny { "denied".into() } else { self.rules.to_string() };
        write!(f, "after reading {}: {then}", self.read.join(" and "))
    }
}
