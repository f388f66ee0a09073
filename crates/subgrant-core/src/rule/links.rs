//! `links`: a rule that each link in some free text must pass.

use super::test::{Kind, Test, Unmet};
use super::{ArgRule, Condition, Key, PathFacts, RuleError};
use crate::json::Value;
use crate::origin::Grounds;
use crate::origin::links::{MAX_LINKS, find};
use crate::reason::quoted;
use crate::{Format, Text};

#[derive(Debug)]
pub(super) struct Links(ArgRule);

impl Links {
    pub(super) fn read(value: &Value) -> Result<Links, RuleError> {
        let key = Key::Links.as_str();
        // Refused before it is read, so that nesting cannot run deep.
        if value.get(key).is_some() {
            return Err(RuleError::new(&[key, key], "`links` cannot stand inside `links`"));
        }
        let rule = ArgRule::from_value(value).map_err(|error| error.within(key))?;
        let all = rule.with_alternatives();
        let mut conditions = all.iter().flat_map(|rule| rule.conditions()).peekable();
        if conditions.peek().is_none() {
            return Err(RuleError::new(&[key], "every link passes this, so it would bind nothing"));
        }
        if let Some(unfit) = conditions.find(|condition| !can_judge_a_url(condition)) {
            let message = format!("`{}` cannot judge a link: use `from` or `host`", unfit.key());
            return Err(RuleError::new(&[key], message));
        }
        drop(conditions);
        Ok(Links(rule))
    }
}

fn can_judge_a_url(condition: &Condition<'_>) -> bool {
    match condition {
        Condition::OneOf(_)
        | Condition::NotOneOf(_)
        | Condition::Prefix(_)
        | Condition::MaxLength(_)
        | Condition::Matches(_)
        | Condition::Host(_)
        | Condition::ExceptedHosts(_)
        | Condition::From(_)
        | Condition::AnyOf(_) => true,
        Condition::Min(_)
        | Condition::Max(_)
        | Condition::Under(_)
        | Condition::Except(_)
        | Condition::Remote(_)
        | Condition::EmailDomain(_)
        | Condition::Shell(_)
        | Condition::Sql(_)
        | Condition::Links(_) => false,
    }
}

impl Kind for Links {
    fn condition(&self) -> Condition<'_> {
        Condition::Links(&self.0)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        self.check_on(format.into(), value)
    }

    fn check_on(&self, grounds: Grounds<'_>, value: &Value) -> Result<(), Unmet> {
        let text = match value {
            Value::String(text) => text,
            Value::Null | Value::Bool(_) | Value::Number(_) => return Ok(()),
            Value::Array(_) | Value::Object(_) | Value::Opaque => return Err(Unmet::Plainly),
        };
        let too_many = || Unmet::Because(format!("it holds more than {MAX_LINKS}"));
        let links: Vec<Value> =
            find(text).ok_or_else(too_many)?.into_iter().map(Value::from).collect();
        self.0
            .check_size(links.iter())
            .map_err(|miss| Unmet::Because(format!("it {}", miss.message)))?;
        for link in &links {
            if let Err(miss) = self.0.check_in(grounds, Some(link), &PathFacts::default()) {
                let link = quoted(link.as_str().unwrap_or_default());
                return Err(Unmet::Because(format!("the link {link} {}", miss.message)));
            }
        }
        Ok(())
    }

    fn demand(&self, _: &str) -> String {
        "may hold only links that are allowed".into()
    }

    fn implies(&self, other: &Test) -> bool {
        matches!(other.condition(), Condition::Links(theirs) if self.0.implies(theirs))
    }

    /// Text with no link always passes.
    fn excludes(&self, _: &Test) -> bool {
        false
    }
}

impl ArgRule {
    /// The rule under its own `links`.
    pub fn on_links(&self) -> Option<&ArgRule> {
        self.conditions().find_map(|condition| {
            if let Condition::Links(rule) = condition { Some(rule) } else { None }
        })
    }

    /// Itself and each rule inside it, under `any_of` or `links`.
    pub fn with_inner(&self) -> Vec<&ArgRule> {
        let own = self.with_alternatives();
        let on_links = own.iter().filter_map(|rule| rule.on_links()).flat_map(ArgRule::with_inner);
        own.iter().copied().chain(on_links).collect()
    }

    /// Each source that a `from` in it names, at any depth.
    pub fn sources(&self) -> Vec<&Text> {
        let mut sources = Vec::new();
        for condition in self.with_inner().into_iter().flat_map(ArgRule::conditions) {
            if let Condition::From(named) = condition {
                sources.extend(named);
            }
        }
        sources
    }
}
