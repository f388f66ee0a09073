//! The most work that judging one argument may take.
//!
//! A rule and a value can each be within their limits, and the two together take minutes. So the
//! work is reckoned first, in steps, which come out the same on every machine.

use super::exceptions::Exceptions;
use super::test::Test;
use super::{ArgRule, Cause, Condition, MAX_ALTERNATIVES, Miss};
use crate::json::Value;
use crate::origin::links;

/// The most steps for one argument under one rule. A step is one byte that a pattern looks at.
pub const MAX_STEPS: usize = 100_000_000;

/// The steps to compare a value with one item of a list, or to try one state of an expression.
const COMPARISON: usize = 10;

/// What a path may gain when it is resolved, in bytes, with the cost of starting a match.
const PATH_OVERHEAD: usize = 128;

/// A remote path is also matched as a URL would read it.
const REMOTE_READINGS: usize = 4;

/// With more `*` than this, or more `?` and classes, a glob may be live in many places at once.
const FEW_STARS: usize = 12;
const FEW_LETTERS: usize = 6;

/// The most steps that a rule, with its alternatives, takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Rates {
    per_item: usize,
    per_byte: usize,
    /// For its expressions, if all their states were live at once. Few are, in most.
    per_byte_matched: usize,
}

/// How much an argument holds.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) items: usize,
    pub(super) bytes: usize,
}

impl Rates {
    pub(super) fn of(rule: &ArgRule) -> Rates {
        let mut rates = Rates::default();
        for condition in rule.conditions() {
            rates.add(&condition);
        }
        if let Some(path) = &rule.path {
            let readings = if path.remote().is_some() { REMOTE_READINGS } else { 1 };
            rates.add_globs(path.exceptions(), readings);
        }
        let expressions = rule.tests.iter().filter_map(|test| test.kind.expression());
        rates.per_byte_matched += expressions.map(|it| it.states() * COMPARISON).sum::<usize>();
        rates
    }

    fn add(&mut self, condition: &Condition<'_>) {
        let compared = match condition {
            Condition::Min(_) | Condition::Max(_) | Condition::MaxLength(_) => 0,
            // `Rates::of` has the compiled form of these.
            Condition::Matches(_) | Condition::Except(_) => 0,
            // Their own limits bound these.
            Condition::Sql(_) | Condition::From(_) => 0,
            // Any few bytes may be a link. As with an expression, the true cost is then counted.
            Condition::Links(rule) => {
                self.per_byte_matched += rule.rates.at_worst(Size { items: 1, bytes: 4 });
                0
            }
            Condition::OneOf(values) | Condition::NotOneOf(values) => values.len(),
            Condition::Prefix(starts) => starts.len(),
            Condition::Host(hosts) => hosts.written().len(),
            Condition::ExceptedHosts(hosts) => 2 * hosts.written().len(),
            // A folder is looked for several times, and in each reading of the path.
            Condition::Under(folders) => 4 * folders.len(),
            Condition::Remote(remote) => 4 * remote.under().unwrap_or_default().len(),
            Condition::EmailDomain(domains) => {
                self.per_byte += domains.written().len().div_ceil(2);
                0
            }
            Condition::Shell(commands) => {
                // What follows a wildcard is tried again from each place in the line.
                let retried = |pattern: &str| pattern.split_once('*').map_or(0, |it| it.1.len());
                self.per_byte += commands.written().iter().map(|it| 1 + retried(it)).sum::<usize>();
                0
            }
            Condition::AnyOf(rules) => {
                for Rates { per_item, per_byte, per_byte_matched } in
                    rules.iter().map(|it| it.rates)
                {
                    self.per_item += per_item;
                    self.per_byte += per_byte;
                    self.per_byte_matched += per_byte_matched;
                }
                0
            }
        };
        self.per_item += compared * COMPARISON;
    }

    fn add_globs(&mut self, exceptions: &Exceptions, readings: usize) {
        for glob in exceptions.written() {
            let is_intricate = glob.matches('*').count() > FEW_STARS
                || glob.contains('*') && glob.matches(['?', '[']).count() > FEW_LETTERS;
            let rate = readings * if is_intricate { glob.len() * COMPARISON } else { 1 };
            self.per_item += rate * PATH_OVERHEAD;
            self.per_byte += rate;
        }
    }

    #[inline]
    fn apart_from_matching(self, size: Size) -> usize {
        let for_items = self.per_item.saturating_mul(size.items);
        for_items.saturating_add(self.per_byte.saturating_mul(size.bytes))
    }

    #[inline]
    fn at_worst(self, size: Size) -> usize {
        let matched = self.per_byte_matched.saturating_mul(size.bytes + size.items);
        self.apart_from_matching(size).saturating_add(matched)
    }
}

impl ArgRule {
    /// Whether `values`, which come to `size`, can be judged within the limit on steps.
    #[inline]
    pub(super) fn check_effort<'a>(
        &self,
        values: impl Iterator<Item = &'a Value>,
        size: Size,
    ) -> Result<(), Miss> {
        if self.rates.at_worst(size) <= MAX_STEPS / MAX_ALTERNATIVES || self.is_quick(values, size)
        {
            return Ok(());
        }
        let message =
            "would take too long to judge against this rule: give less text, or fewer items";
        Err(Miss::new(Cause::Size, &MAX_STEPS.into(), message))
    }

    #[cold]
    fn is_quick<'a>(&self, values: impl Iterator<Item = &'a Value>, size: Size) -> bool {
        let rules = self.with_alternatives();
        // The other mappings of an `args` list each have their share.
        let own = rules.iter().filter(|rule| rule.parses_text()).count().max(1);
        let most = MAX_STEPS / rules.iter().map(|rule| rule.sharers).fold(own, usize::max) * own;
        if self.rates.at_worst(size) <= most {
            return true;
        }
        let Some(left) = most.checked_sub(self.rates.apart_from_matching(size)) else {
            return false;
        };
        let mut texts = Vec::new();
        for value in values {
            add_texts(value, &mut texts);
        }
        for condition in rules.iter().flat_map(|rule| rule.conditions()) {
            let Condition::Links(rule) = condition else { continue };
            let found = texts.iter().filter_map(|text| links::find(text)).flatten();
            if rule.check_size(found.map(Value::from).collect::<Vec<_>>().iter()).is_err() {
                return false;
            }
        }
        let tests = rules.iter().flat_map(|rule| rule.tests.iter());
        let mut expressions = tests.filter_map(|test: &Test| test.kind.expression());
        expressions.try_fold(left / COMPARISON, |left, it| it.states_left(&texts, left)).is_some()
    }
}

fn add_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(value.as_str());
    for item in value.as_array().unwrap_or_default() {
        add_texts(item, texts);
    }
}
