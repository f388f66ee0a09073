//! JSON values as the ledger sees them, and their canonical form (RFC 8785).

mod canonical;
mod convert;
mod number;
mod object;

pub use canonical::{NoCanonicalForm, write_number, write_string};
pub use number::{MAX_NUMBER, Number};
pub use object::Object;
pub(crate) use object::by_utf16;

use crate::{Format, Text};

/// The deepest nesting of a value that is snapshotted; anything deeper is [`Value::Opaque`].
pub const MAX_DEPTH: usize = 64;

/// A snapshot of a tool's argument or a call's context.
///
/// Build one with `into()` from a string, number, boolean or [`serde_json::Value`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    /// `null`
    #[default]
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A number.
    Number(Number),
    /// A string.
    String(Text),
    /// A list.
    Array(Vec<Value>),
    /// A mapping.
    Object(Object),
    /// Something with no canonical JSON form. It has no hash, and fails every rule that reads it.
    Opaque,
}

impl Value {
    /// Parses JSON text, refusing repeated members and numbers out of range.
    pub fn parse(text: &[u8]) -> Result<Value, serde_json::Error> {
        serde_json::from_slice(text)
    }

    /// The value that `source` serializes to, or [`Value::Opaque`] if it cannot.
    pub fn of(source: &impl serde::Serialize) -> Value {
        serde_json::to_value(source).map_or(Value::Opaque, Value::from)
    }

    /// Reads the value as a type that deserializes from JSON.
    pub fn read<T: serde::de::DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_value(serde_json::to_value(self)?)
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = self { Some(text) } else { None }
    }

    /// The number, if this is one. A boolean is not.
    pub fn as_number(&self) -> Option<Number> {
        if let Value::Number(number) = self { Some(*number) } else { None }
    }

    /// The items, if this is a list.
    pub fn as_array(&self) -> Option<&[Value]> {
        if let Value::Array(items) = self { Some(items) } else { None }
    }

    /// The members, if this is a mapping.
    pub fn as_object(&self) -> Option<&Object> {
        if let Value::Object(members) = self { Some(members) } else { None }
    }

    /// The members of a mapping, or none of null. Anything else gives one opaque member, so that
    /// whatever reads them refuses.
    #[doc(hidden)]
    #[inline]
    pub fn into_members(self) -> Object {
        match self {
            Value::Null => Object::new(),
            Value::Object(members) => members,
            _ => Object::from([("", Value::Opaque)]),
        }
    }

    /// The member called `name`, if this is a mapping that has one.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.as_object()?.get(name)
    }

    /// Whether an argument with this value counts as not given: null, or an empty list.
    #[doc(hidden)]
    pub fn is_missing(&self) -> bool {
        match self {
            Value::Null => true,
            Value::Array(items) => items.is_empty(),
            _ => false,
        }
    }

    /// Whether the value has a canonical form and nests no deeper than [`MAX_DEPTH`].
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        self.is_plain_within(MAX_DEPTH)
    }

    fn is_plain_within(&self, depth: usize) -> bool {
        let fits = |value: &Value| value.is_plain_within(depth.saturating_sub(1));
        match self {
            Value::Opaque => false,
            Value::Array(items) => depth > 0 && items.iter().all(fits),
            Value::Object(members) => depth > 0 && members.values().all(fits),
            _ => true,
        }
    }

    /// Whether it holds an integer beyond ±(2^53 - 1).
    #[doc(hidden)]
    pub fn has_wide_number(&self) -> bool {
        match self {
            Value::Number(number) => number.is_wide(),
            Value::Array(items) => items.iter().any(Value::has_wide_number),
            Value::Object(members) => members.has_wide_number(),
            _ => false,
        }
    }

    /// As [`Value::to_number`], by the rules of `format`. Format 1 had no integers of 64 bits.
    #[doc(hidden)]
    #[inline]
    pub fn to_number_in(&self, format: Format) -> Option<Number> {
        self.to_number().filter(|number| format > Format::One || !number.is_wide())
    }

    /// The number that this is, or that it spells as a plain decimal: models often send `"5"`.
    ///
    /// A spelling that a [`Number`] cannot hold exactly is refused, since the tool may read every digit.
    #[doc(hidden)]
    pub fn to_number(&self) -> Option<Number> {
        let Value::String(text) = self else { return self.as_number() };
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(whole) || !is_digits(fraction) || (whole.len() > 1 && whole.starts_with('0'))
        {
            return None;
        }
        if fraction.bytes().all(|digit| digit == b'0') {
            return Number::from_i128(text.split('.').next()?.parse().ok()?);
        }
        let number = Number::new(text.parse().ok()?)?;
        (number.get().abs().to_string() == unsigned.trim_end_matches('0')).then_some(number)
    }
}
