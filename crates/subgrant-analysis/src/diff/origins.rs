//! How the marks that calls set, and the values that results give, differ.
//!
//! A rule passes no more with more marks, and no less with more values given. So where the rules
//! are kept, a policy is no wider if it sets every mark and vouches for nothing new.

use std::collections::BTreeSet;

use subgrant::Value;
use subgrant_core::authority::{Authority, Rules};
use subgrant_core::origin::normal::Normal;
use subgrant_core::origin::{
    Findings, Fingerprint, Given, Grounds, Origins, ResultField, Sighting,
};
use subgrant_core::policy::Policy;
use subgrant_core::rule::{ArgRule, PathFacts};
use subgrant_core::{Format, Text};

use super::calls::Demands;
use super::compare::Widening;
use super::example::Example;
use super::tools::Pair;

/// What a source is imagined to have given.
const GIVEN: [&str; 2] = ["someone@other.example", "https://other.example/"];

/// What a call of a tool, which `now` allows, leaves unmarked or newly vouches for.
pub(super) fn of_tool(
    tight: &Policy,
    loose: &Policy,
    pair: &Pair<'_>,
    now: &Demands,
) -> Vec<Widening> {
    let (name, tool, mut found) = (pair.name, pair.loose, Vec::new());
    let had = pair.tight.map_or(&[][..], |was| &was.marks);
    // A mark that no rule here reads still travels in tokens.
    for mark in had.iter().filter(|mark| !tool.marks.contains(mark)) {
        let ability = format!("call `{name}` without marking the run `{mark}`");
        found.push(Widening::new(ability, now.example()).certain_if(reads_mark(tight, mark)));
    }
    if pair.tight.is_none_or(|was| was.scope != tool.scope) {
        let scope = &tool.scope;
        for mark in marks_of(tight, scope.as_str()) {
            if !tool.marks.contains(mark) && !had.contains(mark) {
                let ability =
                    format!("use `{scope}` through `{name}` without marking the run `{mark}`");
                found.push(Widening::new(ability, now.example()).certain_if(pair.tight.is_none()));
            }
        }
    }

    for (source, fields) in &tool.vouches {
        let had = pair.tight.and_then(|was| was.vouches.get(source)).map_or(&[][..], Vec::as_slice);
        let is_new = |field: &&ResultField| !had.iter().any(|old| old.covers(field));
        for field in fields.iter().filter(is_new) {
            let is_read = reads_source(tight, source);
            // A source that comes with its first rule gives nothing to any rule that was there.
            if is_read || !reads_source(loose, source) {
                let ability = format!(
                    "call `{name}` and have the field `{}` of its result vouch as `{source}`",
                    field.as_str()
                );
                found.push(Widening::new(ability, now.example()).certain_if(is_read));
            }
        }
    }
    found
}

/// The marks that a check of a scope alone no longer sets, since their tool has left that scope.
pub(super) fn of_scopes(tight: &Policy, loose: &Policy, holder: &Authority) -> Vec<Widening> {
    let mut found = Vec::new();
    for (name, was) in tight.tools.iter().filter(|(_, tool)| !tool.marks.is_empty()) {
        let scope = &was.scope;
        let has_left = loose.tool(name).is_none_or(|now| now.scope != *scope);
        if !has_left || !holder.holds(scope.as_str()) {
            continue;
        }
        let kept = marks_of(loose, scope.as_str());
        for mark in was.marks.iter().filter(|mark| !kept.contains(mark)) {
            let ability = format!("use `{scope}` without marking the run `{mark}`");
            let example = Example::told(format!("a check of the scope {scope} that names no tool"));
            found.push(Widening::new(ability, example).certain_if(false));
        }
    }
    found
}

/// A source, and a value that passes `rules` and fails `bound` once that source has given it.
pub(super) fn given_value<'a>(rules: &[&'a ArgRule], bound: &ArgRule) -> Option<(&'a Text, Value)> {
    let salt = [0; 16];
    let prints = GIVEN.map(|value| Fingerprint::of(&salt, &Normal::of(value)));
    for source in rules.iter().flat_map(|rule| rule.sources()) {
        let findings =
            Findings { vouched: [(source.clone(), prints.into())].into(), ..Findings::default() };
        let mut origins = Origins::new(Some(salt));
        origins.add_findings(&findings, &Sighting { tool: Text::default(), seq: 0 });
        let grounds = Grounds { given: Given::In(&origins), ..Format::LATEST.into() };
        for value in GIVEN.map(Value::from) {
            let passes = |rule: &ArgRule| {
                rule.check_in(grounds, Some(&value), &PathFacts::default()).is_ok()
            };
            if rules.iter().all(|rule| passes(rule)) && !passes(bound) {
                return Some((source, value));
            }
        }
    }
    None
}

/// The marks that any tool of `scope` sets.
pub(super) fn marks_of<'a>(policy: &'a Policy, scope: &str) -> BTreeSet<&'a Text> {
    let tools = policy.tools.values().filter(|tool| tool.scope.overlaps(scope));
    tools.flat_map(|tool| &tool.marks).collect()
}

fn reads_mark(policy: &Policy, mark: &Text) -> bool {
    rules_of(policy).flat_map(|rules| &rules.after).any(|item| item.read.contains(mark))
}

fn reads_source(policy: &Policy, source: &Text) -> bool {
    rules_of(policy).flat_map(Rules::all).any(|(_, rule)| rule.sources().contains(&source))
}

fn rules_of(policy: &Policy) -> impl Iterator<Item = &Rules> {
    let blocks = policy.agents.values().flat_map(|agent| &agent.request.parts().blocks);
    blocks.map(|block| &*block.rules)
}
