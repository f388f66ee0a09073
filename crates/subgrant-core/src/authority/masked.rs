//! Judging a recorded value again, after a part of it was masked.

use crate::call::JudgedCall;
use crate::credential::MASK;
use crate::json::Value;
use crate::mask::holds_mask;
use crate::origin::Grounds;
use crate::rule::{ArgRule, Cause, Key, Miss};

/// Whether a part of `value` was masked after it was judged.
#[inline]
pub(super) fn is_in_part(call: &JudgedCall, value: &Value) -> bool {
    call.facts.masked && holds_mask(value)
}

/// Whether all of `value` was, so that nothing is left to judge.
#[inline]
pub(super) fn is_whole(call: &JudgedCall, value: &Value) -> bool {
    call.facts.masked && value.as_str() == Some(MASK)
}

/// Fails where what is left of `value` breaks `rule`, whatever word the mask hides.
#[cold]
pub(super) fn check_rest(
    rule: &ArgRule,
    value: &Value,
    grounds: Grounds<'_>,
    call: &JudgedCall,
) -> Result<(), Miss> {
    let check = |value: &Value| rule.check_in(grounds, Some(value), &call.facts.paths);
    // The items of a list may be the words of one command.
    let reads_commands = rule.with_alternatives().iter().any(|rule| rule.commands().is_some());
    match value {
        _ if !holds_mask(value) => check(value),
        _ if is_whole(call, value) => Ok(()),
        Value::Array(items) if !reads_commands => {
            items.iter().try_for_each(|item| check_rest(rule, item, grounds, call))
        }
        _ => check(&with_stand_in(value)).or_else(|miss| {
            let stands = match miss.cause {
                Cause::Key(Key::Host | Key::EmailDomain | Key::Shell | Key::Sql) => true,
                Cause::Key(Key::Min | Key::Max) => true,
                Cause::Key(Key::Except) => reads_commands,
                _ => false,
            };
            if stands { Err(miss) } else { Ok(()) }
        }),
    }
}

/// `value` with a plain word in place of each mask.
fn with_stand_in(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace(MASK, "x").into(),
        Value::Array(items) => items.iter().map(with_stand_in).collect(),
        other => other.clone(),
    }
}
