//! Held calls, and which later calls an answer to one bears on.

use compact_str::format_compact;
use foldhash::HashMap;

use super::{Node, Phase, State};
use crate::approvers::Approvers;
use crate::authority::{AskCause, Bound, Ceiling};
use crate::call::{CallId, JudgedCall, OPAQUE_MARK, Params, Trace};
use crate::digest::Digest;
use crate::entry::{Allow, Answer, Deny};
use crate::json::{Object, Value};
use crate::policy::ApprovalBinds;
use crate::reason::{Disposition, Reason, ReasonCode, inert, quoted};
use crate::time::Timestamp;
use crate::{NodeId, Text};

/// A call that was held for a person.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Approval {
    /// Names it within its run.
    pub id: Text,
    /// The entry that first held it, and its node.
    pub call_id: CallId,
    /// The hash of that entry, which an approver signs.
    pub hold: Digest,
    /// The permission that it needs.
    pub scope: Text,
    /// The tool's name.
    pub tool: Option<Text>,
    /// Its arguments, cut short where they are long.
    pub args: Object,
    /// What it reports to ceilings and budgets.
    pub context: Object,
    /// Why it must ask.
    pub why: String,
    /// All that made it ask, by the values on the record.
    pub causes: Vec<AskCause>,
    /// When it was first held.
    pub held_at: Timestamp,
    /// When it must be approved and made by.
    pub deadline: Timestamp,
    /// Who answered, and when.
    pub answered: Option<(Text, Timestamp)>,
    /// The key that signed the answer.
    pub signed_by: Option<Text>,
    /// Whether it is approved for the rest of the run.
    pub for_run: bool,
    /// What the model is told with a rejection.
    pub note: Option<Text>,
    /// The node that was last held by it, until the call is made.
    waiter: Option<NodeId>,
    recorded: ApprovalStatus,
    key: Key,
}

named_enum! {
    /// Where a held call stands.
    #[non_exhaustive]
    ApprovalStatus {
        /// Nobody has answered yet.
        Pending = "pending",
        /// It may run: once, or for the rest of the run.
        Approved = "approved",
        /// A person said no.
        Rejected = "rejected",
        /// It was approved and has run.
        Used = "used",
        /// Its deadline passed first.
        Expired = "expired",
    }
}

/// What an approval binds. Not the call id, which retries change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
struct Key {
    caller: Caller,
    scope: Text,
    tool: Option<Text>,
    args: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
enum Caller {
    Instance(NodeId),
    /// The agents' names from the caller up to the root, or to the nearest node of a received token.
    Role(Vec<Text>, NodeId),
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Approvals {
    by_id: HashMap<Text, Approval>,
    /// The approval that the next such call meets.
    #[serde(with = "super::snapshot::pairs")]
    current: HashMap<Key, Text>,
    /// Those for the rest of the run, oldest first.
    standing: Vec<Text>,
}

/// What the approvals say of a call that must ask.
pub(super) struct Consulted {
    pub(super) id: Option<Text>,
    pub(super) refusal: Option<Reason>,
    pub(super) disposition: Option<Disposition>,
}

impl Approval {
    /// Where it stands at `now`.
    pub fn status(&self, now: Timestamp) -> ApprovalStatus {
        let has_lapsed = now > self.deadline && !self.for_run;
        match self.recorded {
            ApprovalStatus::Pending | ApprovalStatus::Approved if has_lapsed => {
                ApprovalStatus::Expired
            }
            recorded => recorded,
        }
    }
}

fn args_digest(call: &JudgedCall, params: Params) -> Option<Digest> {
    match params {
        Params::Hashed(digest) => Some(digest),
        Params::Unsupported => None,
        // With no arguments, the context is all that tells one call from another.
        Params::NotGiven => {
            Some(Digest::of(&[Value::from(call.context.clone()).to_canonical().ok()?.as_bytes()]))
        }
    }
}

impl State {
    /// The held call with this id.
    pub fn approval(&self, id: &str) -> Option<&Approval> {
        self.approvals.by_id.get(id)
    }

    /// Every call that was ever held, oldest first.
    pub fn approvals(&self) -> Vec<&Approval> {
        let mut all: Vec<_> = self.approvals.by_id.values().collect();
        all.sort_by_key(|approval| approval.call_id.seq());
        all
    }

    /// Who may answer, if the policy says or an earlier one listed keys.
    pub fn approvers(&self) -> Option<&Approvers> {
        self.root.approvers()
    }

    /// Whether `held` is unanswered, and some agent could still make the call.
    pub fn awaits_answer(&self, held: &Approval, now: Timestamp) -> bool {
        let can_be_made = match held.key.caller {
            Caller::Instance(node) => self.node(node).is_some_and(|node| node.is_live(now)),
            Caller::Role(_, top) => {
                self.is_for(held, held.call_id.node())
                    && !self.is_revoked(held)
                    && self.node(top).is_some_and(|top| top.is_live(now))
            }
        };
        self.phase == Phase::Open && held.status(now) == ApprovalStatus::Pending && can_be_made
    }

    /// The nodes with a held call that is unanswered, or whose answer they have not yet met.
    pub fn waiting_nodes(&self, now: Timestamp) -> impl Iterator<Item = NodeId> {
        let open = self.approvals.current.values().filter_map(|id| self.approval(id));
        open.filter(move |held| now <= held.deadline)
            .filter_map(|held| held.waiter)
            .filter(move |id| self.node(*id).is_some_and(|node| node.is_live(now)))
    }

    /// Whether `node` is the agent that `held` binds.
    pub fn is_for(&self, held: &Approval, node: NodeId) -> bool {
        held.key.caller == Caller::Instance(node) || held.key.caller == self.caller_of(node)
    }

    /// Whom an approval of a call by `node` would bind.
    fn caller_of(&self, node: NodeId) -> Caller {
        if self.root.limits.approval_binds == ApprovalBinds::Instance {
            return Caller::Instance(node);
        }
        // The holders of two tokens may give the same names, and must not share approvals.
        let is_top = |node: &&Node| node.origin.is_some() || node.parent.is_none();
        let top = self.lineage(node).find(is_top).map_or(NodeId::ROOT, |top| top.id);
        let below = self.lineage(node).take_while(|node| node.id != top);
        Caller::Role(below.map(|node| node.agent.clone()).collect(), top)
    }

    fn key(&self, node: NodeId, call: &JudgedCall, params: Params) -> Option<Key> {
        let (scope, tool) = (call.scope.clone(), call.tool.clone());
        Some(Key { caller: self.caller_of(node), scope, tool, args: args_digest(call, params)? })
    }

    /// The approval of exactly this call. One from before the run bound roles still names its node.
    fn current_approval(&self, node: NodeId, key: &Key) -> Option<&Approval> {
        let current = &self.approvals.current;
        let of_instance = || current.get(&Key { caller: Caller::Instance(node), ..key.clone() });
        self.approval(current.get(key).or_else(of_instance)?)
    }

    /// What a revoked agent asked for does not pass to the next one in its role.
    fn is_revoked(&self, held: &Approval) -> bool {
        let askers = [held.call_id.node()].into_iter().chain(held.waiter);
        askers.filter_map(|node| self.node(node)).any(|node| node.revoked)
    }

    /// Whether the yes that `approval` got still counts, under the policy that the run has now.
    fn still_counts(&self, approval: &Approval) -> bool {
        let by = approval.answered.as_ref().map_or("", |(by, _)| by);
        let would_count = |approvers: &Approvers| {
            approvers.accepts(approval.signed_by.as_ref())
                && !approvers.bars(by, self.root.principal.as_deref())
        };
        !self.is_revoked(approval) && self.approvers().is_none_or(would_count)
    }

    /// Whether `call` reports more of some bounded quantity than the approver was shown.
    fn outgrows(&self, node: NodeId, call: &JudgedCall, approval: &Approval) -> bool {
        let grew = |ceiling: &Ceiling| {
            let read = |context: &Object| context.get(&ceiling.field).and_then(Value::as_number);
            matches!(ceiling.bound, Bound::Max(_) | Bound::Budget(_))
                && read(&call.context) > read(&approval.context)
        };
        self.node(node).is_some_and(|node| node.authority.parts().ceilings.iter().any(grew))
    }

    /// Whether `approval`, which has a yes, lets the very call that was held run.
    fn admits(&self, approval: &Approval, node: NodeId, call: &JudgedCall, trace: &Trace) -> bool {
        // Whoever can append could pair harmless values with the hash of harmful ones. Only a live
        // call has its values.
        let was_misshown = self.needs_signed_answers()
            && trace.values.as_ref().is_some_and(|values| *values != approval.args);
        self.still_counts(approval)
            && !self.outgrows(node, call, approval)
            && !was_misshown
            && !self.repeats_under_new_marks(approval, node, call)
    }

    /// Whether an approval for the run has been used, and `after` now asks what it did not answer.
    fn repeats_under_new_marks(
        &self,
        approval: &Approval,
        node: NodeId,
        call: &JudgedCall,
    ) -> bool {
        let asks_anew = |node: &Node| {
            let causes = node.authority.ask_causes(self.grounds(self.format), call);
            causes.iter().any(|cause| cause.came_after(&approval.causes))
        };
        approval.for_run && approval.waiter.is_none() && self.node(node).is_some_and(asks_anew)
    }

    /// Whether `approval` is for the rest of the run, and answers for all that makes `call` ask.
    pub(super) fn covers(&self, approval: &Approval, node: NodeId, call: &JudgedCall) -> bool {
        let asks_no_more = |node: &Node| {
            let causes = node.authority.ask_causes(self.grounds(self.format), call);
            causes.iter().all(|cause| cause.is_among(&approval.causes))
        };
        approval.for_run
            && (&approval.scope, &approval.tool) == (&call.scope, &call.tool)
            && self.is_for(approval, node)
            && self.still_counts(approval)
            && self.node(node).is_some_and(asks_no_more)
    }

    pub(super) fn consult_approvals(
        &self,
        id: CallId,
        call: &JudgedCall,
        trace: &Trace,
        asked: Reason,
        now: Timestamp,
    ) -> Consulted {
        let refused =
            |id, reason, disposition| Consulted { id, refusal: Some(reason), disposition };
        let allowed =
            |by: &Approval| Consulted { id: Some(by.id.clone()), refusal: None, disposition: None };
        if self.observes() {
            return refused(None, asked, None);
        }
        let (node, is_plain) = (id.node(), call.args.values().all(Value::is_plain));
        let Some(key) = self.key(node, call, trace.params).filter(|_| is_plain) else {
            return refused(None, cannot_bind(trace), Some(Disposition::Unresolved));
        };

        let current = self.current_approval(node, &key).filter(|held| match held.status(now) {
            ApprovalStatus::Pending => !self.is_revoked(held),
            ApprovalStatus::Approved => self.admits(held, node, call, trace),
            ApprovalStatus::Rejected => now <= held.deadline,
            ApprovalStatus::Used | ApprovalStatus::Expired => true,
        });
        // An answer to this very call goes before one for the whole run.
        match current.map(|held| (held, held.status(now))) {
            Some((held, ApprovalStatus::Approved)) => return allowed(held),
            Some((held, ApprovalStatus::Rejected)) => {
                return refused(Some(held.id.clone()), rejection(held), None);
            }
            _ => {}
        }
        let mut standing = self.approvals.standing.iter().filter_map(|id| self.approval(id));
        if let Some(approval) = standing.find(|approval| self.covers(approval, node, call)) {
            return allowed(approval);
        }

        let waits = Some(Disposition::HeldPendingGrant);
        match current {
            // The suffix keeps a mistyped run id from naming another run's call.
            None => refused(Some(format_compact!("a{}-{:.6}", id.seq(), key.args)), asked, waits),
            Some(held) if held.status(now) == ApprovalStatus::Pending => {
                refused(Some(held.id.clone()), asked, waits)
            }
            Some(held) => {
                let message = "the time for approving and making this call has run out";
                let reason = Reason::new(ReasonCode::ApprovalExpired, message);
                refused(Some(held.id.clone()), reason, None)
            }
        }
    }

    /// Opens an approval for a new hold, or closes one whose expiry the caller was just told of.
    ///
    /// `hash` is that of the denial's entry.
    pub(super) fn note_hold(&mut self, deny: &Deny, now: Timestamp, hash: Digest) {
        let (Some(id), Some(reason)) = (&deny.approval, deny.reasons.first()) else { return };
        if reason.code == ReasonCode::ApprovalExpired {
            return self.approvals.close(id, ApprovalStatus::Expired);
        }
        if reason.code != ReasonCode::ApprovalRequired {
            return;
        }
        let waiter = Some(deny.id.node());
        if let Some(held) = self.approvals.by_id.get_mut(id) {
            held.waiter = waiter;
            return;
        }
        let Some(node) = self.node(deny.id.node()) else { return };
        let Some(key) = self.key(node.id, &deny.call, deny.trace.params) else { return };
        let approval = Approval {
            id: id.clone(),
            call_id: deny.id,
            hold: hash,
            scope: deny.call.scope.clone(),
            tool: deny.call.tool.clone(),
            args: deny.trace.values.clone().unwrap_or_default(),
            context: deny.call.context.clone(),
            why: reason.message.clone(),
            causes: node.authority.ask_causes(self.grounds(self.format), &deny.call),
            held_at: now,
            deadline: now.after(self.root.limits.approval_ttl),
            answered: None,
            signed_by: None,
            for_run: false,
            note: None,
            waiter,
            recorded: ApprovalStatus::Pending,
            key: key.clone(),
        };
        self.approvals.current.insert(key, id.clone());
        self.approvals.by_id.insert(id.clone(), approval);
    }

    /// Spends the approval `id`, which `allow` names.
    pub(super) fn use_approval(&mut self, id: &str, allow: &Allow) {
        if !self.approval(id).is_some_and(|approval| approval.for_run) {
            return self.approvals.close(id, ApprovalStatus::Used);
        }
        // This call may have had a hold of its own, which nobody need answer now.
        let (node, params) = (allow.id.node(), allow.trace.params);
        let own = self.key(node, &allow.call, params).and_then(|key| {
            self.current_approval(node, &key).map(|own| (own.id.clone(), own.recorded))
        });
        if let Some((own, ApprovalStatus::Pending)) = own {
            self.approvals.close(&own, ApprovalStatus::Used);
        }
        if let Some(approval) = self.approvals.by_id.get_mut(id) {
            approval.waiter = None;
        }
    }
}

#[cold]
fn cannot_bind(trace: &Trace) -> Reason {
    let marked = |(_, value): &(&Text, &Value)| value.as_str() == Some(OPAQUE_MARK);
    let what = match trace.values.iter().flat_map(Object::iter).find(marked) {
        Some((name, _)) => format!("the argument {} is not a plain value", quoted(name)),
        None => "its arguments are not plain values".into(),
    };
    let message = format!("it needs a person's approval, and {what}");
    Reason::new(ReasonCode::NoAuthority, message).on("args")
}

fn rejection(held: &Approval) -> Reason {
    let message = match &held.note {
        Some(note) => {
            format!("a person rejected this call, saying {}", inert(&Value::from(note).to_string()))
        }
        None => "a person rejected this call".into(),
    };
    Reason::new(ReasonCode::ApprovalRejected, message)
}

impl Approvals {
    pub(super) fn answer(&mut self, answer: &Answer, at: Timestamp) {
        let Some(approval) = self.by_id.get_mut(&answer.approval) else { return };
        approval.answered = Some((answer.by.clone(), at));
        approval.signed_by = answer.signature.as_ref().map(|signed| signed.key.clone());
        (approval.for_run, approval.note) = (answer.for_run, answer.note.clone());
        approval.recorded =
            if answer.approved { ApprovalStatus::Approved } else { ApprovalStatus::Rejected };
        self.standing.retain(|id| *id != answer.approval);
        self.standing.extend(answer.for_run.then(|| answer.approval.clone()));
    }

    fn close(&mut self, id: &str, status: ApprovalStatus) {
        if let Some(approval) = self.by_id.get_mut(id) {
            (approval.recorded, approval.for_run) = (status, false);
            self.current.remove(&approval.key);
        }
    }
}
