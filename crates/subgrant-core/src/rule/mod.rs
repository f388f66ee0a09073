//! Argument rules: what one argument of a tool call must be.
//!
//! A rule is pure. What it needs from the file system comes in as [`PathFacts`].

mod any_of;
mod commands;
mod condition;
mod effort;
mod email;
mod exceptions;
mod from;
mod glob;
mod host;
mod links;
mod list;
mod number;
mod pairs;
mod path;
mod paths;
pub mod platform;
mod regex;
mod remote;
mod shell;
pub mod spelling;
mod sql;
mod test;
mod text;

use std::fmt;
use std::sync::Arc;

pub use any_of::MAX_ALTERNATIVES;
pub(crate) use any_of::share_limits;
pub use condition::{Cause, Condition, Doubt, Key};
pub use effort::MAX_STEPS;
pub use email::{EmailDomains, mail_domains};
pub use host::{ExceptedHosts, Hosts, url_host};
pub use path::{PathFact, PathFacts, PathRule, starts_with_variable};
pub use remote::{RemotePaths, remote_path};
pub use shell::{
    Access, FileUse, Filter, NameGlob, NamePattern, PathStep, READ_ONLY, Reach, Ripgrep, Searcher,
    ShellCommands, ShellPath, argv_line, shell_commands, shell_effects,
};
pub use sql::{MAX_SQL_BYTES, SqlDialect, SqlKey, SqlKind, SqlRule};

use self::effort::{Rates, Size};
use self::paths::Paths;
use self::shell::Lists;
use self::test::Test;
use crate::call::bounded;
use crate::json::{Object, Value};
use crate::origin::Grounds;
use crate::reason::{quoted, shown};
use crate::{Format, Text};

/// The most text in an argument that a rule reads, unless the rule's `max_length` allows more.
pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// The most items in a list, be it an argument or a rule's.
pub const MAX_ITEMS: usize = 10_000;

/// The longest pattern, folder or expression.
pub const MAX_PATTERN_BYTES: usize = 4096;

/// The deepest that lists may nest in an argument.
pub(crate) const MAX_LIST_DEPTH: usize = 8;

/// What one argument must be: every part must pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgRule {
    optional: bool,
    tests: Arc<[Test]>,
    path: Option<Arc<Paths>>,
    shell: Option<(Arc<ShellCommands>, Lists)>,
    any_of: Vec<ArgRule>,
    /// How many alternatives share the limit on text with it, itself included.
    sharers: usize,
    rates: Rates,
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
    pub(crate) fn new(path: &[&str], message: impl Into<String>) -> RuleError {
        RuleError { path: path.iter().map(Text::new).collect(), message: message.into() }
    }

    /// The same fault, seen from the mapping or list that holds it under `key`.
    pub(crate) fn within(mut self, key: &str) -> RuleError {
        self.path.insert(0, key.into());
        self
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
                    any_of: Vec::new(),
                    sharers: 1,
                    rates: Rates::default(),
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
        tests.extend(Test::of_excepted_hosts(members)?);
        let shell = ShellCommands::read(members, PathRule::is_in(members))?;
        let shell = shell.map(|commands| (Arc::new(commands), Lists::Lines));
        let path = Paths::read(members)?.map(Arc::new);
        let any_of = members.get(Key::AnyOf.as_str()).map_or(Ok(Vec::new()), any_of::read)?;
        if let Some(at) = any_of.iter().position(ArgRule::is_optional).filter(|_| !optional) {
            // A missing value passes that alternative, and so the rule, if nothing else demands one.
            if members.len() > 1 {
                let message = "put `optional: true` beside `any_of`: here it would change nothing";
                return Err(RuleError::new(&[Key::AnyOf.as_str(), &at.to_string()], message));
            }
            optional = true;
        }
        let (tests, rates) = (tests.into(), Rates::default());
        let mut rule = ArgRule { optional, tests, path, shell, any_of, sharers: 1, rates };
        rule.rates = Rates::of(&rule);
        Ok(rule)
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
        let any_of = (!self.any_of.is_empty()).then_some(Condition::AnyOf(&self.any_of));
        self.tests
            .iter()
            .map(Test::condition)
            .chain(self.commands().map(Condition::Shell))
            .chain(paths)
            .chain(any_of)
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
        if !self.any_of.is_empty() {
            members.insert(Key::AnyOf.as_str(), self.written_alternatives());
        }
        if self.optional || members.is_empty() {
            members.insert(Key::Optional.as_str(), self.optional);
        }
        members.into()
    }

    /// Whether everything passes, present or not.
    #[inline]
    pub fn is_any(&self) -> bool {
        self.optional
            && self.tests.is_empty()
            && self.path.is_none()
            && self.any_of.is_empty()
            && self.shell.is_none()
    }

    /// Judges one argument, by the latest rules.
    #[inline]
    pub fn check(&self, value: Option<&Value>, facts: &PathFacts) -> Result<(), Miss> {
        self.check_in(Format::LATEST, value, facts)
    }

    /// Judges one argument, on these grounds.
    #[inline]
    pub fn check_in<'a>(
        &self,
        grounds: impl Into<Grounds<'a>>,
        value: Option<&Value>,
        facts: &PathFacts,
    ) -> Result<(), Miss> {
        if self.is_any() {
            return Ok(());
        }
        let Some(value) = value.filter(|value| !self.counts_as_missing(value)) else {
            let needs_folder = self.reads_path() && facts.needs_folder();
            return if self.optional && !needs_folder { Ok(()) } else { Err(self.missing()) };
        };
        let grounds = grounds.into();
        let size = self.size_of([value].into_iter())?;
        if grounds.format >= Format::Two {
            self.check_effort([value].into_iter(), size)?;
        }
        if let Some((commands, lists)) = &self.shell {
            commands.check(grounds.format, *lists, value)?;
        }
        self.check_each(grounds, value, facts)
    }

    /// Whether `values` are small enough, taken together, to be judged.
    #[inline]
    pub fn check_size<'a>(
        &self,
        values: impl Iterator<Item = &'a Value> + Clone,
    ) -> Result<(), Miss> {
        self.check_effort(values.clone(), self.size_of(values)?)
    }

    #[inline]
    fn size_of<'a>(&self, values: impl Iterator<Item = &'a Value>) -> Result<Size, Miss> {
        let most = self.most_bytes();
        let (mut room, mut count) = ((MAX_ITEMS, most), 0);
        for value in values {
            count += 1;
            if fits(value, &mut room, MAX_LIST_DEPTH) {
                continue;
            }
            let message = format!(
                "is too large to judge: the most is {most} bytes and {MAX_ITEMS} items, in lists \
                 {MAX_LIST_DEPTH} deep"
            );
            return Err(Miss::new(Cause::Size, &most.into(), message));
        }
        Ok(Size { items: count + MAX_ITEMS - room.0, bytes: most - room.1 })
    }

    fn check_each(
        &self,
        grounds: Grounds<'_>,
        value: &Value,
        facts: &PathFacts,
    ) -> Result<(), Miss> {
        match value {
            Value::Array(items) if !items.is_empty() => {
                items.iter().try_for_each(|item| self.check_each(grounds, item, facts))
            }
            item => {
                self.tests.iter().try_for_each(|test| test.check(grounds, item))?;
                self.path.iter().try_for_each(|path| path.check(grounds.format, item, facts))?;
                self.check_any_of(grounds, item, facts)?;
                if item.is_plain() { Ok(()) } else { Err(self.missing()) }
            }
        }
    }

    /// Mail tools spell "no copy to anyone" as an empty string.
    fn counts_as_missing(&self, value: &Value) -> bool {
        let reads_mail = || {
            let is_mail = if self.any_of.is_empty() {
                self.reads_only(Key::EmailDomain) || self.reads_only(Key::From)
            } else {
                self.tests.is_empty() && self.takes_blank_as_no_mail()
            };
            self.path.is_none() && self.shell.is_none() && is_mail
        };
        value.is_missing() || (value.as_str() == Some("") && reads_mail())
    }

    fn reads_only(&self, key: Key) -> bool {
        matches!(&*self.tests, [test] if test.key == key)
    }

    /// Its main key, that key's bound, and what it asks for.
    fn demand(&self) -> Option<(Key, Value, String)> {
        let path = self.path.as_ref().map(|path| path.demand());
        let first = self.tests.first().map(|test| (test.key, test.written.clone(), test.demand()));
        path.or(first)
            .or_else(|| self.commands().map(ShellCommands::demand))
            .or_else(|| self.demand_of_alternatives())
    }

    #[cold]
    fn missing(&self) -> Miss {
        match self.demand() {
            Some((key, limit, demand)) => {
                Miss::new(Cause::Key(key), &limit, format!("is missing, and {demand}"))
            }
            None => Miss::new(Cause::Required, &Value::Null, "must be given, as a plain value"),
        }
    }

    #[inline]
    fn most_bytes(&self) -> usize {
        let alone = self.most_bytes_alone();
        if self.sharers == 1 && self.any_of.is_empty() {
            return alone;
        }
        self.most_bytes_of_alternatives().unwrap_or(usize::MAX).min(alone / self.sharers)
    }

    fn most_bytes_alone(&self) -> usize {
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
        let blank = Value::from("");
        let blanks_agree = || {
            let passes = |rule: &ArgRule| rule.check(Some(&blank), &PathFacts::default()).is_ok();
            !passes(self) || passes(other)
        };
        // A path cannot be left out of a recursive tool's call.
        let may_omit = other.optional && (self.reads_path() || !other.reads_path());
        (may_omit || !self.optional)
            && self.most_bytes() <= other.most_bytes()
            && self.implies_for_each(other)
            && blanks_agree()
    }

    /// As [`ArgRule::implies`], for one value that is there and is not a list.
    fn implies_for_each(&self, other: &ArgRule) -> bool {
        let paths_agree = match (&self.path, &other.path) {
            (_, None) => true,
            (Some(ours), Some(theirs)) => ours.implies(theirs),
            (None, Some(_)) => false,
        };
        let by_own_keys = paths_agree
            && self.keeps_commands_of(other)
            && other.tests.iter().all(|theirs| self.tests.iter().any(|ours| ours.implies(theirs)))
            && (other.any_of.is_empty() || other.any_of.iter().any(|it| self.implies_for_each(it)));
        // Alternatives judge a list item by item, where `except` would also take it for one command.
        let is_by_item = other.commands().is_none_or(ShellCommands::is_plain);
        by_own_keys
            || is_by_item
                && !self.any_of.is_empty()
                && (!self.splits_recipients() || other.joins_recipients())
                && self.any_of.iter().all(|own| own.implies_for_each(other))
    }

    /// Whether no value can pass. It may miss a rule that is so, and is never wrongly true.
    pub fn never_passes(&self) -> bool {
        let clash = |a: &Test| self.tests.iter().any(|b| a.kind.excludes(b));
        let fails_all = |test: &Test| {
            let passes = |value: &Value| {
                self.tests.iter().all(|other| other.check(Grounds::AT_BEST, value).is_ok())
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
            || !self.any_of.is_empty() && self.any_of.iter().all(ArgRule::never_passes)
    }

    /// Whether it, or one of its alternatives, reads a path.
    #[inline]
    pub fn reads_path(&self) -> bool {
        self.path.is_some() || self.any_of.iter().any(ArgRule::reads_path)
    }

    /// The part that reads a path on this machine, apart from those of its alternatives.
    pub fn path_rule(&self) -> Option<&PathRule> {
        self.path.as_ref()?.local()
    }

    /// The part that reads a path on another machine, apart from those of its alternatives.
    pub fn remote_paths(&self) -> Option<&RemotePaths> {
        self.path.as_ref()?.remote()
    }

    /// Whether its `except` says what readers of format 1 would take in another way, or refuse.
    pub(crate) fn has_newer_exceptions(&self) -> bool {
        match &self.path {
            Some(path) => path.exceptions().takes_back(),
            None => self.written(Key::Except).is_some(),
        }
    }

    /// Whether its folders are fixed to real paths. Until they are, no path passes.
    pub fn is_anchored(&self) -> bool {
        self.path_rule().is_none_or(PathRule::is_anchored)
            && self.any_of.iter().all(ArgRule::is_anchored)
    }

    /// The same rule, with its folders fixed to real paths by `resolve`.
    pub fn anchored(
        &self,
        resolve: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<ArgRule, String> {
        let mut rule = self.clone();
        if let Some(path) = self.path_rule().filter(|path| !path.is_anchored()) {
            rule.path = Some(Arc::new(Paths::Local(path.anchored(resolve)?)));
        }
        for alternative in &mut rule.any_of {
            *alternative = alternative.anchored(resolve)?;
        }
        rule.rates = Rates::of(&rule);
        Ok(rule)
    }
}

impl fmt::Display for ArgRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Value::Object(members) = self.to_value() else { return f.write_str("any") };
        let alternatives: Vec<String> = self.any_of.iter().map(ArgRule::to_string).collect();
        let part = |key: &&str| match members.get(key)? {
            _ if *key == Key::AnyOf.as_str() => {
                Some(format!("{key}: [{}]", alternatives.join(", ")))
            }
            value => Some(format!("{key}: {value}")),
        };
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
