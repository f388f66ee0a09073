//! `from`: the value was given earlier in this run, by the user or by a field that vouches.

use super::test::{Kind, Test, Unmet, all_covered};
use super::{Condition, Key, RuleError, patterns};
use crate::json::Value;
use crate::origin::{Grounds, USER, read_name};
use crate::{Format, Text};

/// The most sources in one rule.
const MAX_SOURCES: usize = 64;

#[derive(Debug)]
pub(super) struct Sources(Vec<Text>);

impl Sources {
    pub(super) fn read(value: &Value) -> Result<Sources, RuleError> {
        let names = patterns(Key::From, value, read_name)?;
        if names.len() > MAX_SOURCES {
            let message = format!("`from` lists more than {MAX_SOURCES} sources");
            return Err(RuleError::new(&[Key::From.as_str()], message));
        }
        Ok(Sources(names))
    }
}

impl Kind for Sources {
    fn condition(&self) -> Condition<'_> {
        Condition::From(&self.0)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        self.check_on(format.into(), value)
    }

    fn check_on(&self, grounds: Grounds<'_>, value: &Value) -> Result<(), Unmet> {
        grounds.given.check(&self.0, value).map_err(Unmet::Because)
    }

    fn demand(&self, bound: &str) -> String {
        format!("must come from {}", bound.replace(&format!("\"{USER}\""), "the user"))
    }

    fn implies(&self, other: &Test) -> bool {
        matches!(other.condition(), Condition::From(theirs) if all_covered(&self.0, theirs, Text::eq))
    }

    fn excludes(&self, _: &Test) -> bool {
        self.0.is_empty()
    }
}
