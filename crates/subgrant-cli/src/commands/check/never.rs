//! Rules that no call can pass, alone or beside an ancestor's, and those that an ancestor's outdo.

use std::path::PathBuf;

use subgrant::{Policy, Value};
use subgrant_core::authority::{Ask, Authority, Block, Bound, Rules};
use subgrant_core::rule::{ArgRule, PathFacts};

use super::holdings::Holding;
use super::lint::{Lint, list_of};

const CODE: &str = "never_passes";

pub(super) fn alone(lint: &mut Lint<'_>) {
    let policy = lint.policy;
    for (agent, entry) in &policy.compiled().agents {
        let parts = entry.request.parts();
        for block in &parts.blocks {
            let unless: &[_] = if let Ask::Unless(rules) = &block.rules.ask { rules } else { &[] };
            let args = block.rules.args.iter().map(|rule| ("args", rule));
            for (key, (name, rule)) in args.chain(unless.iter().map(|rule| ("ask_unless", rule))) {
                let place = [list_of(block), block.scope.as_str(), key, name];
                let anchored = rule.anchored(&|folder| policy.resolve(folder));
                if anchored.as_ref().unwrap_or(rule).never_passes() {
                    lint.warn(CODE, agent, &place, format!("the rule on `{name}` can never pass"));
                }
                if let Some(message) = renamed(policy, block, name) {
                    lint.warn(CODE, agent, &place, message);
                }
                for folder in texts(&rule.to_value(), "under") {
                    if let Err(why) = policy.resolve(folder) {
                        lint.warn(CODE, agent, &place, format!("no run can start: {why}"));
                    }
                }
            }
        }
        for ceiling in &parts.ceilings {
            let is_below = |other: &&_| *other != ceiling;
            let mut others =
                parts.ceilings.iter().filter(is_below).filter(|c| c.field == ceiling.field);
            let is_empty = match &ceiling.bound {
                Bound::Allow(values) => values.is_empty(),
                Bound::Min(min) => others.any(|c| matches!(c.bound, Bound::Max(max) if max < *min)),
                _ => false,
            };
            if is_empty {
                let message = format!("the ceiling on `{}` can never pass", ceiling.field);
                lint.warn(CODE, agent, &["ceilings", &ceiling.field], message);
            }
        }
        if parts.ttl.is_some_and(|ttl| ttl.get() == 0.0) {
            lint.warn(CODE, agent, &["ttl"], "with a ttl of 0, no call can ever pass".into());
        }
    }
}

/// Rules see an argument only by the name that its tool maps it to.
fn renamed(policy: &Policy, block: &Block, name: &str) -> Option<String> {
    let tools = || policy.compiled().tools.iter().filter(|(_, tool)| !tool.args.is_empty());
    tools().filter(|(_, tool)| block.applies_to(tool.scope.as_str())).find_map(|(tool, meaning)| {
        let (known_as, _) = meaning.args.iter().find(|(_, own)| *own == name)?;
        let message = format!(
            "rules know the `{name}` of `{tool}` as `{known_as}`, so this one never sees it"
        );
        (!meaning.args.contains_key(name)).then_some(message)
    })
}

pub(super) fn under_parent(
    lint: &mut Lint<'_>,
    parent: &Holding,
    agent: &str,
    request: &Authority,
) {
    let (above, inherited): (_, Vec<Block>) =
        (parent.agent(), parent.authority.passed_down().collect());
    for own in &request.parts().blocks {
        for theirs in inherited.iter().filter(|block| block.applies_to(own.scope.as_str())) {
            for (name, rule) in &own.rules.args {
                let place = [list_of(own), own.scope.as_str(), "args", name];
                let Some(bound) = theirs.rules.rule_on(name) else {
                    if theirs.rules.closed && is_needed(rule) {
                        let message = format!(
                            "this rule can never pass: `{above}` allows no argument `{name}`"
                        );
                        lint.warn(CODE, agent, &place, message);
                    }
                    continue;
                };
                if are_disjoint(lint.policy, rule, bound) {
                    let message =
                        format!("the rule on `{name}` can never pass: `{above}` demands {bound}");
                    lint.warn(CODE, agent, &place, message);
                } else if is_looser(lint.policy, rule, bound) {
                    let message = format!(
                        "`{agent}` asks for {name}: {rule}, which will be trimmed: `{above}` demands {bound}"
                    );
                    lint.warn("trimmed", agent, &place, message);
                }
            }
            if let Some(name) = left_out(&own.rules, &theirs.rules) {
                let message = format!(
                    "these rules can never pass: they refuse `{name}`, which `{above}` demands"
                );
                lint.warn(CODE, agent, &[list_of(own), own.scope.as_str(), "args"], message);
            }
        }
    }
}

fn is_needed(rule: &ArgRule) -> bool {
    rule.check(None, &PathFacts::default()).is_err()
}

fn left_out<'a>(own: &Rules, theirs: &'a Rules) -> Option<&'a str> {
    let mut needed = theirs.args.iter().filter(|(_, rule)| own.closed && is_needed(rule));
    needed.find(|(name, _)| own.rule_on(name).is_none()).map(|(name, _)| name.as_str())
}

/// Never wrongly true.
fn are_disjoint(policy: &Policy, a: &ArgRule, b: &ArgRule) -> bool {
    let one_way = |a: &ArgRule, b: &ArgRule| {
        let (ours, theirs) = (a.to_value(), b.to_value());
        let refuses =
            |value| b.path_rule().is_none() && b.check(Some(value), &PathFacts::default()).is_err();
        let listed = ours.get("one_of").and_then(Value::as_array);
        number(&ours, "min").zip(number(&theirs, "max")).is_some_and(|(min, max)| min > max)
            || listed.is_some_and(|values| !values.is_empty() && values.iter().all(refuses))
    };
    let (ours, theirs) = (folders(policy, a), folders(policy, b));
    let meets = |x: &PathBuf| theirs.iter().any(|y| x.starts_with(y) || y.starts_with(x));
    one_way(a, b)
        || one_way(b, a)
        || (!ours.is_empty() && !theirs.is_empty() && !ours.iter().any(meets))
}

/// Whether `own` spells out something that `bound` refuses.
fn is_looser(policy: &Policy, own: &ArgRule, bound: &ArgRule) -> bool {
    let (ours, theirs) = (own.to_value(), bound.to_value());
    let both = |key| number(&ours, key).zip(number(&theirs, key));
    let refuses = |value| {
        bound.path_rule().is_none() && bound.check(Some(value), &PathFacts::default()).is_err()
    };
    let allowed = folders(policy, bound);
    let is_outside = |folder: &PathBuf| {
        !allowed.is_empty() && !allowed.iter().any(|top| folder.starts_with(top))
    };
    ["max", "max_length"].into_iter().filter_map(both).any(|(ours, theirs)| ours > theirs)
        || both("min").is_some_and(|(ours, theirs)| ours < theirs)
        || ours
            .get("one_of")
            .and_then(Value::as_array)
            .is_some_and(|values| values.iter().any(refuses))
        || folders(policy, own).iter().any(is_outside)
}

fn number(rule: &Value, key: &str) -> Option<subgrant::Number> {
    rule.get(key)?.as_number()
}

/// The real paths of a rule's `under`.
pub(super) fn folders(policy: &Policy, rule: &ArgRule) -> Vec<PathBuf> {
    texts(&rule.to_value(), "under")
        .filter_map(|folder| Some(policy.resolve(folder).ok()?.into()))
        .collect()
}

pub(super) fn texts<'a>(rule: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = rule.get(key).map(|value| value.as_array().unwrap_or(std::slice::from_ref(value)));
    items.unwrap_or_default().iter().filter_map(Value::as_str)
}
