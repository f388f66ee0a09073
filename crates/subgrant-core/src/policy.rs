//! A policy after loading: what each tool means and what each agent asks for.
//!
//! The root entry pins this form, so a resumed run and `verify` need no policy file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::authority::{Ask, Authority, Bound, Ceiling};
use crate::json::{Number, Object, Value};
use crate::reason::{Reason, ReasonCode, quoted};
use crate::scope::Scope;
use crate::{Invalid, Text};

/// A loaded policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The agent that a run starts as.
    pub root: Text,
    /// The bounds on a run's shape.
    pub limits: Limits,
    /// What each tool means. Any other tool is denied.
    pub tools: BTreeMap<Text, Tool>,
    /// What each agent asks for.
    pub agents: BTreeMap<Text, Agent>,
    /// Where it was written, for explanations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

/// Where a policy was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The file's real path.
    pub file: Text,
    /// The line of each key under `agents` and `limits`, by its JSON pointer without the first
    /// slash, such as `agents/support/scopes/fs.read/args/path`.
    pub lines: BTreeMap<Text, u32>,
}

/// One entry of `agents`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// What it asks its parent for.
    pub request: Authority,
    /// The agents that it may hand work to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegates: Vec<Text>,
}

/// One entry of `tools`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// The permission that a call needs. Never a wildcard.
    pub scope: Scope,
    /// The tool's own name for an argument, by the rules' name for it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<Text, Text>,
    /// What a call reports to ceilings and budgets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub context: BTreeMap<Text, Reported>,
    /// The folder in which the tool resolves a relative path, if not the caller's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<Text>,
    /// Whether the tool reaches everything below a folder that it is given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recursive: bool,
    /// Whether the tool is exempt from strict metering: `metered: false` in the file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmetered: bool,
}

/// Where one member of a call's context comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reported {
    /// The same value on every call.
    Fixed(Value),
    /// An argument, by the tool's name for it or the rules'.
    Arg(Text),
    /// The tool's context function. A process that has none for it denies the call.
    Computed,
}

/// The bounds on a run's shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The deepest that a node may be. The root is at depth 0.
    pub max_depth: u64,
    /// The most live children of one node.
    pub max_fanout: u64,
    /// The most agents that a run may ever start, the root included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_agents: Option<u64>,
    /// Whether a metered call must report every metered dimension.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strict_metering: bool,
    /// When repeated denials revoke a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strikes: Option<Strikes>,
    /// The seconds in which a held call must be approved and made.
    pub approval_ttl: Number,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            max_depth: 6,
            max_fanout: 16,
            max_agents: None,
            strict_metering: false,
            strikes: None,
            approval_ttl: Number::from(24 * 60 * 60),
        }
    }
}

/// A node is revoked on its `n`th denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Strikes {
    /// How many denials it takes.
    pub n: u32,
    /// Which denials are counted together.
    pub mode: StrikeMode,
}

named_enum! {
    /// Which of a node's denials are counted together.
    #[non_exhaustive]
    StrikeMode {
        /// Those of one scope.
        SameScope = "same_scope",
        /// All of them.
        Total = "total",
    }
}

named_enum! {
    /// Whether a run stops what it does not allow.
    #[derive(Default)]
    #[non_exhaustive]
    Mode {
        /// A call that is not allowed never runs.
        #[default]
        Enforce = "enforce",
        /// Every call runs but a revoked agent's, and the ledger says what would have been denied.
        Observe = "observe",
    }
}

impl Policy {
    /// The tools of which some agent's call may be held for a person.
    pub fn asking_tools(&self) -> impl Iterator<Item = &Text> {
        let asks = |tool: &Tool| {
            let mut blocks = self.agents.values().flat_map(|agent| &agent.request.parts().blocks);
            blocks
                .any(|block| block.rules.ask != Ask::Never && block.applies_to(tool.scope.as_str()))
        };
        self.tools.iter().filter(move |(_, tool)| asks(tool)).map(|(name, _)| name)
    }

    /// The same policy, with its folders fixed to real paths by `resolve`.
    pub fn anchored(
        &self,
        resolve: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<Policy, Invalid> {
        let mut policy = self.clone();
        for agent in policy.agents.values_mut() {
            agent.request = agent.request.anchored(resolve)?;
        }
        for cwd in policy.tools.values_mut().filter_map(|tool| tool.cwd.as_mut()) {
            *cwd = resolve(cwd).map_err(Invalid)?.into();
        }
        Ok(policy)
    }

    /// Whether both decide alike, wherever their lines stand.
    pub fn has_same_rules(&self, other: &Policy) -> bool {
        (&self.root, &self.limits, &self.tools, &self.agents)
            == (&other.root, &other.limits, &other.tools, &other.agents)
    }

    /// Whether `parent` may hand work to `child`.
    pub fn delegates(&self, parent: &str, child: &str) -> bool {
        self.agents.get(parent).is_some_and(|agent| agent.delegates.iter().any(|to| to == child))
    }
}

impl Tool {
    /// A tool that needs `scope` and reports nothing.
    pub fn new(scope: Scope) -> Tool {
        let (args, context) = Default::default();
        Tool { scope, args, context, cwd: None, recursive: false, unmetered: false }
    }

    /// The arguments under the rules' names.
    ///
    /// One that already has a rule's name for another is refused: the rule would read one value
    /// and the tool another.
    pub fn renamed(&self, args: &Object) -> Result<Object, Box<Reason>> {
        let is_tools_own = |name: &Text| self.args.values().any(|own| own == name);
        if let Some((name, own)) =
            self.args.iter().find(|(name, _)| args.get(name).is_some() && !is_tools_own(name))
        {
            let message = format!("this tool takes `{own}`, not `{name}`");
            return Err(Reason::new(ReasonCode::NoAuthority, message).on("args").into());
        }
        Ok(self.renamed_defaults(args))
    }

    /// The tool's defaults under the rules' names.
    pub fn renamed_defaults(&self, defaults: &Object) -> Object {
        let is_mapped = |name: &Text| self.args.iter().any(|(a, b)| a == name || b == name);
        let kept = defaults.iter().filter(|(name, _)| !is_mapped(name));
        let moved = self.args.iter().filter_map(|(name, own)| Some((name, defaults.get(own)?)));
        kept.chain(moved).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// The tool's own name for the argument that `{arg: name}` reports.
    pub fn reported_arg<'a>(&'a self, name: &'a Text) -> &'a Text {
        let is_own = self.args.values().any(|own| own == name);
        self.args.get(name).filter(|_| !is_own).unwrap_or(name)
    }

    /// Fills in the declared members of `context`, which holds what a context function computed.
    pub fn report(
        &self,
        authority: &Authority,
        (args, defaults): (&Object, &Object),
        context: &mut Object,
    ) -> Result<(), Box<Reason>> {
        for (field, reported) in &self.context {
            let unreadable = |why: String| {
                let message = format!("its {field} cannot be worked out, because {why}");
                Box::new(Reason::new(ReasonCode::NoAuthority, message).on("context"))
            };
            let value = match reported {
                Reported::Fixed(value) => value.clone(),
                Reported::Computed if context.get(field).is_some_and(|v| *v != Value::Null) => {
                    continue;
                }
                Reported::Computed => return Err(unreadable("no context function gave it".into())),
                Reported::Arg(name) => {
                    let name = self.reported_arg(name);
                    let value = args.get(name).or_else(|| defaults.get(name));
                    let value =
                        value.filter(|v| !v.is_missing() && v.is_plain()).ok_or_else(|| {
                            unreadable(format!(
                                "the argument {} is missing or unreadable",
                                quoted(name)
                            ))
                        })?;
                    let number = value.to_number().filter(|_| !reads_text(authority, field));
                    let value = number.map_or_else(|| value.clone(), Value::from);
                    let mut bounds = authority.parts().ceilings.iter();
                    if bounds.any(|ceiling| ceiling.field == *field && slips_by(ceiling, &value)) {
                        let name = quoted(name);
                        return Err(unreadable(format!("{name} could spell a forbidden value")));
                    }
                    value
                }
            };
            context.insert(field.clone(), value);
        }
        Ok(())
    }
}

/// Whether a list of forbidden values passes `value` only by its type, which the model chooses.
///
/// Each member is weighed alone, so that a child's longer list refuses all that its parent's does.
fn slips_by(ceiling: &Ceiling, value: &Value) -> bool {
    let Bound::Deny(forbidden) = &ceiling.bound else { return false };
    let could_be = |one: &Value| match (one, value) {
        (Value::Number(one), Value::String(text)) => {
            value.to_number().map_or(text.chars().any(char::is_numeric), |number| number == *one)
        }
        (Value::String(one), Value::Number(number)) => one.parse() == Ok(number.get()),
        (Value::Null, _) | (Value::Bool(_), Value::Bool(_)) => false,
        (Value::Bool(_), _) | (_, Value::Bool(_)) => true,
        _ => false,
    };
    ceiling.passes(value) && forbidden.iter().any(could_be)
}

/// Whether a ceiling on `field` compares strings, so that `"123"` must stay one.
pub fn reads_text(authority: &Authority, field: &str) -> bool {
    let mut ceilings = authority.parts().ceilings.iter().filter(|ceiling| ceiling.field == field);
    ceilings.any(|ceiling| match &ceiling.bound {
        Bound::Allow(values) | Bound::Deny(values) => values.iter().any(|v| v.as_str().is_some()),
        Bound::Prefix(_) | Bound::Rank(..) => true,
        _ => false,
    })
}
