//! Argument rules: what one argument of a tool call must be.
//!
//! A rule is pure. What it needs from the file system comes in as [`PathFacts`].

mod commands;
mod condition;
mod email;
mod glob;
mod host;
mod list;
mod number;
mod path;
mod regex;
mod shell;
pub mod spelling;
mod sql;
mod test;
mod text;

use std::fmt;
use std::sync::Arc;

pub use condition::{Cause, Condition, Doubt, Key};
pub use email::{EmailDomains, mail_domains};
pub use host::{Hosts, url_host};
pub use path::{PathFact, PathFacts, PathRule, starts_with_variable};
pub use shell::{
    Access, FileUse, NamePattern, PathStep, READ_ONLY, Reach, ShellCommands, ShellPath, argv_line,
    shell_commands,
};
pub use sql::{MAX_SQL_BYTES, SqlDialect, SqlKey, SqlKind, SqlRule};

use self::shell::Lists;
use self::test::Test;
use crate::call::bounded;
use crate::json::{Object, Value};
use crate::reason::{quoted, shown};
use crate::{Format, Text};

/// The most text in an argument that a rule reads, unless the rule's `max_length` allows more.
pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// The most items in a list, be it an argument or a rule's.
pub const MAX_ITEMS: usize = 10_000;

/// The longest pattern, folder or expression.
pub const MAX_PATTERN_BYTES: usize = 4096;

/// The deepest that lists may nest in an argument.
const MAX_LIST_DEPTH: usize = 8;

/// What one argument must be: every part must pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgRule {
    optional: bool,
    tests: Arc<[Test]>,
    path: Option<Arc<PathRule>>,
    shell: Option<(Arc<ShellCommands>, Lists)>,
}

/// A rule cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RuleError {
    /// The keys, and places in lists, that lead to the fault.
    pub path: Vec<Text>,
    /// What is wrong.
    pub message: String,
}

impl RuleError {
    fn new(path: &[&str], message: impl Into<String>) -> RuleError {
        RuleError { path: path.iter().map(Text::new).collect(), message: message.into() }
    }

    /// `value` is not `what` the key takes.
    fn takes(key: Key, what: &str, value: &Value) -> RuleError {
        RuleError::new(
            &[key.as_str()],
            format!("`{key}` takes {what}, and {} is not one", shown(value)),
        )
    }
}

/// How an argument fails a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Miss {
    /// Which part of the rule it fails.
    pub cause: Cause,
    /// Its bound.
    pub limit: Value,
    /// A clause that follows "the argument `x` ".
    pub message: String,
}

impl Miss {
    #[cold]
    fn new(cause: Cause, limit: &Value, message: impl Into<String>) -> Miss {
        Miss { cause, limit: bounded(limit, 2048), message: message.into() }
    }
}

impl ArgRule {
    /// Reads `any`, or a mapping of [`Key`]s.
    pub fn from_value(value: &Value) -> Result<ArgRule, RuleError> {
        let members = match value {
            Value::String(text) if text == "any" => {
                return Ok(ArgRule {
                    optional: true,
                    tests: Arc::default(),
                    path: None,
                    shell: None,
                });
            }
            Value::Object(members) if !members.is_empty() => members,
            _ => {
                let message = "expected `any`, or a rule such as `{one_of: [a, b]}` or `{max: 10}`";
                return Err(RuleError::new(&[], message));
            }
        };
        let (mut optional, mut tests) = (false, Vec::new());
        for (word, value) in members.iter() {
            if word == path::BASE_KEY && PathRule::is_in(members) {
                continue;
            }
            let Some(key) = Key::from_word(word) else {
                let message =
                    format!("unknown key {}: use {}", quoted(word), Key::WORDS.join(", "));
                return Err(RuleError::new(&[word], message));
            };
            if key == Key::Optional {
                let Value::Bool(flag) = value else {
                    return Err(RuleError::new(&[word], "`optional` is `true` or `false`"));
                };
                optional = *flag;
            }
            if members.get(Key::Sql.as_str()).is_some() {
                sql::check_neighbour(key)?;
            }
            tests.extend(Test::read(key, value)?);
        }
        tests.sort_by_key(|test| test.key);
        let shell = ShellCommands::read(members, PathRule::is_in(members))?;
        let shell = shell.map(|commands| (Arc::new(commands), Lists::Lines));
        let path = PathRule::read(members)?.map(Arc::new);
        Ok(ArgRule { optional, tests: tests.into(), path, shell })
    }

    /// The rule as it stands on the argument `name`, which tells what a list of words there is.
    pub(crate) fn on(mut self, name: &str) -> ArgRule {
        if let Some((_, lists)) = &mut self.shell {
            *lists = Lists::in_argument(name);
        }
        self
    }

    /// The rule that is written with these keys.
    pub fn from_keys(keys: &[(Key, Value)]) -> Result<ArgRule, RuleError> {
        let members: Object =
            keys.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
        ArgRule::from_value(&members.into())
    }

    /// Each thing that it demands of a value.
    pub fn conditions(&self) -> impl Iterator<Item = Condition<'_>> {
        let paths = self.path.iter().flat_map(|path| path.conditions());
        self.tests
            .iter()
            .map(Test::condition)
            .chain(self.commands().map(Condition::Shell))
            .chain(paths)
    }

    /// What is written under `key`.
    pub fn written(&self, key: Key) -> Option<Value> {
        self.to_value().get(key.as_str()).cloned()
    }

    /// Whether the argument may be left out.
    pub fn is_optional(&self) -> bool {
        self.optional
    }

    /// The form that [`ArgRule::from_value`] reads.
    pub fn to_value(&self) -> Value {
        if self.is_any() {
            return "any".into();
        }
        let mut members: Object =
            self.tests.iter().map(|t| (t.key.as_str(), t.written.clone())).collect();
        if let Some(commands) = self.commands() {
            commands.write(&mut members);
        }
        if let Some(path) = &self.path {
            path.write(&mut members);
        }
        if self.optional || members.is_empty() {
            members.insert(Key::Optional.as_str(), self.optional);
        }
        members.into()
    }

    /// Whether everything passes, present or not.
    #[inline]
    pub fn is_any(&self) -> bool {
        self.optional && self.tests.is_empty() && self.path.is_none() && self.shell.is_none()
    }

    /// Judges one argument, by the latest rules.
    #[inline]
    pub fn check(&self, value: Option<&Value>, facts: &PathFacts) -> Result<(), Miss> {
        self.check_in(Format::LATEST, value, facts)
    }

    /// Judges one argument, by the rules of `format`.
    #[inline]
    pub fn check_in(
        &self,
        format: Format,
        value: Option<&Value>,
        facts: &PathFacts,
    ) -> Result<(), Miss> {
        if self.is_any() {
            return Ok(());
        }
        let Some(value) = value.filter(|value| !self.counts_as_missing(value)) else {
            let needs_folder = self.path.is_some() && facts.needs_folder();
            return if self.optional && !needs_folder { Ok(()) } else { Err(self.missing()) };
        };
        let mut room = (MAX_ITEMS, self.most_bytes());
        if !fits(value, &mut room, MAX_LIST_DEPTH) {
            let most = self.most_bytes();
            let message = format!(
                "is too large to judge: the most is {most} bytes and {MAX_ITEMS} items, in lists \
                 {MAX_LIST_DEPTH} deep"
            );
            return Err(Miss::new(Cause::Size, &most.into(), message));
        }
        if let Some((commands, lists)) = &self.shell {
            commands.check(format, *lists, value)?;
        }
        self.check_each(format, value, facts)
    }

    fn check_each(&self, format: Format, value: &Value, facts: &PathFacts) -> Result<(), Miss> {
        match value {
            Value::Array(items) if !items.is_empty() => {
                items.iter().try_for_each(|item| self.check_each(format, item, facts))
            }
            item => {
                self.tests.iter().try_for_each(|test| test.check(format, item))?;
                self.path.iter().try_for_each(|path| path.check(format, item, facts))?;
                if item.is_plain() { Ok(()) } else { Err(self.missing()) }
            }
        }
    }

    /// Mail tools spell "no copy to anyone" as an empty string.
    fn counts_as_missing(&self, value: &Value) -> bool {
        let reads_mail =
            || self.path.is_none() && self.shell.is_none() && self.reads_only(Key::EmailDomain);
        value.is_missing() || (value.as_str() == Some("") && reads_mail())
    }

    fn reads_only(&self, key: Key) -> bool {
        matches!(&*self.tests, [test] if test.key == key)
    }

    #[cold]
    fn missing(&self) -> Miss {
        let path = self.path.as_ref().map(|path| path.demand());
        let first = self.tests.first().map(|test| (test.key, test.written.clone(), test.demand()));
        match path.or(first).or_else(|| self.commands().map(ShellCommands::demand)) {
            Some((key, limit, demand)) => {
                Miss::new(Cause::Key(key), &limit, format!("is missing, and {demand}"))
            }
            None => Miss::new(Cause::Required, &Value::Null, "must be given, as a plain value"),
        }
    }

    fn most_bytes(&self) -> usize {
        // Parsing is slow for each byte, so its limit is on the whole of a list.
        if self.tests.iter().any(|test| test.key == Key::Sql) {
            return MAX_SQL_BYTES;
        }
        let max_length = self.tests.iter().find(|test| test.key == Key::MaxLength);
        let Some(Condition::MaxLength(allowed)) = max_length.map(Test::condition) else {
            return MAX_ARGUMENT_BYTES;
        };
        MAX_ARGUMENT_BYTES.max(allowed.saturating_mul(char::MAX_LEN_UTF8))
    }

    /// Whether all that passes this passes `other`. Never wrongly true.
    pub fn implies(&self, other: &ArgRule) -> bool {
        if other.is_any() || self == other {
            return true;
        }
        let paths_agree = match (&self.path, &other.path) {
            (_, None) => true,
            (Some(ours), Some(theirs)) => ours.implies(theirs),
            (None, Some(_)) => false,
        };
        let blank = Value::from("");
        let blanks_agree = || {
            let passes = |rule: &ArgRule| rule.check(Some(&blank), &PathFacts::default()).is_ok();
            !passes(self) || passes(other)
        };
        (other.optional || !self.optional)
            && self.most_bytes() <= other.most_bytes()
            && paths_agree
            && self.keeps_commands_of(other)
            && other.tests.iter().all(|theirs| self.tests.iter().any(|ours| ours.implies(theirs)))
            && blanks_agree()
    }

    /// Whether no value can pass. It may miss a rule that is so, and is never wrongly true.
    pub fn never_passes(&self) -> bool {
        let clash = |a: &Test| self.tests.iter().any(|b| a.kind.excludes(b));
        let fails_all = |test: &Test| {
            let passes = |value: &Value| {
                self.tests.iter().all(|other| other.check(Format::LATEST, value).is_ok())
                    && self
                        .commands()
                        .is_none_or(|it| it.check(Format::LATEST, Lists::Lines, value).is_ok())
            };
            let fails = |value: &Value| !passes(value) && !passes(&value.to_string().into());
            matches!(test.condition(), Condition::OneOf(values) if values.iter().all(fails))
        };
        self.tests.iter().any(|test| clash(test) || fails_all(test))
            || self.path.as_ref().is_some_and(|path| path.never_passes())
            || self.commands().is_some_and(ShellCommands::never_passes)
    }

    /// The part that reads a path.
    pub fn path_rule(&self) -> Option<&PathRule> {
        self.path.as_deref()
    }

    /// Whether its folders are fixed to real paths. Until they are, no path passes.
    pub fn is_anchored(&self) -> bool {
        self.path.as_ref().is_none_or(|path| path.is_anchored())
    }

    /// The same rule, with its folders fixed to real paths by `resolve`.
    pub fn anchored(
        &self,
        resolve: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<ArgRule, String> {
        let mut rule = self.clone();
        if let Some(path) = rule.path.as_mut().filter(|path| !path.is_anchored()) {
            *path = Arc::new(path.anchored(resolve)?);
        }
        Ok(rule)
    }
}

impl fmt::Display for ArgRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Value::Object(members) = self.to_value() else { return f.write_str("any") };
        let part = |key: &&str| Some(format!("{key}: {}", members.get(key)?));
        write!(f, "{{{}}}", Key::WORDS.iter().filter_map(part).collect::<Vec<_>>().join(", "))
    }
}

/// Whether `value` fits in what is left of a count of items and a count of bytes.
fn fits(value: &Value, room: &mut (usize, usize), depth: usize) -> bool {
    let take = |left: &mut usize, used| left.checked_sub(used).map(|rest| *left = rest).is_some();
    match value {
        Value::String(text) => take(&mut room.1, text.len()),
        Value::Array(items) => {
            depth > 0
                && take(&mut room.0, items.len())
                && items.iter().all(|item| fits(item, room, depth - 1))
        }
        _ => true,
    }
}

/// The items of a rule's list. One item may stand alone.
fn items(key: impl fmt::Display, value: &Value) -> Result<&[Value], RuleError> {
    match value {
        Value::Array(items) if items.len() > MAX_ITEMS => Err(RuleError::new(
            &[&key.to_string()],
            format!("`{key}` lists more than {MAX_ITEMS} items"),
        )),
        Value::Array(items) => Ok(items),
        Value::Null | Value::Object(_) | Value::Opaque => {
            Err(RuleError::new(&[&key.to_string()], format!("`{key}` takes a list")))
        }
        alone => Ok(std::slice::from_ref(alone)),
    }
}

/// Reads each string of a rule's list.
fn patterns<T>(
    key: impl fmt::Display + Copy,
    value: &Value,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, RuleError> {
    let one = |item: &Value| match item.as_str() {
        None => Err(format!("`{key}` takes strings, and {} is not one", shown(item))),
        Some(text) if text.len() > MAX_PATTERN_BYTES => {
            Err(format!("{} is longer than {MAX_PATTERN_BYTES} bytes", quoted(text)))
        }
        Some(text) => read(text).map_err(|why| format!("{} {why}", quoted(text))),
    };
    let place = |at: usize, message| match value {
        Value::Array(_) => RuleError::new(&[&key.to_string(), &at.to_string()], message),
        _ => RuleError::new(&[&key.to_string()], message),
    };
    let all = items(key, value)?.iter().enumerate();
    all.map(|(at, item)| one(item).map_err(|message| place(at, message))).collect()
}

/// The strings of a list that [`patterns`] has read.
fn texts(value: &Value) -> Vec<Text> {
    let all = value.as_array().unwrap_or(std::slice::from_ref(value));
    all.iter().filter_map(Value::as_str).map(Text::new).collect()
}

/// A rule's list in words, cut short: `"a", "b" or "c"`.
fn listed(value: &Value) -> String {
    const MOST: usize = 10;
    let all = value.as_array().unwrap_or(std::slice::from_ref(value));
    let mut words: Vec<String> = all.iter().take(MOST).map(shown).collect();
    words.extend((all.len() > MOST).then(|| format!("{} more", all.len() - MOST)));
    match words.split_last() {
        None => "nothing, as the list is empty".into(),
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} or {last}", rest.join(", ")),
    }
}
