//! `any_of`, and the limits on every kind of alternatives.

use super::regex::{self, Regex};
use super::{ArgRule, Cause, Condition, Key, MAX_ITEMS, Miss, PathFacts, RuleError, ShellCommands};
use crate::Format;
use crate::json::Value;
use crate::origin::Grounds;
use crate::origin::normal::{MAX_VALUE_BYTES, addresses};

/// The most mappings in an `args` list, and the most rules that one argument may be tried against.
pub const MAX_ALTERNATIVES: usize = 128;

/// The deepest that `any_of` may nest.
const MAX_NESTING: usize = 4;

/// How many of the alternatives a denial explains.
const MOST_EXPLAINED: usize = 4;

/// Reads the list under `any_of`.
pub(super) fn read(value: &Value) -> Result<Vec<ArgRule>, RuleError> {
    let key = Key::AnyOf.as_str();
    let Some(items) =
        value.as_array().filter(|items| (1..=MAX_ALTERNATIVES).contains(&items.len()))
    else {
        let message = format!("`{key}` takes a list of 1 to {MAX_ALTERNATIVES} rules");
        return Err(RuleError::new(&[key], message));
    };
    let mut rules = Vec::new();
    for (at, item) in items.iter().enumerate() {
        let at = at.to_string();
        let rule = ArgRule::from_value(item).map_err(|error| error.within(&at).within(key))?;
        if rule.conditions().next().is_none() {
            let message =
                format!("every value passes this, so the rest of `{key}` would bind nothing");
            return Err(RuleError::new(&[key, &at], message));
        }
        // A guard rail promises nothing of a list of words, so it may be judged item by item.
        let needs_whole =
            |it: &ShellCommands| it.judges_files() || !it.is_plain() && !it.is_best_effort();
        if rule.commands().is_some_and(needs_whole) {
            let message = format!(
                "`except`, `reads` and `writes` judge a whole command, and `{key}` each item of a list: \
                 write `args` as a list of mappings"
            );
            return Err(RuleError::new(&[key, &at], message));
        }
        if rule.nesting() >= MAX_NESTING {
            let message = format!("`{key}` nests more than {MAX_NESTING} deep");
            return Err(RuleError::new(&[key, &at], message));
        }
        rules.push(rule);
    }
    share_limits(rules.iter_mut().collect()).map_err(|why| RuleError::new(&[key], why))?;
    Ok(rules)
}

/// Makes rules that one value is tried against in turn cost no more together than one may alone.
pub(crate) fn share_limits(rules: Vec<&mut ArgRule>) -> Result<(), String> {
    let all: Vec<&ArgRule> = rules.iter().flat_map(|rule| rule.with_alternatives()).collect();
    if all.iter().filter(|rule| rule.any_of.is_empty()).count() > MAX_ALTERNATIVES {
        return Err(format!("one argument has more than {MAX_ALTERNATIVES} alternatives"));
    }
    if all.iter().map(|rule| rule.listed_items()).sum::<usize>() > MAX_ITEMS {
        return Err(format!("the alternatives for one argument list more than {MAX_ITEMS} items"));
    }
    let tests = all.iter().flat_map(|rule| rule.tests.iter());
    let expanded: usize = tests.filter_map(|test| test.kind.expression()).map(Regex::size).sum();
    if expanded > 2 * regex::MAX_SIZE {
        return Err("the expressions for one argument are too large together, once their counts are expanded".into());
    }
    let sharers = all.iter().filter(|rule| rule.parses_text()).count();
    for rule in rules {
        rule.share_with(sharers);
    }
    Ok(())
}

fn judges_each_recipient(condition: &Condition<'_>) -> bool {
    matches!(condition, Condition::From(_) | Condition::EmailDomain(_))
}

impl ArgRule {
    /// The rules of its `any_of`.
    #[inline]
    pub fn alternatives(&self) -> &[ArgRule] {
        &self.any_of
    }

    /// This rule, and each one in its `any_of`, at any depth.
    pub fn with_alternatives(&self) -> Vec<&ArgRule> {
        let mut all = vec![self];
        all.extend(self.any_of.iter().flat_map(ArgRule::with_alternatives));
        all
    }

    fn nesting(&self) -> usize {
        self.any_of.iter().map(|rule| rule.nesting() + 1).max().unwrap_or(0)
    }

    fn listed_items(&self) -> usize {
        let lists = self.tests.iter().filter_map(|test| test.written.as_array());
        lists.map(<[Value]>::len).sum()
    }

    /// Whether its own keys take time for each byte of a value.
    pub(super) fn parses_text(&self) -> bool {
        self.conditions().any(|condition| match condition {
            Condition::Min(_)
            | Condition::Max(_)
            | Condition::OneOf(_)
            | Condition::NotOneOf(_)
            | Condition::Prefix(_)
            | Condition::MaxLength(_)
            | Condition::AnyOf(_) => false,
            Condition::Matches(_)
            | Condition::Under(_)
            | Condition::Except(_)
            | Condition::Remote(_)
            | Condition::ExceptedHosts(_)
            | Condition::Host(_)
            | Condition::EmailDomain(_)
            | Condition::Sql(_)
            | Condition::From(_)
            | Condition::Links(_)
            | Condition::Shell(_) => true,
        })
    }

    fn share_with(&mut self, sharers: usize) {
        if self.parses_text() {
            self.sharers = sharers;
        }
        for rule in &mut self.any_of {
            rule.share_with(sharers);
        }
    }

    /// The most text that its alternatives may read, if any of them takes time for each byte.
    pub(super) fn most_bytes_of_alternatives(&self) -> Option<usize> {
        let own = |rule: &ArgRule| rule.parses_text().then(|| rule.most_bytes());
        let most = |rule: &ArgRule| own(rule).or_else(|| rule.most_bytes_of_alternatives());
        self.any_of.iter().filter_map(most).min()
    }

    /// Judges one value, which is not a list, by `any_of`.
    #[inline]
    pub(super) fn check_any_of(
        &self,
        grounds: Grounds<'_>,
        item: &Value,
        facts: &PathFacts,
    ) -> Result<(), Miss> {
        if self.passes_any_of(grounds, item, facts) {
            return Ok(());
        }
        let misses = self.any_of.iter().filter_map(|rule| {
            rule.check_line(grounds.format, item)
                .and_then(|()| rule.check_each(grounds, item, facts))
                .err()
        });
        let mut clauses: Vec<String> =
            misses.take(MOST_EXPLAINED).map(|miss| miss.message).collect();
        if self.any_of.len() > MOST_EXPLAINED {
            clauses.push(format!("must fit one of {} more", self.any_of.len() - MOST_EXPLAINED));
        }
        let message = format!("fits no alternative: it {}", clauses.join("; or it "));
        Err(Miss::new(Cause::Key(Key::AnyOf), &self.written_alternatives(), message))
    }

    fn check_line(&self, format: Format, item: &Value) -> Result<(), Miss> {
        self.shell.as_ref().map_or(Ok(()), |(commands, lists)| commands.check(format, *lists, item))
    }

    /// Whether one value, which is not a list, passes. Wording a miss costs more than finding it.
    fn passes(&self, grounds: Grounds<'_>, item: &Value, facts: &PathFacts) -> bool {
        let format = grounds.format;
        self.tests.iter().all(|test| test.kind.check_on(grounds, item).is_ok())
            && self.check_line(format, item).is_ok()
            && self.path.iter().all(|path| path.check(format, item, facts).is_ok())
            && self.passes_any_of(grounds, item, facts)
    }

    #[inline]
    fn passes_any_of(&self, grounds: Grounds<'_>, item: &Value, facts: &PathFacts) -> bool {
        let fits = |item: &Value| self.any_of.iter().any(|rule| rule.passes(grounds, item, facts));
        let fits_as_a_line = || {
            let line = item.as_str().filter(|line| line.len() <= MAX_VALUE_BYTES);
            line.filter(|line| self.splits_recipients() && addresses(line).is_some()).is_some_and(
                |line| line.split([',', ';']).all(|one| fits(&one.trim_matches(' ').into())),
            )
        };
        self.any_of.is_empty() || fits(item) || fits_as_a_line()
    }

    /// Whether each recipient in a line of them may pass another alternative, as a list's items may.
    pub(super) fn splits_recipients(&self) -> bool {
        let reads_lines = |rule: &ArgRule| {
            rule.conditions().next().is_some()
                && rule.conditions().all(|it| judges_each_recipient(&it))
        };
        self.any_of.iter().any(reads_lines)
    }

    /// Whether a line passes whenever each of its recipients does. Never wrongly true.
    pub(super) fn joins_recipients(&self) -> bool {
        self.conditions().all(|condition| {
            judges_each_recipient(&condition)
                || matches!(condition, Condition::AnyOf(_)) && self.splits_recipients()
        })
    }

    /// Whether `""` passes `any_of` only as a list of no addresses.
    pub(super) fn takes_blank_as_no_mail(&self) -> bool {
        let (blank, facts) = (Value::from(""), PathFacts::default());
        let mut passing = self
            .any_of
            .iter()
            .filter(|rule| rule.passes(Format::LATEST.into(), &blank, &facts))
            .peekable();
        passing.peek().is_some() && passing.all(|rule| rule.counts_as_missing(&blank))
    }

    pub(super) fn written_alternatives(&self) -> Value {
        self.any_of.iter().map(ArgRule::to_value).collect()
    }

    /// What `any_of` asks for, as [`ArgRule::demand`] gives it.
    pub(super) fn demand_of_alternatives(&self) -> Option<(Key, Value, String)> {
        let demands = self.any_of.iter().filter_map(ArgRule::demand).take(MOST_EXPLAINED);
        let clauses: Vec<String> = demands.map(|(_, _, clause)| clause).collect();
        (!clauses.is_empty())
            .then(|| (Key::AnyOf, self.written_alternatives(), clauses.join(", or ")))
    }
}
