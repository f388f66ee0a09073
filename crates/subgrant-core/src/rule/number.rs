//! `min` and `max`: bounds on a number, or on text that spells one.

use super::test::{Kind, Test, Unmet};
use super::{Condition, Key, RuleError};
use crate::Format;
use crate::json::{Number, Value};

#[derive(Debug)]
pub(super) struct Min(Number);

#[derive(Debug)]
pub(super) struct Max(Number);

impl Min {
    pub(super) fn read(value: &Value) -> Result<Min, RuleError> {
        value.as_number().map(Min).ok_or_else(|| RuleError::takes(Key::Min, "a number", value))
    }
}

impl Kind for Min {
    fn condition(&self) -> Condition<'_> {
        Condition::Min(self.0)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        Unmet::unless(value.to_number_in(format).is_some_and(|number| number >= self.0))
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be a number of at least {bound}")
    }

    fn implies(&self, other: &Test) -> bool {
        matches!(other.condition(), Condition::Min(theirs) if self.0 >= theirs)
    }

    fn excludes(&self, other: &Test) -> bool {
        matches!(other.condition(), Condition::Max(max) if self.0 > max)
    }
}

impl Max {
    pub(super) fn read(value: &Value) -> Result<Max, RuleError> {
        value.as_number().map(Max).ok_or_else(|| RuleError::takes(Key::Max, "a number", value))
    }
}

impl Kind for Max {
    fn condition(&self) -> Condition<'_> {
        Condition::Max(self.0)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        Unmet::unless(value.to_number_in(format).is_some_and(|number| number <= self.0))
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be a number of at most {bound}")
    }

    fn implies(&self, other: &Test) -> bool {
        matches!(other.condition(), Condition::Max(theirs) if self.0 <= theirs)
    }

    /// Pairs are tried both ways round, so [`Min`] finds the clash.
    fn excludes(&self, _: &Test) -> bool {
        false
    }
}
