//! A name and a learned grant for a tool that only the pattern `"*"` took.

use subgrant::{Object, Text, Value};
use subgrant_core::authority::{ASK_OF_OTHERS, AfterKey, Ask, BlockKey, Rules};
use subgrant_core::reason::quoted;
use subgrant_core::rule::Key;
use subgrant_core::scope::Scope;
use subgrant_core::tool::Tool;
use subgrant_core::tool_pattern::{CATCH_ALL, is_pattern};

use super::Attempt;
use super::version::{Case, Version, at, with, with_item};
use super::widen::fields_of;
use crate::learn::Style;
use crate::learn::draft::{Grant, PRIVATE, UNTRUSTED, draft};
use crate::learn::folders::Site;
use crate::learn::guess::{Effect, effect_of, is_untrusted};
use crate::learn::seen::SeenTool;
use crate::learn::team::{Team, scope_for};

/// Whether the call is held only because `"*"` gives its tool a scope that always asks.
pub(super) fn is_held_as_new(version: &Version, case: &Case<'_>) -> bool {
    let policy = version.policy.compiled();
    let entry = case.held.judged.tool.as_ref().and_then(|name| policy.tool_entry(name));
    let only_asks = Rules { ask: Ask::Always, ..Rules::default() };
    // Under a scope of its own, the tool would escape any other rule on this one.
    entry.is_some_and(|(key, _)| key == CATCH_ALL)
        && !case.blocks.is_empty()
        && case.blocks.iter().all(|it| *it.block.rules == only_asks)
}

/// `current`, with the tool of `case` named, granted to its agent, and handed down to that.
pub(super) fn add(
    current: &Version,
    case: &Case<'_>,
    original: &Version,
    site: &Site,
) -> Attempt<Version> {
    let name = case.held.name();
    let (agent, ancestors) = case.held.chain.split_last().ok_or("it has no agent")?;
    if is_pattern(name) {
        return Err("the tool's name would be read as a pattern".into());
    }
    let scope = scope_for(name).map_err(|error| error.to_string())?;
    let policy = original.policy.compiled();
    if policy.tools.values().any(|tool| tool.scope == scope)
        || policy.agents.values().any(|it| it.request.holds(scope.as_str()))
    {
        return Err(format!(
            "the scope {} is in use: name the tool by hand",
            quoted(scope.as_str())
        ));
    }

    let (grant, is_private) = learned(case, agent, &scope, site).ok_or("it has no grant")?;
    let has_mark =
        |mark: &str| policy.tools.values().any(|tool| tool.marks.iter().any(|it| it == mark));
    if grant.always_asks {
        return Err("it cannot be undone and has no target to check, so it always asks".into());
    } else if is_private && !has_mark(PRIVATE) {
        return Err("it seems to return secrets, and no rule asks after those: learn again".into());
    }

    let catch_all = at(&current.value, &["tools".into(), CATCH_ALL.into()]);
    let catch_all = catch_all.ok_or("the pattern that takes it is not in this file")?;
    let mut entry = with(catch_all, &["scope".into()], scope.as_str().into());
    let effect = effect_of(name, &SeenTool::default(), &[]).0;
    let reads_strangers =
        is_untrusted(name, &SeenTool::default(), effect) || !grant.is_closed && has_hosts(&grant);
    for (mark, applies) in [(PRIVATE, is_private), (UNTRUSTED, reads_strangers)] {
        if applies && has_mark(mark) {
            entry = with_item(&entry, &["marks".into()], mark.into());
        }
    }
    if entry.as_object().is_some_and(|members| members.len() == 1) {
        entry = scope.as_str().into();
    }

    // One call cannot show what the policy's other tools return, so their marks are awaited here.
    let sends = effect > Effect::Reads || grant.is_closed || has_hosts(&grant);
    let is_aimed = grant.unless.iter().any(|(_, rule)| !rule.is_optional);
    let marks = [(PRIVATE, sends), (UNTRUSTED, grant.is_closed && !is_aimed)];
    let after = marks.into_iter().filter(|(mark, applies)| *applies && has_mark(mark));
    let rules = written(&grant, after.map(|(mark, _)| mark));

    let mut value = with(&current.value, &["tools".into(), name.clone()], entry);
    value = granting(&value, (agent, "scopes"), &scope, rules);
    for ancestor in ancestors {
        value = granting(&value, (ancestor, "hands_down"), &scope, Object::new());
    }
    current.edited(&value)
}

/// The grant that `learn` writes from this one call, and whether it marks the tool as private.
fn learned(case: &Case<'_>, agent: &Text, scope: &Scope, site: &Site) -> Option<(Grant, bool)> {
    let name = case.held.name();
    let mut team = Team::default();
    team.tools.insert(name.clone(), Tool::new(scope.clone()));
    team.seen.insert(name.clone(), SeenTool::default());
    let usage = team.agents.entry(agent.clone()).or_default().scopes.entry(scope.clone());
    let usage = usage.or_default();
    usage.calls = 1;
    usage.tools.insert(name.clone());
    for (argument, value) in case.args.iter().filter(|(name, _)| *name != CATCH_ALL) {
        usage.fields.extend(fields_of(argument, std::slice::from_ref(value)));
    }
    let mut drafted = draft(&team, site, Style::Usual);
    let is_private = drafted.tools.get(name)?.marks.iter().any(|mark| mark == PRIVATE);
    Some((drafted.grants.get_mut(agent)?.remove(scope)?, is_private))
}

fn has_hosts(grant: &Grant) -> bool {
    let mut alternatives = grant.unless.iter().flat_map(|(_, rule)| &rule.any_of);
    alternatives
        .any(|rule| rule.get(Key::Host.as_str()).or(rule.get(Key::Matches.as_str())).is_some())
}

fn written<'a>(grant: &Grant, marks: impl Iterator<Item = &'a str>) -> Object {
    let mut unless: Object =
        grant.unless.iter().map(|(name, rule)| (name.clone(), rule.to_value())).collect();
    if grant.is_closed {
        unless.insert("*", ASK_OF_OTHERS);
    }
    let item = |mark: &str| {
        let read = (AfterKey::Read.as_str(), Value::Array(vec![mark.into()]));
        Object::from([read, (BlockKey::Ask.as_str(), true.into())])
    };
    let after: Value = marks.map(item).collect();
    let mut rules = Object::new();
    if !unless.is_empty() {
        rules.insert(BlockKey::AskUnless.as_str(), unless);
    }
    if !after.is_missing() {
        rules.insert(BlockKey::After.as_str(), after);
    }
    rules
}

/// `policy`, with `scope` in one of an agent's two lists, in the form that the list has.
fn granting(policy: &Value, (agent, list): (&Text, &str), scope: &Scope, rules: Object) -> Value {
    let path: [Text; 3] = ["agents".into(), agent.clone(), list.into()];
    let scope = scope.as_str();
    match at(policy, &path) {
        Some(Value::Object(_)) => {
            with(policy, &[&path[..], &[scope.into()]].concat(), rules.into())
        }
        _ if rules.is_empty() => with_item(policy, &path, scope.into()),
        _ => with_item(policy, &path, Object::from([(scope, rules)]).into()),
    }
}
