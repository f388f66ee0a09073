//! `prefix`, `max_length` and `matches`: rules on text, whatever it means.

use super::regex::Regex;
use super::test::{Kind, Test, Unmet, all_covered, text_of};
use super::{Condition, Key, RuleError, patterns};
use crate::json::Value;
use crate::{Format, Text};

#[derive(Debug)]
pub(super) struct Prefix(Vec<Text>);

#[derive(Debug)]
pub(super) struct MaxLength(usize);

#[derive(Debug)]
pub(super) struct Matches {
    written: Text,
    regex: Regex,
}

impl Prefix {
    pub(super) fn read(value: &Value) -> Result<Prefix, RuleError> {
        patterns(Key::Prefix, value, |text| Ok(text.into())).map(Prefix)
    }
}

impl Kind for Prefix {
    fn condition(&self) -> Condition<'_> {
        Condition::Prefix(&self.0)
    }

    fn check(&self, _: Format, value: &Value) -> Result<(), Unmet> {
        let text = text_of(value)?;
        Unmet::unless(self.0.iter().any(|start| text.starts_with(start.as_str())))
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be text that starts with {bound}")
    }

    fn implies(&self, other: &Test) -> bool {
        let Condition::Prefix(theirs) = other.condition() else { return false };
        all_covered(&self.0, theirs, |their, own| own.starts_with(their.as_str()))
    }

    fn excludes(&self, other: &Test) -> bool {
        let Condition::MaxLength(most) = other.condition() else { return self.0.is_empty() };
        self.0.iter().all(|start| start.chars().count() > most)
    }
}

impl MaxLength {
    pub(super) fn read(value: &Value) -> Result<MaxLength, RuleError> {
        let takes = |what| RuleError::takes(Key::MaxLength, what, value);
        let number = value.as_number().ok_or_else(|| takes("a number"))?;
        let count = number.as_integer().and_then(|whole| whole.try_into().ok());
        count.map(MaxLength).ok_or_else(|| takes("a count"))
    }
}

impl Kind for MaxLength {
    fn condition(&self) -> Condition<'_> {
        Condition::MaxLength(self.0)
    }

    fn check(&self, _: Format, value: &Value) -> Result<(), Unmet> {
        let text = text_of(value)?;
        // Text has no more characters than bytes, so most need not be counted.
        if text.len() <= self.0 || text.chars().count() <= self.0 {
            return Ok(());
        }
        Err(Unmet::Because(format!("it has {}", text.chars().count())))
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be text of at most {bound} characters")
    }

    fn implies(&self, other: &Test) -> bool {
        matches!(other.condition(), Condition::MaxLength(theirs) if self.0 <= theirs)
    }

    fn excludes(&self, _: &Test) -> bool {
        false
    }
}

impl Matches {
    pub(super) fn read(value: &Value) -> Result<Matches, RuleError> {
        let key = Key::Matches;
        let text = value.as_str().ok_or_else(|| RuleError::takes(key, "a string", value))?;
        let regex = Regex::whole(text).map_err(|why| RuleError::new(&[key.as_str()], why))?;
        Ok(Matches { written: text.into(), regex })
    }
}

impl Kind for Matches {
    fn condition(&self) -> Condition<'_> {
        Condition::Matches(&self.written)
    }

    fn check(&self, _: Format, value: &Value) -> Result<(), Unmet> {
        match self.regex.is_match(text_of(value)?) {
            Some(matches) => Unmet::unless(matches),
            None => Err(Unmet::Because("that expression is too large to run".into())),
        }
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be text that matches {bound}")
    }

    fn expression(&self) -> Option<&Regex> {
        Some(&self.regex)
    }

    /// Expressions are compared only as written.
    fn implies(&self, _: &Test) -> bool {
        false
    }

    fn excludes(&self, _: &Test) -> bool {
        false
    }
}
