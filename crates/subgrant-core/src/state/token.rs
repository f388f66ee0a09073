//! Decisions on tokens: the shares that leave in one, and the hops and proofs that arrive.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Node, State};
use crate::amount::Amount;
use crate::authority::{Authority, Bound, Ceiling, STANDARD_FIELDS};
use crate::call::JudgedCall;
use crate::digest::Digest;
use crate::entry::{Fault, Mint, Origin, Present, Presented, Spawn};
use crate::json::{Number, Object, Value};
use crate::policy::Policy;
use crate::reason::{Reason, ReasonCode, quoted};
use crate::time::Timestamp;
use crate::{NodeId, Text};

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Tokens {
    /// The node of each token that arrived, by the token's hash.
    pub(super) nodes: HashMap<Text, NodeId>,
    /// The proofs that were accepted, and when each can be forgotten.
    proofs: HashMap<Digest, Timestamp>,
    prune_at: usize,
    tasks: HashSet<(NodeId, Text)>,
}

impl State {
    /// The share of each of `node`'s totals that a token takes: what is `wanted`, within what is left.
    pub fn decide_shares(
        &self,
        node: &Node,
        wanted: impl Fn(&Ceiling) -> Option<Number>,
    ) -> Object {
        let share = |ceiling: &Ceiling| {
            let totals = self.lineage(node.id).flat_map(Node::totals);
            let left =
                totals.filter(|(above, _)| above.key == ceiling.key).map(|(above, spent)| {
                    above.total().and_then(Amount::of).unwrap_or_default().minus(spent)
                });
            let left = left.min().unwrap_or_default();
            let fits = |share: &Number| Amount::of(*share).is_some_and(|share| share <= left);
            wanted(ceiling).filter(fits).unwrap_or_else(|| left.floor())
        };
        node.totals().map(|(ceiling, _)| (ceiling.key.clone(), share(ceiling))).collect()
    }

    /// The node that stands for the token with this hash.
    pub fn token_node(&self, token_hash: &str) -> Option<&Node> {
        self.node(*self.tokens.nodes.get(token_hash)?)
    }

    /// The node for a token that arrived narrowed from `parent`'s, and so shares its totals.
    ///
    /// It is no hand-off, and so is bound by no limit on those. None if its agent is banned.
    pub fn decide_hop(
        &self,
        parent: &Node,
        requested: Authority,
        origin: Arc<Origin>,
    ) -> Option<Spawn> {
        // Under a policy, every token is served by the policy's root agent.
        let agent = if self.policy().is_some() { &parent.agent } else { &origin.agent };
        let can_record = requested.too_new_for(self.format).is_none();
        (can_record && !self.is_banned(agent, parent)).then_some(Spawn {
            transfer: false,
            parent: parent.id,
            node: NodeId(self.nodes.len() as u32),
            agent: agent.clone(),
            task: Text::default(),
            granted: parent.authority.meet(&requested),
            requested,
            external_id: None,
            would_deny: Vec::new(),
            origin: Some(origin),
        })
    }

    /// How deep the agents on `node`'s line may nest: the run's limit, within that of its token.
    pub fn max_depth(&self, node: &Node) -> u64 {
        let limit = self.root.limits.max_depth;
        if self.root.origin.is_none() {
            return limit;
        }
        let origins = self.lineage(node.id).flat_map(|above| &above.origin);
        origins.map(|origin| origin.max_depth).fold(limit, u64::min)
    }

    /// A reason for each bound of `node`'s token that would bind nothing at this service.
    ///
    /// A ceiling passes a call that does not report its field. That is safe where one author names
    /// both, but a token's sender may say `max_amount` where the receiver says `amount`.
    pub(super) fn unknown_bounds(&self, node: &Node, call: &JudgedCall) -> Vec<Reason> {
        let reports = |field: &str| call.context.get(field).is_some_and(|v| *v != Value::Null);
        let mut reasons = Vec::new();
        let Some(token) = self.lineage(node.id).find(|above| above.origin.is_some()) else {
            return reasons;
        };
        for ceiling in &token.authority.parts().ceilings {
            let field = ceiling.field.as_str();
            let reads_context =
                !ceiling.counts_calls() && !matches!(ceiling.bound, Bound::Custom(_));
            if !reads_context || STANDARD_FIELDS.contains(&field) || reports(field) {
                continue;
            }
            let is_unknown = match self.policy() {
                Some(policy) => !knows_field(policy, field),
                // With no list of tools, only the call itself can show that the names differ.
                None => field.strip_prefix("max_").is_some_and(reports),
            };
            if is_unknown {
                let message = format!(
                    "the token bounds {}, which this service does not report",
                    quoted(field)
                );
                reasons.push(
                    Reason::new(ReasonCode::UnknownConstraint, message).on(ceiling.key.clone()),
                );
            }
        }
        reasons
    }

    /// Whether this is on the record already. A proof so old that it may be forgotten counts as such.
    pub fn remembers(&self, present: &Present, now: Timestamp) -> bool {
        match &present.with {
            Presented::Proof(id, expires) => {
                *expires < now || self.tokens.proofs.get(id).is_some_and(|until| *until >= now)
            }
            Presented::Task(id) => self.tokens.tasks.contains(&(present.node, id.clone())),
        }
    }

    pub(super) fn apply_mint(&mut self, mint: &Mint) {
        self.debit(mint.node, |ceiling| Amount::of(ceiling.total().and(share_in(mint, ceiling))?));
    }

    pub(super) fn apply_present(&mut self, present: &Present, now: Timestamp) {
        let Tokens { proofs, prune_at, tasks, .. } = &mut self.tokens;
        if proofs.len() >= *prune_at {
            proofs.retain(|_, expires| *expires >= now);
            *prune_at = (proofs.len() * 2).max(64);
        }
        match &present.with {
            Presented::Proof(id, expires) => _ = proofs.insert(*id, *expires),
            Presented::Task(id) => _ = tasks.insert((present.node, id.clone())),
        }
    }

    pub(super) fn audit_mint(&self, mint: &Mint, now: Timestamp) -> Result<(), Fault> {
        let wrong = |why: &str| Err(Fault::new("monotonicity", format!("the token {why}")));
        let Some(node) = self.node(mint.node).filter(|node| node.is_live(now)) else {
            return wrong("was minted by a node that could not act");
        };
        if node.deadline.is_some_and(|deadline| mint.expires > deadline) {
            return wrong("outlives its sender");
        }
        if self.decide_shares(node, |ceiling| share_in(mint, ceiling)) != mint.shares {
            return wrong("does not take a share of each budget from what its sender had left");
        }
        if mint.marks != self.marks {
            return wrong("does not carry the run's marks");
        }
        Ok(())
    }

    pub(super) fn audit_hop(
        &self,
        spawn: &Spawn,
        origin: &Arc<Origin>,
        now: Timestamp,
    ) -> Result<(), Fault> {
        let parent = self.node(spawn.parent).filter(|n| n.origin.is_some() && n.is_live(now));
        let decided =
            parent.and_then(|n| self.decide_hop(n, spawn.requested.clone(), origin.clone()));
        if decided.as_ref() != Some(spawn) || self.token_node(&origin.token_hash).is_some() {
            let detail = "its token is not a new one within a live token of this run";
            return Err(Fault::new("monotonicity", detail));
        }
        Ok(())
    }

    pub(super) fn audit_present(&self, present: &Present, now: Timestamp) -> Result<(), Fault> {
        let node = self.node(present.node).filter(|n| n.origin.is_some() && n.is_live(now));
        if node.is_none() || self.remembers(present, now) {
            return Err(Fault::new("containment", "it accepts a request twice, or a dead token"));
        }
        Ok(())
    }
}

impl Node {
    /// The node as that of a token, with which it ends.
    pub(super) fn received(self, origin: Option<Arc<Origin>>) -> Node {
        let deadline = self.deadline.into_iter().chain(origin.as_ref().map(|o| o.expires)).min();
        Node { deadline, origin, ..self }
    }
}

/// A policy loads only if its own ceilings are reported, if need be by a context function.
fn knows_field(policy: &Policy, field: &str) -> bool {
    let mut ceilings = policy.agents.values().flat_map(|agent| &agent.request.parts().ceilings);
    policy.tools.values().any(|tool| tool.context.contains_key(field))
        || ceilings.any(|ceiling| ceiling.field == field)
}

fn share_in(mint: &Mint, ceiling: &Ceiling) -> Option<Number> {
    mint.shares.get(&ceiling.key).and_then(Value::as_number)
}
