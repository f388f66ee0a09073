//! What one agent's calls of one tool must satisfy, and how two such demands differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::authority::{Ask, Authority, Rules};
use subgrant_core::policy::{Reported, Tool};
use subgrant_core::rule::ArgRule;

use super::compare::Widening;
use super::example::{self, Example};

pub(super) struct Demands {
    name: Text,
    tool: Tool,
    blocks: Vec<Arc<Rules>>,
}

/// How a value was asked for: to pass, or to pass without asking anyone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Allowed,
    Unasked,
}

impl Demands {
    /// None if the agent cannot call the tool.
    pub(super) fn on(name: &Text, tool: &Tool, authority: &Authority) -> Option<Demands> {
        let scope = tool.scope.as_str();
        let blocks = authority.blocks_on(scope).map(|block| block.rules.clone()).collect();
        authority.parts().scopes.covers(scope).then(|| Demands {
            name: name.clone(),
            tool: tool.clone(),
            blocks,
        })
    }

    /// Every rule, by the tool's own name for its argument.
    fn rules(&self, goal: Goal) -> impl Iterator<Item = (&Text, &ArgRule)> {
        let all = self.blocks.iter().flat_map(move |rules| {
            rules.all().take(if goal == Goal::Allowed { rules.args.len() } else { usize::MAX })
        });
        all.map(|(name, rule)| (self.own_name(name), rule))
    }

    fn rules_on(&self, arg: &str, goal: Goal) -> Vec<&ArgRule> {
        self.rules(goal)
            .filter(|(name, rule)| *name == arg && !rule.is_any())
            .map(|(_, rule)| rule)
            .collect()
    }

    fn own_name<'a>(&'a self, name: &'a Text) -> &'a Text {
        self.tool.args.get(name).unwrap_or(name)
    }

    fn takes(&self, arg: &str) -> bool {
        let names = |rules: &Rules| rules.args.iter().any(|(name, _)| self.own_name(name) == arg);
        self.blocks.iter().all(|rules| !rules.closed || names(rules))
    }

    fn always_asks(&self) -> bool {
        self.blocks.iter().any(|rules| rules.ask == Ask::Always)
    }

    pub(super) fn example(&self) -> Example {
        self.example_with(None, Goal::Unasked)
    }

    /// A call that gives `value` for `field`, if the tool reads that from an argument.
    pub(super) fn reporting(&self, field: &str, value: Value) -> Option<Example> {
        let Reported::Arg(name) = self.tool.context.get(field)? else { return None };
        Some(self.example_with(Some((self.own_name(name), value)), Goal::Allowed))
    }

    fn example_with(&self, fixed: Option<(&Text, Value)>, goal: Goal) -> Example {
        let mut args = Object::new();
        for reported in self.tool.context.values() {
            if let Reported::Arg(name) = reported {
                args.insert(self.own_name(name).clone(), 1);
            }
        }
        for (name, _) in self.rules(goal).filter(|(_, rule)| !rule.is_any()) {
            let found = [goal, Goal::Allowed]
                .iter()
                .find_map(|goal| example::value(&self.rules_on(name, *goal), None, true));
            args.insert(name.clone(), found.unwrap_or_else(|| "...".into()));
        }
        fixed.into_iter().for_each(|(name, value)| args.insert(name.clone(), value));
        let args = args.into_iter().filter(|(_, value)| !value.is_missing()).collect();
        Example::Call { tool: self.name.clone(), args }
    }

    /// How `arg` can get past `bound` here, if it can or may.
    fn escape(&self, arg: &Text, bound: &ArgRule, goal: Goal, ability: String) -> Option<Widening> {
        let (rules, is_taken) = (self.rules_on(arg, goal), self.takes(arg));
        let may_be_omitted = |rule: &ArgRule| example::passes(rule, &Value::Null);
        let is_kept = if is_taken {
            rules.iter().any(|rule| rule.implies(bound)) || keeps_each_key(&rules, bound)
        } else {
            may_be_omitted(bound) || !rules.iter().copied().all(may_be_omitted)
        };
        if is_kept {
            return None;
        }
        let found = example::value(&rules, Some(bound), is_taken);
        let is_certain = found.is_some();
        let now = match rules.as_slice() {
            [] => if is_taken { "anything" } else { "left out" }.into(),
            rules => rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and "),
        };
        let example = self.example_with(found.map(|value| (arg, value)), goal);
        Some(Widening::new(ability, example).between(bound, now).certain_if(is_certain))
    }
}

/// Whether the rules imply `bound` between them, as a parent's `max` and a child's `min` may.
fn keeps_each_key(rules: &[&ArgRule], bound: &ArgRule) -> bool {
    let Value::Object(keys) = bound.to_value() else { return false };
    let is_kept = |(key, limit): (&Text, &Value)| {
        let part = Object::from([
            (key.as_str(), limit.clone()),
            ("optional", keys.get("optional").cloned().unwrap_or(false.into())),
        ]);
        ArgRule::from_value(&part.into())
            .is_ok_and(|part| rules.iter().any(|rule| rule.implies(&part)))
    };
    bound.path_rule().is_none() && !rules.is_empty() && keys.iter().all(is_kept)
}

pub(super) fn widenings(tight: Option<&Demands>, loose: &Demands) -> Vec<Widening> {
    let call = format!("call `{}`", loose.name);
    let Some(tight) = tight else { return vec![Widening::new(call, loose.example())] };
    if (&tight.tool, &tight.blocks) == (&loose.tool, &loose.blocks) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (arg, bound) in tight.rules(Goal::Allowed).filter(|(_, rule)| !rule.is_any()) {
        found.extend(loose.escape(
            arg,
            bound,
            Goal::Allowed,
            format!("{call} with other values of `{arg}`"),
        ));
    }

    let unnamed = Text::from("another_argument");
    let named: BTreeSet<&Text> =
        loose.rules(Goal::Allowed).map(|(name, _)| name).chain([&unnamed]).collect();
    for arg in named.into_iter().filter(|arg| loose.takes(arg) && !tight.takes(arg)) {
        let value = example::given_value(&loose.rules_on(arg, Goal::Allowed));
        let which = if *arg == unnamed {
            "any other argument".into()
        } else {
            format!("the argument `{arg}`")
        };
        found.push(Widening::new(
            format!("{call} with {which}"),
            loose.example_with(Some((arg, value)), Goal::Allowed),
        ));
    }

    let unasked = format!("{call} without a person's approval");
    if tight.always_asks() && !loose.always_asks() {
        found.push(Widening::new(unasked, loose.example()));
    } else if !loose.always_asks() {
        let limits = tight.blocks.iter().flat_map(|rules| rules.all().skip(rules.args.len()));
        for (arg, bound) in limits.filter(|(_, rule)| !rule.is_any()) {
            let arg = tight.own_name(arg);
            found.extend(loose.escape(
                arg,
                bound,
                Goal::Unasked,
                format!("{unasked}, with other values of `{arg}`"),
            ));
        }
    }

    let (was, now) = (&tight.tool, &loose.tool);
    let misreported =
        was.context.iter().filter(|(field, how)| now.context.get(*field) != Some(how));
    let mut slack: Vec<String> =
        misreported.map(|(field, _)| format!("and have its {field} counted differently")).collect();
    slack.extend(
        (was.cwd != now.cwd).then(|| "and have its paths judged from another folder".into()),
    );
    slack.extend(
        (was.recursive && !now.recursive).then(|| "on a folder that holds an excepted file".into()),
    );
    slack.extend((!was.unmetered && now.unmetered).then(|| "free of strict metering".into()));
    found.extend(
        slack
            .iter()
            .map(|how| Widening::new(format!("{call} {how}"), loose.example()).certain_if(false)),
    );
    found
}
