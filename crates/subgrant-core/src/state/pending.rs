//! Allowed calls that await an outcome, and paused ones that may re-enter.

use foldhash::HashMap;

use super::{Node, State};
use crate::amount::Amount;
use crate::authority::Ceiling;
use crate::call::{BodyState, CallId, Capture, JudgedCall, Params, Trace};
use crate::digest::Digest;
use crate::entry::{Allow, Outcome};
use crate::quota::Debit;
use crate::{Format, NodeId, Text};

/// An allowed call whose outcome was promised and has not come.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Pending {
    /// The allow's id.
    pub id: CallId,
    /// The hash of the arguments that were checked.
    pub params: Params,
    key: Option<Reentry>,
    /// Whether it counts as paused without having said so.
    pub(super) assumed_paused: bool,
    /// What it paid into each of its node's budgets, if it can re-enter.
    paid: Vec<Amount>,
    /// What it paid into quotas.
    debits: Vec<Debit>,
    /// Whether a person approved it.
    approved: bool,
}

/// What a call must repeat to re-enter: its node, the framework's id, the tool and the arguments.
type Reentry = (NodeId, Text, Option<Text>, Digest);

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Calls {
    /// One bit for each entry, set while it is an allow with no outcome.
    unfinished: Vec<u64>,
    pending: HashMap<CallId, Pending>,
    #[serde(with = "super::snapshot::pairs")]
    paused: HashMap<Reentry, Vec<CallId>>,
}

/// Why an outcome cannot be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutcomeError {
    /// The id names no earlier entry of this node.
    #[error("no call of this agent has that id")]
    UnknownCall,
    /// The call already has one, or was denied.
    #[error("that call already has an outcome, or was never allowed")]
    AlreadyEnded,
    /// `error_code` and `raised` do not go together.
    #[error("an outcome has an `error_code` exactly when its body raised")]
    ErrorCode,
}

fn reentry(node: NodeId, call: &JudgedCall, trace: &Trace) -> Option<Reentry> {
    Some((node, trace.external_id.clone()?, call.tool.clone(), trace.params.digest()?))
}

/// What `call` adds to each budget of `node`, which carries all of its ancestors'.
fn charges<'a>(node: &'a Node, call: &'a JudgedCall) -> impl Iterator<Item = Amount> + 'a {
    budgets(node).map(|budget| budget.charge(&call.scope, &call.context).unwrap_or_default())
}

fn budgets(node: &Node) -> impl Iterator<Item = &Ceiling> {
    node.totals().map(|(ceiling, _)| ceiling).filter(|ceiling| !ceiling.counts_calls())
}

impl State {
    /// The paused call that this one repeats. The same arguments can come to cost more, or to need
    /// approval, through a default, a context function or a link: that makes a new call.
    pub(super) fn paused_call(
        &self,
        node: &Node,
        call: &JudgedCall,
        trace: &Trace,
    ) -> Option<CallId> {
        if self.calls.paused.is_empty() {
            return None;
        }
        let asks = |format| node.authority.asks(self.grounds(format), call).is_some();
        let covers = |first: &Pending| {
            charges(node, call).zip(&first.paid).all(|(charge, paid)| charge <= *paid)
                && self.quotas_were_paid(call, &first.debits)
                && (first.approved || !(asks(self.format) || asks(Format::LATEST)))
        };
        let mut ids = self.calls.paused.get(&reentry(node.id, call, trace)?)?.iter().copied();
        ids.find(|id| self.pending(*id).is_some_and(covers))
    }

    /// Whether the call may re-enter.
    pub(super) fn is_paused(&self, id: CallId) -> bool {
        let key = self.pending(id).and_then(|pending| pending.key.as_ref());
        key.and_then(|key| self.calls.paused.get(key)).is_some_and(|ids| ids.contains(&id))
    }

    /// The call with this id, if it awaits a promised outcome.
    pub fn pending(&self, id: CallId) -> Option<&Pending> {
        self.calls.pending.get(&id)
    }

    /// How many calls await a promised outcome.
    pub fn pending_count(&self) -> usize {
        self.calls.pending.len()
    }

    /// The calls of these nodes that await a promised outcome, sorted.
    pub fn pending_calls(&self, nodes: &[NodeId]) -> Vec<CallId> {
        let has_any = |id: &&NodeId| self.node(**id).is_some_and(|node| node.pending_calls > 0);
        let busy: Vec<_> = nodes.iter().filter(has_any).collect();
        if busy.is_empty() {
            return Vec::new();
        }
        let mut ids: Vec<CallId> = self.calls.pending.keys().copied().collect();
        ids.retain(|id| busy.contains(&&id.node()));
        ids.sort_by_key(|id| (id.node(), id.seq()));
        ids
    }

    /// Whether `outcome` may be recorded for a call of `node`.
    pub fn check_outcome(&self, node: NodeId, outcome: &Outcome) -> Result<(), OutcomeError> {
        let id = outcome.id;
        let has_code = outcome.error_code.as_ref().is_some_and(|code| !code.is_empty());
        if has_code != (outcome.state == BodyState::Raised) {
            Err(OutcomeError::ErrorCode)
        } else if id.node() != node || id.seq() >= self.len || self.node(node).is_none() {
            Err(OutcomeError::UnknownCall)
        } else if !self.calls.is_unfinished(id) {
            Err(OutcomeError::AlreadyEnded)
        } else {
            Ok(())
        }
    }

    /// Whether `id` has the form of one that this run gave out.
    pub fn issued(&self, id: CallId) -> bool {
        id == CallId::new(self.tag, id.node(), id.seq())
    }

    /// Notes that an allowed call has no outcome yet and, if it promised one, how it may re-enter.
    #[inline]
    pub(super) fn await_outcome(&mut self, allow: &Allow) {
        let Allow { id, call, trace, approval, would_deny, debits, .. } = allow;
        self.calls.set_unfinished(*id, true);
        if trace.capture != Capture::PreHookOnly {
            // An approval buys one run of the body, so its call must say that it paused.
            let approved = approval.is_some();
            let assumed_paused = trace.capture == Capture::FrameworkPostHook && !approved;
            let key = reentry(id.node(), call, trace).filter(|_| would_deny.is_empty());
            let payer = self.node(id.node()).filter(|_| key.is_some());
            let paid = payer.map(|node| charges(node, call).collect()).unwrap_or_default();
            let (params, debits) = (trace.params, debits.clone());
            let pending = Pending { id: *id, params, key, assumed_paused, paid, debits, approved };
            self.calls.pending.insert(*id, pending);
            self.calls.set_paused(*id, false);
            if let Some(node) = self.node_mut(id.node()) {
                node.pending_calls += 1;
            }
        }
    }

    /// What each pending call has paid, by the key of the budget.
    pub(super) fn paid_by_budget(&self) -> HashMap<(CallId, Text), Amount> {
        let mut paid = HashMap::default();
        for pending in self.calls.pending.values() {
            let keys = self.node(pending.id.node()).into_iter().flat_map(budgets);
            paid.extend(keys.map(|it| (pending.id, it.key.clone())).zip(pending.paid.clone()));
        }
        paid
    }

    /// Lines `paid` up with the budgets that the nodes have now. Nothing was paid into a new one.
    pub(super) fn restore_paid(&mut self, paid: HashMap<(CallId, Text), Amount>) {
        for pending in self.calls.pending.values_mut() {
            let now = self.nodes.get(pending.id.node().index()).into_iter().flat_map(budgets);
            let into = |budget: &Ceiling| paid.get(&(pending.id, budget.key.clone())).copied();
            pending.paid = now.map(|budget| into(budget).unwrap_or_default()).collect();
        }
    }

    pub(super) fn apply_outcome(&mut self, id: CallId) {
        self.calls.set_unfinished(id, false);
        if let Some(pending) = self.calls.pending.remove(&id) {
            if let Some(key) = &pending.key {
                forget(&mut self.calls.paused, key, id);
            }
            if let Some(node) = self.node_mut(id.node()) {
                node.pending_calls -= 1;
            }
        }
    }
}

impl Calls {
    pub(super) fn set_paused(&mut self, id: CallId, paused: bool) {
        let Some(Pending { key: Some(key), assumed_paused, .. }) = self.pending.get(&id) else {
            return;
        };
        forget(&mut self.paused, key, id);
        if paused || *assumed_paused {
            self.paused.entry(key.clone()).or_default().push(id);
        }
    }

    fn is_unfinished(&self, id: CallId) -> bool {
        let word = self.unfinished.get((id.seq() / 64) as usize);
        word.is_some_and(|word| word >> (id.seq() % 64) & 1 == 1)
    }

    #[inline]
    fn set_unfinished(&mut self, id: CallId, unfinished: bool) {
        let (index, bit) = ((id.seq() / 64) as usize, id.seq() % 64);
        if index >= self.unfinished.len() {
            self.unfinished.resize(index + 1, 0);
        }
        if let Some(word) = self.unfinished.get_mut(index) {
            *word = *word & !(1 << bit) | u64::from(unfinished) << bit;
        }
    }
}

fn forget(paused: &mut HashMap<Reentry, Vec<CallId>>, key: &Reentry, id: CallId) {
    if let Some(ids) = paused.get_mut(key) {
        ids.retain(|other| *other != id);
        if ids.is_empty() {
            paused.remove(key);
        }
    }
}
