//! Keys that load side by side, but do not do there what they seem to.

use super::{ArgRule, Condition, Doubt, ExceptedHosts, Key};
use crate::reason::quoted;

/// What a key takes a value for. No value is two of these.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Number,
    Path,
    Url,
    Addresses,
    CommandLine,
    Sql,
}

impl Reading {
    /// None for a key that reads any text.
    fn of(condition: &Condition<'_>) -> Option<Reading> {
        match condition {
            Condition::Min(_) | Condition::Max(_) => Some(Reading::Number),
            Condition::Under(_) | Condition::Except(_) | Condition::Remote(_) => {
                Some(Reading::Path)
            }
            Condition::Host(_) | Condition::ExceptedHosts(_) => Some(Reading::Url),
            Condition::EmailDomain(_) => Some(Reading::Addresses),
            Condition::Shell(_) => Some(Reading::CommandLine),
            Condition::Sql(_) => Some(Reading::Sql),
            Condition::OneOf(_)
            | Condition::NotOneOf(_)
            | Condition::Prefix(_)
            | Condition::MaxLength(_)
            | Condition::Matches(_)
            | Condition::From(_)
            | Condition::Links(_)
            | Condition::AnyOf(_) => None,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Reading::Number => "a number",
            Reading::Path => "a file's path",
            Reading::Url => "a URL",
            Reading::Addresses => "mail addresses",
            Reading::CommandLine => "a command line",
            Reading::Sql => "SQL",
        }
    }

    /// How a value gets past a list of whole texts, and what to write instead.
    fn evasion(self) -> Option<&'static str> {
        match self {
            Reading::Number => None,
            Reading::Path => Some("`./a` gets past `a`: list files in `except`"),
            Reading::Url => {
                Some("a URL in another case gets past it: beside `host`, list hosts in `except`")
            }
            Reading::Addresses => Some(
                "`Ana <ana@a.example>` gets past `ana@a.example`: list who may be written to in `one_of`",
            ),
            Reading::CommandLine => {
                Some("`cd src && ...` gets past it: beside `shell`, list commands in `except`")
            }
            Reading::Sql => Some("it keeps out no table: list the others in `tables`"),
        }
    }
}

impl ArgRule {
    /// What in it does not do what it seems to, apart from what is inside one alternative.
    pub fn doubts(&self) -> Vec<Doubt> {
        let mut found = self.commands().map(|commands| commands.doubts()).unwrap_or_default();
        let alternatives = self.any_of.iter().flat_map(ArgRule::with_alternatives);
        let inner: Vec<Condition<'_>> = alternatives.flat_map(ArgRule::conditions).collect();
        let own: Vec<Condition<'_>> = self.conditions().collect();
        for (at, one) in own.iter().enumerate() {
            if let Condition::Links(rule) = one {
                let inside = rule.with_alternatives().into_iter().flat_map(ArgRule::doubts);
                found.extend(inside.map(|doubt| Doubt { key: Key::Links, ..doubt }));
            }
            for other in own.iter().skip(at + 1).chain(&inner) {
                if let Some(doubt) = self.clash(one, other).filter(|it| !found.contains(it)) {
                    found.push(doubt);
                }
            }
        }
        if let Some((glob, back)) = self.path.as_ref().and_then(|path| path.exceptions().undone()) {
            let (glob, back) = (quoted(&glob.written), quoted(&back.written));
            let message = format!("{glob} excepts nothing, since {back} takes all of it back");
            found.push(Doubt::binds_nothing(Key::Except, message));
        }
        found
    }

    fn clash(&self, one: &Condition<'_>, other: &Condition<'_>) -> Option<Doubt> {
        let (key, other_key) = (one.key(), other.key());
        let (reading, other_reading) = match (Reading::of(one), Reading::of(other)) {
            (Some(reading), Some(other)) if reading != other => (reading, other),
            (Some(reading), None) | (None, Some(reading))
                if key == Key::NotOneOf || other_key == Key::NotOneOf =>
            {
                let how = reading.evasion()?;
                let message =
                    format!("`not_one_of` compares whole texts and has no wildcards, so {how}");
                return Some(Doubt::binds_nothing(key, message));
            }
            (Some(Reading::Number), None) if other_key == Key::Links => {
                let message = format!(
                    "`{key}` passes only numbers, in which `links` finds nothing: for the length of text, use `max_length`"
                );
                return Some(Doubt::binds_nothing(key, message));
            }
            _ => return None,
        };
        let pair = [reading, other_reading];
        let is_between = |a, b| pair.contains(&a) && pair.contains(&b);
        let has_except = key == Key::Except || other_key == Key::Except;
        let advice = if has_except && is_between(Reading::Path, Reading::Url) {
            self.why_no_hosts()
        } else if has_except && is_between(Reading::Path, Reading::Addresses) {
            "`except` keeps out no domain, so list those that may pass".into()
        } else if is_between(Reading::Path, Reading::CommandLine) {
            "to confine a line's files use `reads` and `writes`, and list commands in an `except` \
             that stands right beside `shell`"
                .into()
        } else if pair.contains(&Reading::Number) {
            "for the length of text, use `max_length`".into()
        } else {
            "for a value that may be either, use `any_of`".into()
        };
        let (noun, other_noun) = (reading.noun(), other_reading.noun());
        let message = format!(
            "`{key}` takes the whole value for {noun}, and `{other_key}` for {other_noun}: {advice}"
        );
        Some(Doubt::binds_nothing(key, message))
    }

    /// Why an `except` that was meant for hosts is read as a path's.
    fn why_no_hosts(&self) -> String {
        match self.written(Key::Except).map(|list| ExceptedHosts::read(&list)) {
            Some(Err(error)) => format!("no URL passes, because {error}"),
            _ => "`except` lists hosts only right beside `host`, with no `under`".into(),
        }
    }
}
