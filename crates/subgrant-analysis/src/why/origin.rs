//! Which agent's request a rule came from, and the line of the policy that holds it.

use std::fmt;

use serde::Serialize;
use subgrant::{Reason, ReasonCode};
use subgrant_core::Text;
use subgrant_core::amount::Amount;
use subgrant_core::authority::{
    After, AfterKey, ArgConstraint, Binds, Block, BlockKey, Bound, Ceiling, Mapping, Rules,
};
use subgrant_core::call::JudgedCall;
use subgrant_core::origin::Grounds;
use subgrant_core::rule::Cause;
use subgrant_core::state::{Node, State};

/// One decision, with the state just after it.
pub(super) struct Scene<'a> {
    pub(super) state: &'a State,
    /// The marks and origins that it was decided on.
    pub(super) grounds: Grounds<'a>,
    pub(super) node: &'a Node,
    pub(super) call: Option<&'a JudgedCall>,
    /// For a hand-off, the agent that was asked for.
    pub(super) child: &'a str,
    pub(super) approval: Option<&'a str>,
}

/// A rule, and where it came from.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The agent whose request holds it. None for one of the run's limits.
    pub agent: Option<Text>,
    /// That agent's node.
    pub node: Option<String>,
    /// The rule, in words.
    pub rule: String,
    /// The policy's file, if it had one.
    pub file: Option<Text>,
    /// The rule's line in that file.
    pub line: Option<u32>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.agent.as_deref().unwrap_or("the run"))?;
        if let Some((file, line)) = self.file.as_ref().zip(self.line) {
            write!(f, ", at {file}:{line}")?;
        }
        write!(f, ": {}", self.rule)
    }
}

impl Scene<'_> {
    /// Whose requests gave rise to `reason`, the highest ancestor first.
    pub(super) fn imposers(&self, reason: &Reason) -> Vec<Origin> {
        use ReasonCode::*;
        let scope = self.call.map_or("", |call| call.scope.as_str());
        let of_node = |node: &Node| match &reason.code {
            ScopeNotGranted
                if node.id == self.node.id && !node.requested.parts().scopes.covers(scope) =>
            {
                Some(self.origin(node, &["scopes"], format!("its `scopes` leave out {scope}")))
            }
            ScopeNotGranted if !node.requested.holds(scope) => {
                Some(self.origin(node, &["hands_down"], format!("it does not hold {scope}")))
            }
            ArgumentNotAllowed | ApprovalRequired => self.refusing_block(node, reason),
            CeilingExceeded | BudgetExhausted | UnknownConstraint | Unmetered => {
                let mut ceilings = node.requested.parts().ceilings.iter();
                ceilings
                    .find(|ceiling| self.refuses(node, ceiling, reason))
                    .map(|c| self.ceiling(node, c))
            }
            Expired | TtlExpired => {
                let ttl = node
                    .requested
                    .parts()
                    .ttl
                    .filter(|ttl| node.born.after(*ttl) < self.state.latest())?;
                Some(self.origin(node, &["ttl"], format!("ttl {ttl}s, from {}", node.born)))
            }
            Revoked | ChainRevoked => {
                let above = node.parent.and_then(|parent| self.state.node(parent));
                let is_first = node.revoked && !above.is_some_and(|parent| parent.revoked);
                is_first.then(|| self.origin(node, &[], "it was revoked".into()))
            }
            DelegationRefused if node.id == self.node.id => Some(self.origin(
                node,
                &["delegates"],
                format!("its `delegates` leave out {}", self.child),
            )),
            _ => None,
        };
        if matches!(reason.code, MaxDepth | MaxFanout | MaxAgents) {
            let (file, line) = self.place(&["limits", reason.code.as_str()]).unzip();
            let rule = format!("{} {}", reason.code, reason.limit);
            return vec![Origin { agent: None, node: None, rule, file, line }];
        }
        self.downward().into_iter().filter_map(of_node).collect()
    }

    /// What an allowed call or hand-off was within.
    pub(super) fn passed(&self) -> Vec<Origin> {
        let Some(call) = self.call else {
            return vec![self.origin(
                self.node,
                &["delegates"],
                format!("may hand work to {}", self.child),
            )];
        };
        let granted =
            self.node.requested.parts().scopes.iter().find(|scope| scope.covers(&call.scope));
        let grant = |scope: &_| self.origin(self.node, &["scopes", scope], format!("uses {scope}"));
        let mut passed: Vec<Origin> =
            granted.map(|scope| grant(scope.as_str())).into_iter().collect();
        for node in self.downward() {
            let parts = node.requested.parts();
            let blocks = parts.blocks.iter().filter(|block| self.binds(node, block));
            passed.extend(blocks.map(|block| self.block(node, block, &[])));
            let is_read = |c: &&Ceiling| c.counts_calls() || call.context.get(&c.field).is_some();
            passed.extend(
                parts.ceilings.iter().filter(is_read).map(|ceiling| self.ceiling(node, ceiling)),
            );
        }
        passed
    }

    fn downward(&self) -> Vec<&Node> {
        let mut nodes: Vec<&Node> = self.state.lineage(self.node.id).collect();
        nodes.reverse();
        nodes
    }

    /// Whether a block of `node`'s request bears on the call.
    fn binds(&self, node: &Node, block: &Block) -> bool {
        let Some(scope) = self.call.map(|call| call.scope.as_str()) else { return false };
        let is_own = node.id == self.node.id;
        block.applies_to(scope)
            && match block.binds {
                Binds::Holder => is_own || !node.authority.parts().hands_down.covers(scope),
                Binds::Descendants => !is_own,
                Binds::All => true,
            }
    }

    fn refusing_block(&self, node: &Node, reason: &Reason) -> Option<Origin> {
        let mut blocks = node.requested.parts().blocks.iter().filter(|it| self.binds(node, it));
        blocks.find_map(|block| self.refusing_part(node, block, reason))
    }

    /// The rules of `block` itself, or else the item of its `after`, that gave `reason`.
    fn refusing_part(&self, node: &Node, block: &Block, reason: &Reason) -> Option<Origin> {
        let own = Rules { after: Vec::new(), ..(*block.rules).clone() };
        if self.gives(&own, reason) {
            return Some(self.block(node, block, &key_in(&own, reason)));
        }
        let is_denial = reason.constraint.as_deref() == Some(After::DENIED);
        let gives_it = |item: &After| match is_denial {
            true => item.deny && reason.limit == item.read.iter().collect(),
            false => self.gives(&item.rules, reason),
        };
        let mut items = block.rules.after.iter().enumerate();
        let (at, item) = items.find(|(_, it)| it.applies(self.grounds.marks) && gives_it(it))?;
        let key =
            if is_denial { vec![AfterKey::Deny.as_str()] } else { key_in(&item.rules, reason) };
        let at = at.to_string();
        let origin =
            self.block(node, block, &[&[BlockKey::After.as_str(), &at], &key[..]].concat());
        Some(Origin { rule: format!("{} ({item})", block.scope), ..origin })
    }

    /// Whether `rules`, which have no `after`, give `reason` for the call.
    fn gives(&self, rules: &Rules, reason: &Reason) -> bool {
        let Some(call) = self.call else { return false };
        let mut reasons = Vec::from_iter(rules.asks(self.grounds, &self.node.authority, call));
        rules.judge(self.grounds, &self.node.authority, call, &mut reasons);
        let is_same =
            |found: &Reason| found.constraint == reason.constraint && found.limit == reason.limit;
        // A denial keeps only the start of a long value, which may pass. The limit then tells.
        reasons.iter().any(is_same) || has_limit_of(rules, reason)
    }

    fn refuses(&self, node: &Node, ceiling: &Ceiling, reason: &Reason) -> bool {
        let (Some(call), Some(keys)) = (self.call, &reason.constraint) else { return false };
        if !keys.split(',').any(|key| key == ceiling.key) {
            return false;
        }
        let (Some(limit), Some(charge)) =
            (ceiling.total(), ceiling.charge(&call.scope, &call.context))
        else {
            let alone = subgrant::Authority::builder()
                .scopes([&call.scope])
                .ceiling(Ok(ceiling.clone()))
                .build();
            return reason.code == ReasonCode::Unmetered
                || alone.is_ok_and(|it| !it.0.judge_alone(call).is_empty());
        };
        Some(spent(node, ceiling).plus(charge)) > Amount::of(limit)
    }

    fn block(&self, node: &Node, block: &Block, key: &[&str]) -> Origin {
        let list = if block.binds == Binds::Descendants { "hands_down" } else { "scopes" };
        let path = [&[list, block.scope.as_str()], key].concat();
        self.origin(node, &path, format!("{} ({})", block.scope, block.rules))
    }

    fn ceiling(&self, node: &Node, ceiling: &Ceiling) -> Origin {
        let list = if matches!(ceiling.bound, Bound::Budget(_)) { "budgets" } else { "ceilings" };
        let used = ceiling.total().map(|_| format!(", with {} used", spent(node, ceiling)));
        self.origin(node, &[list, &ceiling.field], format!("{ceiling}{}", used.unwrap_or_default()))
    }

    fn origin(&self, node: &Node, key: &[&str], rule: String) -> Origin {
        let (file, line) = self.place(&[&["agents", &node.agent], key].concat()).unzip();
        Origin {
            agent: Some(node.agent.clone()),
            node: Some(node.id.name(self.state.id())),
            rule,
            file,
            line,
        }
    }

    /// The line of a key of the policy, or of the nearest above it that was written.
    fn place(&self, path: &[&str]) -> Option<(Text, u32)> {
        let source = self.state.policy()?.source.as_ref()?;
        let keys: Vec<String> =
            path.iter().map(|key| key.replace('~', "~0").replace('/', "~1")).collect();
        let line = (1..=keys.len())
            .rev()
            .find_map(|end| source.lines.get(keys.get(..end)?.join("/").as_str()))?;
        Some((source.file.clone(), *line))
    }
}

fn spent(node: &Node, ceiling: &Ceiling) -> Amount {
    node.totals()
        .find(|(held, _)| held.key == ceiling.key)
        .map(|(_, spent)| spent)
        .unwrap_or_default()
}

/// The keys that lead from `rules` to the one that gave `reason`.
fn key_in<'a>(rules: &Rules, reason: &'a Reason) -> Vec<&'a str> {
    match ArgConstraint::of(reason) {
        // Every mapping of a list has refused the call, so the line is the list's own.
        Some(ArgConstraint { list, .. }) if rules.under(list).len() > 1 => vec![list.as_str()],
        Some(ArgConstraint { list, name, cause }) => vec![list.as_str(), name, cause.as_str()],
        None => vec![reason.constraint.as_deref().unwrap_or_default()],
    }
}

/// Whether `rules` have the very bound that `reason` names, on the same argument.
fn has_limit_of(rules: &Rules, reason: &Reason) -> bool {
    let Some(ArgConstraint { list, name, cause: Cause::Key(key) }) = ArgConstraint::of(reason)
    else {
        return false;
    };
    let mut rules = rules.under(list).iter().flat_map(Mapping::rules);
    rules.any(|(named, rule)| {
        named.as_str() == name && rule.written(key).as_ref() == Some(&reason.limit)
    })
}
