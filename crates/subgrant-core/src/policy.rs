//! A policy after loading: what each tool means and what each agent asks for.
//!
//! The root entry pins this form, so a resumed run and `verify` need no policy file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::approvers::Approvers;
use crate::authority::Authority;
use crate::call::MAX_NAME_BYTES;
use crate::json::{NoCanonicalForm, Number, Object, Value, by_utf16, write_string};
use crate::quota::Quota;
pub use crate::tool::{Reported, Tool};
use crate::{Invalid, Text, tool_pattern};

/// The root's name in a run with no policy. In a policy, it stands for whichever agent is on top.
pub const ANY_ROOT: &str = "root";

/// A loaded policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The agent that a run starts as.
    pub root: Text,
    /// The bounds on a run's shape.
    pub limits: Limits,
    /// What each tool means, by its name or a pattern. Look one up with [`Policy::tool`].
    pub tools: BTreeMap<Text, Tool>,
    /// What each agent asks for.
    pub agents: BTreeMap<Text, Agent>,
    /// Who may answer a held call. With none, whoever can write to the store may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Approvers>,
    /// The totals across runs, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quotas: BTreeMap<Text, Quota>,
    /// The value of each variable. The rules above already hold them.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub vars: Object,
    /// The policy above this one. The limits, tools and agents here already keep to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Within>>,
    /// Where it was written, for explanations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

/// The policy that another is within, and what the lower one asked for before the two met.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Within {
    /// The upper policy, with its folders fixed to real paths.
    pub policy: Policy,
    /// The lower policy's own request for each agent that the upper one binds.
    pub asked: BTreeMap<Text, Authority>,
}

impl Within {
    /// The upper policy's agents that bind the lower's `agent`: root over root, and name over name.
    pub fn entries_over(&self, agent: &str, is_root: bool) -> Vec<(&Text, &Agent)> {
        let Policy { root, agents, .. } = &self.policy;
        let over_root = agents.get_key_value(root).filter(|_| is_root);
        over_root.into_iter().chain(agents.get_key_value(agent).filter(|_| root != agent)).collect()
    }
}

/// Where a policy was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The file's real path.
    pub file: Text,
    /// The line of each key under `agents`, `limits` and `quotas`, by its JSON pointer without the first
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
    /// Who may use an approval.
    #[serde(skip_serializing_if = "ApprovalBinds::is_default")]
    pub approval_binds: ApprovalBinds,
}

named_enum! {
    /// Who may use an approval. The stricter comes first.
    #[derive(Default)]
    ApprovalBinds {
        /// The very node whose call was held.
        #[default]
        Instance = "instance",
        /// Any node with the same chain of agent names.
        Role = "role",
    }
}

impl ApprovalBinds {
    fn is_default(&self) -> bool {
        *self == ApprovalBinds::default()
    }
}

impl Limits {
    fn are_no_looser_than(&self, other: &Limits) -> bool {
        let Limits {
            max_depth,
            max_fanout,
            max_agents,
            strict_metering,
            strikes,
            approval_ttl,
            approval_binds,
        } = *other;
        self.max_depth <= max_depth
            && self.max_fanout <= max_fanout
            && self.max_agents.unwrap_or(u64::MAX) <= max_agents.unwrap_or(u64::MAX)
            && (self.strict_metering || !strict_metering)
            && (self.strikes == strikes || strikes.is_none())
            && self.approval_ttl <= approval_ttl
            && self.approval_binds <= approval_binds
    }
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
            approval_binds: ApprovalBinds::default(),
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
    /// What the tool `name` means. None if it is denied as unknown.
    #[inline]
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tool_entry(name).map(|(_, tool)| tool)
    }

    /// The entry of `tools` for `name`: its own, or else the longest pattern that matches it.
    #[inline]
    pub fn tool_entry(&self, name: &str) -> Option<(&Text, &Tool)> {
        self.tools.get_key_value(name).or_else(|| self.pattern_for(name))
    }

    fn pattern_for(&self, name: &str) -> Option<(&Text, &Tool)> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let matching = self.tools.iter().filter(|(key, _)| tool_pattern::matches(key, name));
        matching.max_by_key(|(key, _)| self.rank(key))
    }

    /// Of the patterns that match a name, the highest in this order wins. The upper policy's come first.
    ///
    /// A lower pattern that one of those covers already keeps to it, and so comes just before it.
    pub fn rank<'a>(&'a self, pattern: &'a str) -> impl Ord + use<'a> {
        let upper = self.upper_key(pattern).map(Text::as_str);
        (upper.map(tool_pattern::rank), upper != Some(pattern), tool_pattern::rank(pattern))
    }

    /// The key of the upper policy's entry of `tools` for `name`, which may be a pattern.
    pub fn upper_key(&self, name: &str) -> Option<&Text> {
        self.within.as_ref()?.policy.tool_entry(name).map(|(key, _)| key)
    }

    /// The file that it was read from, that of the policy above it, and those of approvers' keys.
    pub fn files(&self) -> impl Iterator<Item = &Text> {
        let upper = self.within.iter().flat_map(|within| &within.policy.source);
        let keys = self.approvers.iter().flat_map(|approvers| &approvers.files);
        self.source.iter().chain(upper).map(|source| &source.file).chain(keys)
    }

    /// The same policy, but with each agent's request as its own file has it.
    pub fn as_written(&self) -> Policy {
        let mut policy = self.clone();
        for (name, request) in self.within.iter().flat_map(|within| &within.asked) {
            if let Some(agent) = policy.agents.get_mut(name) {
                agent.request = request.clone();
            }
        }
        policy
    }

    /// Whether `tools` speaks of `name`, by itself or by a pattern.
    ///
    /// `"*"` does not count. It is for what would otherwise be denied, so it does not turn a
    /// hand-off or a host's bookkeeping into a call.
    pub fn lists_tool(&self, name: &str) -> bool {
        self.tool_entry(name).is_some_and(|(key, _)| key != tool_pattern::CATCH_ALL)
    }

    /// Whether some agent's call of the tool `name` may be held for a person.
    pub fn may_hold(&self, name: &str) -> bool {
        let Some(tool) = self.tool(name) else { return false };
        let mut blocks = self.agents.values().flat_map(|agent| &agent.request.parts().blocks);
        blocks.any(|block| block.rules.may_ask() && block.applies_to(tool.scope.as_str()))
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
        for request in policy.within.iter_mut().flat_map(|within| within.asked.values_mut()) {
            *request = request.anchored(resolve)?;
        }
        for cwd in policy.tools.values_mut().filter_map(|tool| tool.cwd.as_mut()) {
            *cwd = resolve(cwd).map_err(Invalid)?.into();
        }
        Ok(policy)
    }

    /// Appends the canonical form of its JSON.
    ///
    /// Most of that is the agents' requests, whose text is at hand and so is not read and written again.
    pub(crate) fn write_canonical(&self, out: &mut String) -> Result<(), NoCanonicalForm> {
        // No other member sorts before this one.
        const START: &str = r#"{"agents":{"#;
        let start = out.len();
        let mut agents = Vec::from_iter(&self.agents);
        agents.sort_by(|a, b| by_utf16(a.0, b.0));
        out.push_str(START);
        for (at, (name, Agent { request, delegates })) in agents.into_iter().enumerate() {
            out.push_str(if at == 0 { "" } else { "," });
            write_string(out, name);
            out.push_str(":{");
            if !delegates.is_empty() {
                out.push_str(r#""delegates":"#);
                delegates.iter().collect::<Value>().write_canonical(out)?;
                out.push(',');
            }
            out.extend([r#""request":"#, request.canonical(), "}"]);
        }
        let rest = Value::of(&Policy { agents: BTreeMap::new(), ..self.clone() }).to_canonical()?;
        out.push_str(rest.strip_prefix(START).ok_or(NoCanonicalForm)?);
        debug_assert_eq!(out.get(start..), Value::of(self).to_canonical().ok().as_deref());
        Ok(())
    }

    /// Whether both decide alike, wherever their lines stand.
    pub fn has_same_rules(&self, other: &Policy) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.within.as_ref().map(|it| &it.policy.tools));
        let [our_approvers, their_approvers] =
            [self, other].map(|it| it.approvers.clone().unwrap_or_default());
        our_approvers.decides_like(&their_approvers)
            && (&self.root, &self.limits, &self.tools, &self.agents, ours)
                == (&other.root, &other.limits, &other.tools, &other.agents, theirs)
            && self.quotas == other.quotas
    }

    /// Whether an answer counts only if one of its approvers' keys signed it.
    pub fn has_approver_keys(&self) -> bool {
        self.approvers.as_ref().is_some_and(|approvers| !approvers.keys.is_empty())
    }

    /// Whether this lets no call run, or run unasked, that `other` would stop.
    ///
    /// It is never wrongly true, and is false wherever the tools or a quota have been changed.
    pub fn is_no_looser_than(&self, other: &Policy) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.within.as_ref().map(|it| &it.policy.tools));
        let [our_approvers, their_approvers] =
            [self, other].map(|it| it.approvers.clone().unwrap_or_default());
        let keeps_to_theirs = |(name, agent): (&Text, &Agent)| {
            other.agents.get(name).is_some_and(|theirs| {
                agent.delegates.iter().all(|child| theirs.delegates.contains(child))
                    && (agent.request == theirs.request
                        || agent.request.is_narrower_than(&theirs.request, &|_, _| false))
            })
        };
        (&self.root, &self.tools, ours) == (&other.root, &other.tools, theirs)
            && !our_approvers.admit_more_than(&their_approvers)
            && self.limits.are_no_looser_than(&other.limits)
            && other.quotas.iter().all(|(name, quota)| self.quotas.get(name) == Some(quota))
            && self.agents.iter().all(keeps_to_theirs)
    }

    /// The first of `given` to which this policy gave another value.
    pub fn clashing_var<'a>(&self, given: &'a Object) -> Option<&'a Text> {
        clashing_var(&self.vars, given)
    }

    /// Whether `parent` may hand work to `child`.
    pub fn delegates(&self, parent: &str, child: &str) -> bool {
        self.agents.get(parent).is_some_and(|agent| agent.delegates.iter().any(|to| to == child))
    }
}

/// The first of `given` that has another value in `pinned`.
pub(crate) fn clashing_var<'a>(pinned: &Object, given: &'a Object) -> Option<&'a Text> {
    let differs = |(name, value): &(&Text, &Value)| {
        **value != Value::Null && pinned.get(name).is_some_and(|own| own != *value)
    };
    given.iter().find(differs).map(|(name, _)| name)
}
