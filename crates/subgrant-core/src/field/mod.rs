//! Field paths: `order.total` and `order.items[].qty` name what lies inside an argument.
//!
//! A path is read the same way wherever it is written. Each list on the way stands for its items,
//! whether or not `[]` says so. A member whose own name has dots counts as the fields that it spells,
//! since some tools take `{"order.total": 5}` for `{"order": {"total": 5}}`.

mod find;
mod tree;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use find::{Found, Lost, Search};
pub(crate) use tree::{Cursor, Stray, Tree};

use crate::Text;
use crate::call::MAX_NAME_BYTES;
use crate::json::{Object, Value};

/// The most names in one path.
pub const MAX_STEPS: usize = 32;

/// The name of an argument, or the path to a field inside one. It reads as the text that was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Text", into = "Text")]
pub struct FieldPath {
    text: Text,
    /// None for the name of a whole argument, which is looked up just as it is written.
    steps: Option<Arc<[Step]>>,
}

/// One name of a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The name of a mapping's member.
    pub key: Text,
    /// Whether `[]` follows it.
    pub is_list: bool,
}

/// Why some text is not a path. Each message is a clause that follows the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum FieldError {
    #[error("has more than {MAX_STEPS} names or {MAX_NAME_BYTES} bytes")]
    TooLong,
    #[error("has a dot or `[]` with no name beside it")]
    EmptyName,
    #[error("has something between its brackets: write `a[].b` for each item of a list")]
    Index,
    #[error("has a `*`, which stands only at the end, as in `a.*: any`")]
    Wildcard,
}

impl FieldPath {
    /// Reads a path, or a plain name.
    pub fn parse(text: &str) -> Result<FieldPath, FieldError> {
        if !text.contains(['.', '[', ']']) {
            return Ok(FieldPath::whole(text));
        }
        if text.len() > MAX_NAME_BYTES || text.split('.').count() > MAX_STEPS {
            return Err(FieldError::TooLong);
        }
        let (mut steps, last) = (Vec::new(), text.matches('.').count());
        for (at, written) in text.split('.').enumerate() {
            let key = written.trim_end_matches("[]");
            if key.is_empty() {
                return Err(FieldError::EmptyName);
            } else if key.contains(['[', ']']) {
                return Err(FieldError::Index);
            } else if key.contains('*') && (written != "*" || at != last) {
                return Err(FieldError::Wildcard);
            }
            steps.push(Step { key: key.into(), is_list: key != written });
        }
        Ok(FieldPath { text: text.into(), steps: Some(steps.into()) })
    }

    /// As [`FieldPath::parse`], but what is no path is the name of an argument. Tools do have
    /// arguments such as `filter[name]`.
    pub fn new(text: &str) -> FieldPath {
        FieldPath::parse(text).unwrap_or_else(|_| FieldPath::whole(text))
    }

    /// The argument of exactly this name.
    pub fn whole(name: &str) -> FieldPath {
        FieldPath { text: name.into(), steps: None }
    }

    /// Its names, or None if it names a whole argument.
    #[inline]
    pub fn steps(&self) -> Option<&[Step]> {
        self.steps.as_deref()
    }

    /// Whether it leads inside an argument.
    #[inline]
    pub fn is_nested(&self) -> bool {
        self.steps.is_some()
    }

    /// The argument that it starts in.
    pub fn argument(&self) -> &Text {
        self.steps().and_then(<[Step]>::first).map_or(&self.text, |step| &step.key)
    }

    /// Whether it ends in `.*`.
    pub fn is_wildcard(&self) -> bool {
        self.steps().and_then(<[Step]>::last).is_some_and(|step| step.key == "*")
    }

    /// Whether both lead to the same values, as `a.b` and `a[].b` do.
    pub fn is_same(&self, other: &FieldPath) -> bool {
        match (self.steps(), other.steps()) {
            (Some(ours), Some(theirs)) => {
                ours.iter().map(|step| &step.key).eq(theirs.iter().map(|step| &step.key))
            }
            _ => self == other,
        }
    }

    /// The same field of another argument.
    pub fn in_argument(&self, argument: &str) -> FieldPath {
        let Some(steps) = self.steps() else { return FieldPath::whole(argument) };
        let rest = self.text.strip_prefix(self.argument().as_str()).unwrap_or_default();
        let mut steps = steps.to_vec();
        if let Some(first) = steps.first_mut() {
            first.key = argument.into();
        }
        FieldPath { text: [argument, rest].into_iter().collect(), steps: Some(steps.into()) }
    }

    /// Puts `value` at this field of `args`, with one item in each list on the way.
    pub fn set(&self, args: &mut Object, value: Value) {
        match self.steps() {
            Some(steps) => set(args, steps, value),
            None => args.insert(self.text.clone(), value),
        }
    }
}

fn set(members: &mut Object, steps: &[Step], mut value: Value) {
    let Some((Step { key, is_list }, rest)) = steps.split_first() else { return };
    let mut in_list = *is_list;
    if !rest.is_empty() {
        let mut old = members.remove(key).unwrap_or_default();
        if let Value::Array(items) = old {
            (old, in_list) = (items.into_iter().next().unwrap_or_default(), true);
        }
        let mut inner = if let Value::Object(inner) = old { inner } else { Object::new() };
        set(&mut inner, rest, value);
        value = inner.into();
    }
    if value.is_missing() {
        members.remove(key);
    } else {
        members.insert(key.clone(), if in_list { vec![value].into() } else { value });
    }
}

/// The names that a member's own name spells: one, unless it has dots.
pub fn keys_of(name: &str) -> impl Iterator<Item = &str> {
    name.split('.').map(|key| key.trim_end_matches("[]"))
}

impl Deref for FieldPath {
    type Target = Text;

    fn deref(&self) -> &Text {
        &self.text
    }
}

impl From<Text> for FieldPath {
    fn from(text: Text) -> FieldPath {
        FieldPath::new(&text)
    }
}

impl From<FieldPath> for Text {
    fn from(path: FieldPath) -> Text {
        path.text
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
