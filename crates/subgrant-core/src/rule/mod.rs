//! Argument rules: `any`, `min` and `max`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::json::{Number, Object, Value};

/// The keys of a rule.
pub const RULE_KEYS: &[&str] = &["min", "max"];

/// What one argument must be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArgRule {
    min: Option<Number>,
    max: Option<Number>,
}

/// A rule on where a path leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathRule {}

/// Where each path of a call led.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathFacts(BTreeMap<Text, Text>);

impl PathFacts {
    /// Whether no path was looked at.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A rule cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RuleError {
    /// The keys that lead to the fault.
    pub path: Vec<Text>,
    /// What is wrong.
    pub message: String,
}

/// How an argument fails a rule.
#[derive(Clone, Debug)]
pub struct Miss {
    /// The rule's key.
    pub rule: &'static str,
    /// Its bound.
    pub limit: Value,
    /// A clause that follows "the argument `x` ".
    pub message: String,
}

impl ArgRule {
    /// Reads a rule.
    pub fn from_value(value: &Value) -> Result<ArgRule, RuleError> {
        let bound = |key| value.get(key).and_then(Value::as_number);
        let rule = ArgRule { min: bound("min"), max: bound("max") };
        let error = RuleError { path: vec![], message: "expected `any`, `min` or `max`".into() };
        if rule.to_value() == *value { Ok(rule) } else { Err(error) }
    }

    /// The form that [`ArgRule::from_value`] reads.
    pub fn to_value(&self) -> Value {
        let bounds = [("min", self.min), ("max", self.max)].into_iter();
        let given: Object = bounds.filter(|(_, bound)| bound.is_some()).collect();
        if self.is_any() { "any".into() } else { given.into() }
    }

    /// Whether everything passes.
    pub fn is_any(&self) -> bool {
        *self == ArgRule::default()
    }

    /// Judges one argument.
    pub fn check(&self, value: Option<&Value>, _: &PathFacts) -> Result<(), Miss> {
        let number = value.and_then(Value::to_number);
        let miss = |rule, limit: Number, side| Miss {
            rule,
            limit: limit.into(),
            message: format!("must be at {side} {limit}"),
        };
        match (self.min, self.max) {
            (Some(min), _) if number.is_none_or(|n| n < min) => Err(miss("min", min, "least")),
            (_, Some(max)) if number.is_none_or(|n| n > max) => Err(miss("max", max, "most")),
            _ => Ok(()),
        }
    }

    /// Whether all that passes this passes `other`. Never wrongly true.
    pub fn implies(&self, other: &ArgRule) -> bool {
        self == other || other.is_any()
    }

    /// Whether nothing can pass.
    pub fn never_passes(&self) -> bool {
        self.min.zip(self.max).is_some_and(|(min, max)| min > max)
    }

    /// The part that reads a path.
    pub fn path_rule(&self) -> Option<&PathRule> {
        None
    }

    /// Whether its folders are fixed to real paths.
    pub fn is_anchored(&self) -> bool {
        true
    }

    /// The same rule, with its folders fixed to real paths.
    pub fn anchored(&self, _: &dyn Fn(&str) -> Result<String, String>) -> Result<ArgRule, String> {
        Ok(self.clone())
    }
}

impl fmt::Display for ArgRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_value().fmt(f)
    }
}
