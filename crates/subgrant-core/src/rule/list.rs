//! `one_of` and `not_one_of`: lists of scalars.

use super::test::{Kind, Test, Unmet, all_covered};
use super::{Condition, Key, RuleError, items};
use crate::Format;
use crate::json::Value;

#[derive(Debug)]
pub(super) struct OneOf(Vec<Value>);

#[derive(Debug)]
pub(super) struct NotOneOf(Vec<Value>);

impl OneOf {
    pub(super) fn read(value: &Value) -> Result<OneOf, RuleError> {
        scalars(Key::OneOf, value).map(OneOf)
    }
}

impl Kind for OneOf {
    fn condition(&self) -> Condition<'_> {
        Condition::OneOf(&self.0)
    }

    fn check(&self, _: Format, value: &Value) -> Result<(), Unmet> {
        let mut number = None;
        let is_listed = |one: &Value| match one {
            // Parsed at most once, as the text and the list may both be long.
            Value::Number(one) => *number.get_or_insert_with(|| value.to_number()) == Some(*one),
            _ => value == one,
        };
        Unmet::unless(self.0.iter().any(is_listed))
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be {bound}")
    }

    /// The values that pass are listed, so each can be tried.
    fn implies(&self, other: &Test) -> bool {
        // A listed 5 also admits "5", which is not tried.
        let has_number = self.0.iter().any(|value| value.as_number().is_some());
        (!has_number || passes_spellings(&other.condition()))
            && self.0.iter().all(|value| other.check(Format::LATEST, value).is_ok())
    }

    fn excludes(&self, _: &Test) -> bool {
        self.0.is_empty()
    }
}

impl NotOneOf {
    pub(super) fn read(value: &Value) -> Result<NotOneOf, RuleError> {
        scalars(Key::NotOneOf, value).map(NotOneOf)
    }
}

impl Kind for NotOneOf {
    fn condition(&self) -> Condition<'_> {
        Condition::NotOneOf(&self.0)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        Unmet::unless(is_none_of(format, value, &self.0))
    }

    fn demand(&self, bound: &str) -> String {
        format!("must not be {bound}, nor a value of another type")
    }

    /// A longer list is stricter, unless it lets in a further type.
    fn implies(&self, other: &Test) -> bool {
        let Condition::NotOneOf(theirs) = other.condition() else { return false };
        all_covered(theirs, &self.0, Value::eq)
            && (theirs.is_empty() || all_covered(&self.0, theirs, same_type))
    }

    fn excludes(&self, _: &Test) -> bool {
        false
    }
}

/// Whether a condition that passes a number also passes the text that spells it.
fn passes_spellings(condition: &Condition<'_>) -> bool {
    match condition {
        Condition::Min(_) | Condition::Max(_) | Condition::OneOf(_) => true,
        Condition::NotOneOf(banned) => banned.iter().all(|one| one.as_str().is_none()),
        Condition::AnyOf(_)
        | Condition::Prefix(_)
        | Condition::MaxLength(_)
        | Condition::Matches(_)
        | Condition::Under(_)
        | Condition::Except(_)
        | Condition::Remote(_)
        | Condition::ExceptedHosts(_)
        | Condition::Host(_)
        | Condition::EmailDomain(_)
        | Condition::Shell(_)
        | Condition::From(_)
        | Condition::Links(_)
        | Condition::Sql(_) => false,
    }
}

fn scalars(key: Key, value: &Value) -> Result<Vec<Value>, RuleError> {
    let items = items(key, value)?;
    let Some(at) = items.iter().position(|item| !is_scalar(item)) else {
        return Ok(items.to_vec());
    };
    let message = format!("`{key}` lists only strings, numbers, `true` and `false`");
    Err(RuleError::new(&[key.as_str(), &at.to_string()], message))
}

fn is_scalar(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Number(_) | Value::String(_))
}

fn same_type(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

/// Whether `value` is `listed`, or spells it.
fn reads_as(value: &Value, listed: &Value) -> bool {
    match listed {
        Value::Number(number) => value.to_number() == Some(*number),
        _ => value == listed,
    }
}

/// A value of a type that the list does not have could be a listed one in disguise.
fn is_none_of(format: Format, value: &Value, banned: &[Value]) -> bool {
    let number = value.to_number_in(format);
    let is_like = |one: &Value| match one {
        Value::Number(_) => number.is_some(),
        _ => same_type(value, one),
    };
    let is_banned = |one: &Value| match one {
        Value::Number(one) => number == Some(*one),
        _ => reads_as(one, value),
    };
    is_scalar(value)
        && (banned.is_empty() || banned.iter().any(is_like))
        && !banned.iter().any(is_banned)
}
