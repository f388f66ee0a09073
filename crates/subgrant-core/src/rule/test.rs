//! The parts of a rule that read a value and nothing else.

use super::host::{HostPattern, NamePattern};
use super::regex::Regex;
use super::shell::CommandPattern;
use super::{Miss, RULE_KEYS, RuleError, email, host, items, listed, patterns, shell};
use crate::json::{Number, Value};
use crate::reason::{quoted, shown};
use crate::{Format, Text};

/// One key of a rule, ready to judge with.
#[derive(Debug)]
pub(super) struct Test {
    pub(super) key: &'static str,
    pub(super) written: Value,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Min(Number),
    Max(Number),
    OneOf,
    NotOneOf,
    Prefix(Vec<Text>),
    MaxLength(usize),
    Matches(Regex),
    Host(Vec<HostPattern>),
    EmailDomain(Vec<NamePattern>),
    Shell(Vec<CommandPattern>),
}

impl PartialEq for Test {
    fn eq(&self, other: &Test) -> bool {
        (self.key, &self.written) == (other.key, &other.written)
    }
}

impl Eq for Test {}

impl Test {
    pub(super) fn read(key: &str, value: &Value) -> Result<Test, RuleError> {
        let wants = |what: &str| {
            RuleError::new(&[key], format!("`{key}` takes {what}, and {} is not one", shown(value)))
        };
        let number = || value.as_number().ok_or_else(|| wants("a number"));
        let (key, kind) = match key {
            "min" => ("min", Kind::Min(number()?)),
            "max" => ("max", Kind::Max(number()?)),
            "one_of" => ("one_of", scalars(key, value).map(|()| Kind::OneOf)?),
            "not_one_of" => ("not_one_of", scalars(key, value).map(|()| Kind::NotOneOf)?),
            "prefix" => ("prefix", Kind::Prefix(patterns(key, value, |text| Ok(text.into()))?)),
            "max_length" => {
                let count = number()?.as_integer().and_then(|whole| whole.try_into().ok());
                ("max_length", Kind::MaxLength(count.ok_or_else(|| wants("a count"))?))
            }
            "matches" => {
                let text = value.as_str().ok_or_else(|| wants("a string"))?;
                let regex = Regex::whole(text).map_err(|why| RuleError::new(&[key], why))?;
                ("matches", Kind::Matches(regex))
            }
            "host" => ("host", Kind::Host(patterns(key, value, HostPattern::read)?)),
            "email_domain" => {
                ("email_domain", Kind::EmailDomain(patterns(key, value, email::read_pattern)?))
            }
            "shell" => ("shell", Kind::Shell(patterns(key, value, CommandPattern::read)?)),
            _ => {
                let message = format!("unknown key {}: use {}", quoted(key), RULE_KEYS.join(", "));
                return Err(RuleError::new(&[key], message));
            }
        };
        Ok(Test { key, written: value.clone(), kind })
    }

    /// Judges one value, which is not a list.
    #[inline]
    pub(super) fn check(&self, format: Format, value: &Value) -> Result<(), Miss> {
        let holds = |passes: bool| if passes { Ok(()) } else { Err(None) };
        let verdict = match (&self.kind, value.as_str()) {
            (Kind::Min(min), _) => holds(value.to_number().is_some_and(|number| number >= *min)),
            (Kind::Max(max), _) => holds(value.to_number().is_some_and(|number| number <= *max)),
            (Kind::OneOf, _) => holds(self.values().iter().any(|one| reads_as(value, one))),
            (Kind::NotOneOf, _) => holds(is_none_of(value, self.values())),
            (_, None) => Err(None),
            (Kind::Prefix(starts), Some(text)) => {
                holds(starts.iter().any(|start| text.starts_with(start.as_str())))
            }
            (Kind::MaxLength(most), Some(text)) => {
                holds(text.len() <= *most || text.chars().count() <= *most)
            }
            (Kind::Matches(regex), Some(text)) => match regex.is_match(text) {
                Some(matches) => holds(matches),
                None => Err(Some("that expression is too large to run".into())),
            },
            (Kind::Host(hosts), Some(text)) => host::check(hosts, text).map_err(Some),
            (Kind::EmailDomain(domains), Some(text)) => email::check(domains, text).map_err(Some),
            (Kind::Shell(commands), Some(text)) => {
                shell::check(format, commands, text).map_err(Some)
            }
        };
        verdict.map_err(|why| self.miss(value, why))
    }

    #[cold]
    fn miss(&self, value: &Value, why: Option<String>) -> Miss {
        let why = why.unwrap_or_else(|| match (&self.kind, value) {
            (Kind::MaxLength(_), Value::String(text)) => format!("it has {}", text.chars().count()),
            (_, Value::Opaque) => "it is not a plain value".into(),
            _ => format!("it is {}", shown(value)),
        });
        Miss::new(self.key, &self.written, format!("{}, but {why}", self.demand()))
    }

    /// What the test asks for, as a clause that follows the argument's name.
    pub(super) fn demand(&self) -> String {
        let list = listed(&self.written);
        match &self.kind {
            Kind::Min(_) => format!("must be a number of at least {list}"),
            Kind::Max(_) => format!("must be a number of at most {list}"),
            Kind::OneOf => format!("must be {list}"),
            Kind::NotOneOf => format!("must not be {list}, nor a value of another type"),
            Kind::Prefix(_) => format!("must be text that starts with {list}"),
            Kind::MaxLength(_) => format!("must be text of at most {list} characters"),
            Kind::Matches(_) => format!("must be text that matches {list}"),
            Kind::Host(_) => format!("must be an http(s) URL on {list}"),
            Kind::EmailDomain(_) => format!("may hold only addresses at {list}"),
            Kind::Shell(_) => format!("may run only {list}"),
        }
    }

    /// Whether all that passes this passes `other`. Never wrongly true.
    pub(super) fn implies(&self, other: &Test) -> bool {
        fn each<T>(ours: &[T], theirs: &[T], covers: impl Fn(&T, &T) -> bool) -> bool {
            ours.iter().all(|own| theirs.iter().any(|their| covers(their, own)))
        }
        match (&self.kind, &other.kind) {
            _ if self == other => true,
            (Kind::OneOf, _) => self.values().iter().all(|value| {
                // A listed number also admits its spellings, which only some tests read alike.
                let is_text = |one: &Value| one.as_str().is_some();
                let reads_spellings = match other.kind {
                    Kind::NotOneOf => !other.values().iter().any(is_text),
                    Kind::Min(_) | Kind::Max(_) | Kind::OneOf => true,
                    _ => false,
                };
                (reads_spellings || value.as_number().is_none())
                    && other.check(Format::LATEST, value).is_ok()
            }),
            (Kind::Min(ours), Kind::Min(theirs)) => ours >= theirs,
            (Kind::Max(ours), Kind::Max(theirs)) => ours <= theirs,
            (Kind::MaxLength(ours), Kind::MaxLength(theirs)) => ours <= theirs,
            (Kind::NotOneOf, Kind::NotOneOf) => {
                let (ours, theirs) = (self.values(), other.values());
                each(theirs, ours, Value::eq)
                    && (theirs.is_empty() || each(ours, theirs, same_type))
            }
            (Kind::Prefix(ours), Kind::Prefix(theirs)) => {
                each(ours, theirs, |their, own| own.starts_with(their.as_str()))
            }
            (Kind::Host(ours), Kind::Host(theirs)) => each(ours, theirs, HostPattern::covers),
            (Kind::EmailDomain(ours), Kind::EmailDomain(theirs)) => {
                each(ours, theirs, NamePattern::covers)
            }
            (Kind::Shell(ours), Kind::Shell(theirs)) => each(ours, theirs, CommandPattern::covers),
            _ => false,
        }
    }

    /// Whether no value passes both. `other` may be the test itself.
    pub(super) fn excludes(&self, other: &Test) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::Min(min), Kind::Max(max)) => min > max,
            (Kind::Prefix(starts), Kind::MaxLength(most)) => {
                starts.iter().all(|start| start.chars().count() > *most)
            }
            (Kind::NotOneOf, _) => false,
            _ => self.values().is_empty(),
        }
    }

    /// The values that pass, where they can be listed.
    pub(super) fn only_values(&self) -> Option<&[Value]> {
        matches!(self.kind, Kind::OneOf).then(|| self.values())
    }

    pub(super) fn max_length(&self) -> Option<usize> {
        if let Kind::MaxLength(most) = self.kind { Some(most) } else { None }
    }

    fn values(&self) -> &[Value] {
        self.written.as_array().unwrap_or(std::slice::from_ref(&self.written))
    }
}

fn scalars(key: &str, value: &Value) -> Result<(), RuleError> {
    let Some(at) = items(key, value)?.iter().position(|item| !is_scalar(item)) else {
        return Ok(());
    };
    let message = format!("`{key}` lists only strings, numbers, `true` and `false`");
    Err(RuleError::new(&[key, &at.to_string()], message))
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
fn is_none_of(value: &Value, banned: &[Value]) -> bool {
    let is_like = |one: &Value| match one {
        Value::Number(_) => value.to_number().is_some(),
        _ => same_type(value, one),
    };
    let is_banned = |one: &Value| reads_as(value, one) || reads_as(one, value);
    is_scalar(value)
        && (banned.is_empty() || banned.iter().any(is_like))
        && !banned.iter().any(is_banned)
}
