//! What one agent's calls of one tool must satisfy, and how two such demands differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::authority::{Ask, Authority, BlockKey, Rules};
use subgrant_core::policy::{Limits, Tool};
use subgrant_core::rule::{ArgRule, Condition, Key};

use super::compare::Widening;
use super::example::{self, Example};
use super::metering::{self, Metering};

pub(super) struct Demands {
    name: Text,
    tool: Tool,
    blocks: Vec<Arc<Rules>>,
    authority: Authority,
    limits: Limits,
}

/// How a value was asked for: to pass, or to pass without asking anyone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Allowed,
    Unasked,
}

impl Demands {
    /// None if the agent cannot call the tool.
    pub(super) fn on(
        name: &Text,
        tool: &Tool,
        authority: &Authority,
        limits: &Limits,
    ) -> Option<Demands> {
        let scope = tool.scope.as_str();
        let blocks = authority.blocks_on(scope).map(|block| block.rules.clone()).collect();
        authority.parts().scopes.covers(scope).then(|| Demands {
            name: name.clone(),
            tool: tool.clone(),
            blocks,
            authority: authority.clone(),
            limits: limits.clone(),
        })
    }

    fn metering(&self) -> Metering<'_> {
        Metering { tool: &self.tool, authority: &self.authority, limits: &self.limits }
    }

    /// Every rule, by the name that it is written under.
    fn written(&self, goal: Goal) -> impl Iterator<Item = &(Text, ArgRule)> {
        self.blocks.iter().flat_map(move |rules| {
            let unless = match goal {
                Goal::Allowed => &[],
                Goal::Unasked => rules.under(BlockKey::AskUnless),
            };
            rules.args.iter().chain(unless)
        })
    }

    /// Every rule that reads an argument, by the tool's own name for it.
    fn rules(&self, goal: Goal) -> impl Iterator<Item = (&Text, &ArgRule)> {
        self.written(goal).filter_map(|(name, rule)| Some((self.tool.own_name(name)?, rule)))
    }

    /// Whether no call reaches the goal, as a rule needs an argument that it can never see.
    fn is_blocked(&self, goal: Goal) -> bool {
        let mut blind = self.written(goal).filter(|(name, _)| self.tool.own_name(name).is_none());
        blind.any(|(_, rule)| !self.may_omit(rule))
            || goal == Goal::Unasked && self.blocks.iter().any(|rules| rules.ask == Ask::Always)
    }

    /// A recursive tool that is given no path would search a folder that nobody judged.
    fn may_omit(&self, rule: &ArgRule) -> bool {
        example::passes(rule, &Value::Null) && !(self.tool.recursive && rule.path_rule().is_some())
    }

    fn rules_on(&self, arg: &str, goal: Goal) -> Vec<&ArgRule> {
        self.rules(goal)
            .filter(|(name, rule)| *name == arg && !rule.is_any())
            .map(|(_, rule)| rule)
            .collect()
    }

    fn reserves(&self, arg: &str) -> bool {
        self.tool.reserved_names().any(|name| name == arg)
    }

    /// Whether a call may give `arg` at all.
    fn takes(&self, arg: &str) -> bool {
        let names = self.tool.rule_names(arg);
        let names_all = |rules: &Rules| names.iter().all(|name| rules.rule_on(name).is_some());
        !self.reserves(arg) && self.blocks.iter().all(|rules| !rules.closed || names_all(rules))
    }

    pub(super) fn example(&self) -> Example {
        self.example_with(None, Goal::Unasked)
    }

    /// A call that gives `value` for `field`, if the tool reads that from an argument.
    pub(super) fn reporting(&self, field: &str, value: Value) -> Option<Example> {
        let (_, name) = self.tool.reported_args().find(|(reported, _)| *reported == field)?;
        Some(self.example_with(Some((name, value)), Goal::Allowed))
    }

    fn example_with(&self, fixed: Option<(&Text, Value)>, goal: Goal) -> Example {
        let mut args = Object::new();
        for (_, name) in self.tool.reported_args() {
            args.insert(name.clone(), 1);
        }
        for (name, _) in self.rules(goal).filter(|(_, rule)| !rule.is_any()) {
            let found = [goal, Goal::Allowed]
                .iter()
                .find_map(|goal| example::value(&self.rules_on(name, *goal), None, true));
            args.insert(name.clone(), found.unwrap_or_else(|| "...".into()));
        }
        if let Some((name, value)) = fixed {
            args.insert(name.clone(), value);
        }
        let args = args.into_iter().filter(|(_, value)| !value.is_missing()).collect();
        Example::Call { tool: self.name.clone(), args }
    }

    /// How `arg` can get past `bound`, which is a rule of `tight`, if it can or may.
    fn escape(
        &self,
        tight: &Demands,
        (arg, bound): (&Text, &ArgRule),
        goal: Goal,
        ability: String,
    ) -> Option<Widening> {
        let (rules, is_taken) = (self.rules_on(arg, goal), self.takes(arg));
        let keeps_values =
            || rules.iter().any(|rule| rule.implies(bound)) || keeps_each_key(&rules, bound);
        let keeps_presence = tight.may_omit(bound) || !rules.iter().all(|rule| self.may_omit(rule));
        let is_kept = keeps_presence && (!is_taken || keeps_values());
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
    let is_kept = |condition: Condition<'_>| {
        let key = condition.key();
        // Its `except`, `reads` and `writes` are one with it.
        if key == Key::Shell {
            let keeps_presence = |rule: &ArgRule| bound.is_optional() || !rule.is_optional();
            return rules.iter().any(|rule| rule.keeps_commands_of(bound) && keeps_presence(rule));
        }
        let keys = [(key, bound.written(key).into()), (Key::Optional, bound.is_optional().into())];
        ArgRule::from_keys(&keys).is_ok_and(|part| rules.iter().any(|rule| rule.implies(&part)))
    };
    // A bound with no condition demands only that the argument is given, which `implies` has judged.
    let has_condition = bound.conditions().next().is_some();
    // `email_domain` takes an empty string for no value only where it stands alone.
    let blank = Value::from("");
    let keeps_blank =
        example::passes(bound, &blank) || !rules.iter().all(|rule| example::passes(rule, &blank));
    bound.path_rule().is_none() && has_condition && keeps_blank && bound.conditions().all(is_kept)
}

pub(super) fn widenings(tight: Option<&Demands>, loose: &Demands) -> Vec<Widening> {
    let call = format!("call `{}`", loose.name);
    if loose.is_blocked(Goal::Allowed) {
        return Vec::new();
    }
    let Some(tight) = tight.filter(|tight| !tight.is_blocked(Goal::Allowed)) else {
        return vec![Widening::new(call, loose.example())];
    };
    let mut found = Vec::new();
    if (&tight.tool, &tight.blocks) != (&loose.tool, &loose.blocks) {
        found.extend(other_values(&call, tight, loose));
        found.extend(other_arguments(&call, tight, loose));
        found.extend(fewer_approvals(&call, tight, loose));
    }

    // Every field is named, so that a new one does not compile until it is compared. The scope and
    // the renames were compared above, and `slack` compares what is reported and metered.
    let Tool { scope: _, args: _, context: _, unmetered: _, cwd, recursive } = &tight.tool;
    let mut slack = metering::slack(&tight.metering(), &loose.metering());
    if *cwd != loose.tool.cwd {
        slack.push("and have its paths judged from another folder".into());
    }
    if !loose.authority.keeps_files_of(&tight.authority, &tight.tool.scope) {
        slack.push("on other files".into());
    }
    if *recursive && !loose.tool.recursive {
        slack.push("on a folder that holds an excepted file".into());
    }
    for how in slack {
        found.push(Widening::new(format!("{call} {how}"), loose.example()).certain_if(false));
    }
    found
}

fn other_values(call: &str, tight: &Demands, loose: &Demands) -> Vec<Widening> {
    let mut found = Vec::new();
    for (arg, bound) in tight.rules(Goal::Allowed).filter(|(_, rule)| !rule.is_any()) {
        let ability = format!("{call} with other values of `{arg}`");
        found.extend(loose.escape(tight, (arg, bound), Goal::Allowed, ability));
    }
    found
}

fn other_arguments(call: &str, tight: &Demands, loose: &Demands) -> Vec<Widening> {
    let unnamed = Text::from("another_argument");
    let ruled = loose.rules(Goal::Allowed).map(|(name, _)| name);
    let named: BTreeSet<&Text> = ruled.chain(tight.tool.args.keys()).chain([&unnamed]).collect();
    let mut found = Vec::new();
    for arg in named {
        let is_gained = loose.takes(arg) && !tight.takes(arg);
        // Such a name passes where it is null, or repeats the tool's default.
        let is_freed = tight.reserves(arg) && !loose.reserves(arg);
        if !is_gained && !is_freed {
            continue;
        }
        let value = example::given_value(&loose.rules_on(arg, Goal::Allowed));
        let which = if *arg == unnamed {
            "any other argument".into()
        } else {
            format!("the argument `{arg}`")
        };
        let example = loose.example_with(Some((arg, value)), Goal::Allowed);
        found.push(Widening::new(format!("{call} with {which}"), example).certain_if(is_gained));
    }
    found
}

fn fewer_approvals(call: &str, tight: &Demands, loose: &Demands) -> Vec<Widening> {
    let unasked = format!("{call} without a person's approval");
    if loose.is_blocked(Goal::Unasked) {
        return Vec::new();
    }
    if tight.is_blocked(Goal::Unasked) {
        return vec![Widening::new(unasked, loose.example())];
    }
    let mut found = Vec::new();
    let limits = tight.blocks.iter().flat_map(|rules| rules.under(BlockKey::AskUnless));
    for (name, bound) in limits.filter(|(_, rule)| !rule.is_any()) {
        let Some(arg) = tight.tool.own_name(name) else { continue };
        let ability = format!("{unasked}, with other values of `{arg}`");
        found.extend(loose.escape(tight, (arg, bound), Goal::Unasked, ability));
    }
    found
}
