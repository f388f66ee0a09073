//! Rules that no call can pass, alone or beside an ancestor's, and those that an ancestor's outdo.

use std::path::PathBuf;

use subgrant::{Policy, Text, Value};
use subgrant_core::authority::{Authority, Block, BlockKey, Bound, Ceiling, Mapping, Rules};
use subgrant_core::field::FieldPath;
use subgrant_core::origin::Grounds;
use subgrant_core::rule::{ArgRule, Condition, Key, PathFacts, RemotePaths, SqlRule, remote_path};

use super::lint::{Lint, Written, list_of};
use super::{Holding, folders};

const CODE: &str = "never_passes";

pub(super) fn alone(lint: &mut Lint<'_>) {
    for (agent, entry) in &lint.policy.compiled().agents {
        let parts = entry.request.parts();
        for block in &parts.blocks {
            for written in Written::all_in(block) {
                for (name, rule) in written.mapping.rules() {
                    for message in faults(lint.policy, block, name, rule) {
                        lint.warn(CODE, agent, &written.place(&[name.as_str()]), message);
                    }
                }
            }
            // An item of `after` applies beside its block, as a child's rules do beside a parent's.
            for (place, rules) in block.rules.with_places().skip(1) {
                beside(lint, (agent, &args_place(block, &place), rules), (agent, &block.rules));
            }
        }
        for ceiling in parts.ceilings.iter().filter(|own| admits_nothing(own, &parts.ceilings)) {
            if lint.policy.is_unfilled(ceiling) {
                continue;
            }
            let message = format!("the ceiling on `{}` can never pass", ceiling.field);
            lint.warn(CODE, agent, &["ceilings", &ceiling.field], message);
        }
        if parts.ttl.is_some_and(|ttl| ttl.get() == 0.0) {
            lint.warn(CODE, agent, &["ttl"], "with a ttl of 0, no call can ever pass".into());
        }
    }
}

/// Each reason why the rule on `name` cannot pass, whatever its agent's ancestors hold.
fn faults(policy: &Policy, block: &Block, name: &FieldPath, rule: &ArgRule) -> Vec<String> {
    let mut found = Vec::new();
    let anchored = rule.anchored(&|folder| policy.resolve(folder));
    let anchored = anchored.as_ref().unwrap_or(rule);
    if policy.is_unfilled(rule) {
        // Its variables' values decide that.
    } else if anchored.never_passes() {
        found.push(format!("the rule on `{name}` can never pass"));
    } else if anchored.with_alternatives().into_iter().any(ArgRule::never_passes) {
        found.push(format!("one alternative of the rule on `{name}` can never pass"));
    }
    let mut on_links = rule.with_alternatives().into_iter().filter_map(ArgRule::on_links);
    if on_links.any(contradicts_itself) {
        found.push(format!("no link can pass the `links` of `{name}`, or one of its alternatives"));
    }
    found.extend(renamed(policy, block, name));
    for folder in rule.with_alternatives().into_iter().filter_map(folders::written).flatten() {
        if let Err(why) = policy.resolve(folder) {
            found.push(format!("no run can start: {why}"));
        }
    }
    found
}

/// One empty list is no fault under `links`, since that is how to allow only text with no link.
fn contradicts_itself(on_links: &ArgRule) -> bool {
    let mut alternatives = on_links.with_alternatives().into_iter().skip(1);
    on_links.never_passes() && on_links.conditions().count() > 1
        || alternatives.any(ArgRule::never_passes)
}

fn admits_nothing(ceiling: &Ceiling, all: &[Ceiling]) -> bool {
    match &ceiling.bound {
        Bound::Allow(values) => values.is_empty(),
        Bound::Min(min) => {
            let mut beside = all.iter().filter(|other| other.field == ceiling.field);
            beside.any(|other| matches!(other.bound, Bound::Max(max) if max < *min))
        }
        Bound::Max(_)
        | Bound::Calls(..)
        | Bound::Budget(_)
        | Bound::Rank(..)
        | Bound::Deny(_)
        | Bound::Prefix(_)
        | Bound::Custom(_) => false,
    }
}

/// Rules see an argument only by the name that its tool maps it to.
fn renamed(policy: &Policy, block: &Block, name: &FieldPath) -> Option<String> {
    let (tool, meaning) = policy.compiled().tools.iter().find(|(_, tool)| {
        tool.ruled_field(name).is_none() && block.applies_to(tool.scope.as_str())
    })?;
    let name = if meaning.own_name(name).is_none() { &**name } else { name.argument() };
    let known_as = meaning.rule_names(name).into_iter().next()?;
    Some(format!("rules know the `{name}` of `{tool}` as `{known_as}`, so this one never sees it"))
}

pub(super) fn under_parent(
    lint: &mut Lint<'_>,
    parent: &Holding,
    agent: &str,
    request: &Authority,
) {
    let (above, inherited): (_, Vec<Block>) =
        (parent.agent(), parent.authority.0.passed_down().collect());
    for own in &request.parts().blocks {
        for theirs in inherited.iter().filter(|block| block.applies_to(own.scope.as_str())) {
            let marks = own.rules.after.iter().map(|item| item.read.as_slice());
            for ((place, rules), marks) in
                own.rules.with_places().zip([&[][..]].into_iter().chain(marks))
            {
                let place = args_place(own, &place);
                let applying = theirs.rules.after.iter().filter(|item| item.applies(marks));
                for bound in [&*theirs.rules].into_iter().chain(applying.map(|item| &item.rules)) {
                    beside(lint, (agent, &place, rules), (above, bound));
                }
            }
        }
    }
}

/// The keys that lead to an `args` of `block`, where `inner` leads to its item of `after`, if any.
fn args_place<'a>(block: &'a Block, inner: &'a [Text]) -> Vec<&'a str> {
    let start = [list_of(block), block.scope.as_str()].into_iter();
    start.chain(inner.iter().map(Text::as_str)).chain([BlockKey::Args.as_str()]).collect()
}

/// Warns of what the rules of `above` take away from the `args` that `agent` has at `at`.
fn beside(
    lint: &mut Lint<'_>,
    (agent, at, ours): (&str, &[&str], &Rules),
    (above, theirs): (&str, &Rules),
) {
    for (nth, mapping) in ours.args.iter().enumerate() {
        let index = (ours.args.len() > 1).then(|| nth.to_string());
        for Finding { code, name, message } in
            under_list(lint.policy, (agent, mapping), (above, &theirs.args))
        {
            let mut place = at.to_vec();
            place.extend(index.as_deref().into_iter().chain(name));
            lint.warn(code, agent, &place, message);
        }
    }
}

/// A warning about one mapping of `args`, or about its rule on `name`.
struct Finding<'a> {
    code: &'static str,
    name: Option<&'a str>,
    message: String,
}

/// What a parent's `args` takes from one mapping of its child's.
fn under_list<'a>(
    policy: &Policy,
    ours: (&str, &'a Mapping),
    (above, list): (&str, &[Mapping]),
) -> Vec<Finding<'a>> {
    let each = list.iter().map(|theirs| under_mapping(policy, ours, (above, theirs)));
    let (closed, mut open): (Vec<_>, Vec<_>) =
        each.partition(|found| found.iter().any(|finding| finding.code == CODE));
    match open.len() {
        0 => closed.into_iter().min_by_key(Vec::len).unwrap_or_default(),
        1 => open.pop().unwrap_or_default(),
        // What one of these refuses, another may pass.
        _ => Vec::new(),
    }
}

fn under_mapping<'a>(
    policy: &Policy,
    (agent, ours): (&str, &'a Mapping),
    (above, theirs): (&str, &Mapping),
) -> Vec<Finding<'a>> {
    let mut found = Vec::new();
    for (name, rule) in ours.rules() {
        let (code, message) = match theirs.rule_on(name) {
            None if refuses(theirs, name) && is_needed(rule) => {
                (CODE, format!("this rule can never pass: `{above}` allows no argument `{name}`"))
            }
            Some(bound) if bound == rule => continue,
            Some(bound) if are_disjoint(policy, rule, bound) => {
                (CODE, format!("the rule on `{name}` can never pass: `{above}` demands {bound}"))
            }
            Some(bound) if is_looser(policy, rule, bound) => (
                "trimmed",
                format!(
                    "`{agent}` asks for {name}: {rule}, which will be trimmed: `{above}` demands {bound}"
                ),
            ),
            None | Some(_) => continue,
        };
        found.push(Finding { code, name: Some(name.as_str()), message });
    }
    if let Some(name) = left_out(ours, theirs) {
        let message =
            format!("these rules can never pass: they refuse `{name}`, which `{above}` demands");
        found.push(Finding { code: CODE, name: None, message });
    }
    found
}

fn is_needed(rule: &ArgRule) -> bool {
    rule.check(None, &PathFacts::default()).is_err()
}

/// Whether `mapping` refuses every call that gives `field`. Never wrongly true.
fn refuses(mapping: &Mapping, field: &FieldPath) -> bool {
    // Rules on its fields let a whole argument through, and a rule on the whole lets its fields.
    let mut wholes = mapping.rules().iter().map(|(name, _)| name);
    !mapping.may_take(field)
        && !wholes.any(|name| field.starts_with(name.as_str()) && field.is_nested())
}

fn left_out<'a>(own: &Mapping, theirs: &'a Mapping) -> Option<&'a str> {
    let mut needed = theirs.rules().iter().filter(|(_, rule)| is_needed(rule));
    needed.find(|(name, _)| refuses(own, name)).map(|(name, _)| name.as_str())
}

/// How much of what one condition passes is seen to be refused by another rule.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refused {
    /// None of it, or there is no telling.
    Nothing,
    Part,
    All,
}

/// Never wrongly true.
fn are_disjoint(policy: &Policy, a: &ArgRule, b: &ArgRule) -> bool {
    refused_of(policy, a, b).contains(&Refused::All)
        || refused_of(policy, b, a).contains(&Refused::All)
}

/// Whether `own` spells out something that `bound` refuses.
fn is_looser(policy: &Policy, own: &ArgRule, bound: &ArgRule) -> bool {
    refused_of(policy, own, bound).iter().any(|refused| *refused != Refused::Nothing)
}

/// What `other` refuses of each condition of `own`.
fn refused_of(policy: &Policy, own: &ArgRule, other: &ArgRule) -> Vec<Refused> {
    let their = |key| other.written(key).and_then(|limit| limit.as_number());
    let part_if = |is_looser| if is_looser { Refused::Part } else { Refused::Nothing };
    let refused = |condition| match condition {
        Condition::Min(min) if their(Key::Max).is_some_and(|max| min > max) => Refused::All,
        Condition::Min(min) => part_if(their(Key::Min).is_some_and(|theirs| min < theirs)),
        Condition::Max(max) => part_if(their(Key::Max).is_some_and(|theirs| max > theirs)),
        Condition::MaxLength(most) => {
            part_if(their(Key::MaxLength).is_some_and(|theirs| most as f64 > theirs.get()))
        }
        // A value that stands alone, with no list around it, is not compared.
        Condition::OneOf(values) => match own.written(Key::OneOf) {
            Some(Value::Array(_)) => refused_values(values, other),
            _ => Refused::Nothing,
        },
        Condition::AnyOf(rules) if rules.iter().all(|it| are_disjoint(policy, it, other)) => {
            Refused::All
        }
        Condition::AnyOf(rules) => part_if(rules.iter().any(|it| is_looser(policy, it, other))),
        Condition::Under(ours) => refused_folders(policy, ours, other),
        Condition::Remote(ours) => refused_remotely(ours, other),
        Condition::Sql(ours) => refused_sql(ours, other),
        // Two sources may give one value, and text may have no link, so neither is refused whole.
        Condition::From(ours) => part_if(lacks_a_source(other, ours)),
        Condition::Links(ours) => {
            part_if(other.on_links().is_some_and(|theirs| is_looser(policy, ours, theirs)))
        }
        Condition::NotOneOf(_)
        | Condition::Prefix(_)
        | Condition::Matches(_)
        | Condition::Except(_)
        | Condition::ExceptedHosts(_)
        | Condition::Host(_)
        | Condition::EmailDomain(_)
        | Condition::Shell(_) => Refused::Nothing,
    };
    own.conditions().map(refused).collect()
}

/// Whether `rule` has a `from` that leaves out one of `sources`.
fn lacks_a_source(rule: &ArgRule, sources: &[Text]) -> bool {
    let lacks_one = |listed: &[Text]| !sources.iter().all(|source| listed.contains(source));
    rule.conditions().any(|it| matches!(it, Condition::From(listed) if lacks_one(listed)))
}

fn refused_values(values: &[Value], other: &ArgRule) -> Refused {
    // Where a path leads is known only when the call is made.
    if other.reads_path() {
        return Refused::Nothing;
    }
    let is_refused = |value: &&Value| {
        other.check_in(Grounds::AT_BEST, Some(value), &PathFacts::default()).is_err()
    };
    match values.iter().filter(is_refused).count() {
        0 => Refused::Nothing,
        count if count < values.len() => Refused::Part,
        _ => Refused::All,
    }
}

fn refused_sql(ours: &SqlRule, other: &ArgRule) -> Refused {
    for condition in other.conditions() {
        let Condition::Sql(theirs) = condition else { continue };
        if !ours.allow().iter().any(|kind| theirs.allow().contains(kind)) {
            return Refused::All;
        }
        if ours.lists_more_than(theirs) {
            return Refused::Part;
        }
    }
    Refused::Nothing
}

fn refused_folders(policy: &Policy, ours: &[String], other: &ArgRule) -> Refused {
    let ours = folders::real(policy, ours);
    let theirs = folders::real(policy, folders::written(other).unwrap_or_default());
    refused_outside(&ours, &theirs)
}

fn refused_remotely(ours: &RemotePaths, other: &ArgRule) -> Refused {
    // Relative folders get a first name of their own, so that `.` holds them and `/` does not.
    let tidied = |paths: Option<&RemotePaths>| -> Vec<PathBuf> {
        let folders = paths.and_then(RemotePaths::under).unwrap_or_default().iter();
        folders.filter_map(|it| Some(PathBuf::from("top").join(remote_path(it)?))).collect()
    };
    refused_outside(&tidied(Some(ours)), &tidied(other.remote_paths()))
}

fn refused_outside(ours: &[PathBuf], theirs: &[PathBuf]) -> Refused {
    if theirs.is_empty() || ours.iter().all(|own| theirs.iter().any(|top| own.starts_with(top))) {
        return Refused::Nothing;
    }
    let overlap = ours.iter().any(|a| theirs.iter().any(|b| a.starts_with(b) || b.starts_with(a)));
    if overlap { Refused::Part } else { Refused::All }
}
