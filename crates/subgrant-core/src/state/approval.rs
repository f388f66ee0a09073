//! Held calls, and people's answers to them.

use compact_str::format_compact;
use foldhash::HashMap;

use super::State;
use crate::authority::{Bound, Ceiling};
use crate::call::{CallId, JudgedCall, OPAQUE_MARK, Params, Trace};
use crate::digest::Digest;
use crate::entry::{Answer, Deny};
use crate::json::{Object, Value};
use crate::reason::{Disposition, Reason, ReasonCode, quoted};
use crate::time::Timestamp;
use crate::{Invalid, NodeId, Text};

/// A call that was held for a person.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Approval {
    /// Names it within its run.
    pub id: Text,
    /// The entry that first held it, and its node.
    pub call_id: CallId,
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
    /// When it was first held.
    pub held_at: Timestamp,
    /// When it must be approved and made by.
    pub deadline: Timestamp,
    /// Who answered, and when.
    pub answered: Option<(Text, Timestamp)>,
    recorded: ApprovalStatus,
    key: Key,
}

named_enum! {
    /// Where a held call stands.
    #[non_exhaustive]
    ApprovalStatus {
        /// Nobody has answered yet.
        Pending = "pending",
        /// It may run once.
        Approved = "approved",
        /// A person said no.
        Rejected = "rejected",
        /// It was approved and has run.
        Used = "used",
        /// Its deadline passed first.
        Expired = "expired",
    }
}

/// What an approval binds: the node, scope, tool and arguments. Not the call id, which retries change.
type Key = (NodeId, Text, Option<Text>, Digest);

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Approvals {
    by_id: HashMap<Text, Approval>,
    /// The approval that the next such call meets.
    #[serde(with = "super::snapshot::pairs")]
    current: HashMap<Key, Text>,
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
        match self.recorded {
            ApprovalStatus::Pending | ApprovalStatus::Approved if now > self.deadline => {
                ApprovalStatus::Expired
            }
            recorded => recorded,
        }
    }
}

fn key(node: NodeId, call: &JudgedCall, params: Params) -> Option<Key> {
    let digest = match params {
        Params::Hashed(digest) => digest,
        Params::Unsupported => return None,
        // With no arguments, the context is all that tells one call from another.
        Params::NotGiven => {
            Digest::of(&[Value::from(call.context.clone()).to_canonical().ok()?.as_bytes()])
        }
    };
    Some((node, call.scope.clone(), call.tool.clone(), digest))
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

    /// The nodes with a held call that is unanswered, or whose answer they have not yet met.
    pub fn waiting_nodes(&self, now: Timestamp) -> impl Iterator<Item = NodeId> {
        let open = self.approvals.current.values().filter_map(|id| self.approval(id));
        open.filter(move |held| now <= held.deadline)
            .map(|held| held.call_id.node())
            .filter(move |id| self.node(*id).is_some_and(|node| node.is_live(now)))
    }

    /// Whether `answer` may be recorded now. An approval may be taken back until it is used.
    pub fn check_answer(&self, answer: &Answer, now: Timestamp) -> Result<(), Invalid> {
        let id = quoted(&answer.approval);
        let Some(approval) = self.approval(&answer.approval) else {
            return Err(Invalid(format!("run {} has no held call {id}", quoted(&self.id))));
        };
        match approval.status(now) {
            _ if answer.by.trim().is_empty() => Err(Invalid::new("an answer must say who gave it")),
            ApprovalStatus::Pending => Ok(()),
            ApprovalStatus::Approved if !answer.approved => Ok(()),
            status => Err(Invalid(format!("the held call {id} is already {status}"))),
        }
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
        if self.observes() {
            return refused(None, asked, None);
        }
        let is_plain = call.args.values().all(Value::is_plain);
        let Some(key) = key(id.node(), call, trace.params).filter(|_| is_plain) else {
            let marked = |(_, value): &(&Text, &Value)| value.as_str() == Some(OPAQUE_MARK);
            let name = trace.values.iter().flat_map(Object::iter).find(marked);
            let what = match name {
                Some((name, _)) => format!("the argument {} is not a plain value", quoted(name)),
                None => "its arguments are not plain values".into(),
            };
            let message = format!("it needs a person's approval, and {what}");
            let reason = Reason::new(ReasonCode::NoAuthority, message).on("args");
            return refused(None, reason, Some(Disposition::Unresolved));
        };
        let held = Some(Disposition::HeldPendingGrant);
        let current = self.approvals.current.get(&key).and_then(|id| self.approval(id));
        let lapsed = |a: &&Approval| a.recorded == ApprovalStatus::Rejected && now > a.deadline;
        let outgrown = |a: &&Approval| {
            a.status(now) == ApprovalStatus::Approved && self.outgrows(id.node(), call, a)
        };
        let Some(approval) = current.filter(|a| !lapsed(a) && !outgrown(a)) else {
            // The suffix keeps a mistyped run id from naming another run's call.
            let fresh = format_compact!("a{}-{:.6}", id.seq(), key.3);
            return refused(Some(fresh), asked, held);
        };
        let id = Some(approval.id.clone());
        match approval.status(now) {
            ApprovalStatus::Approved => Consulted { id, refusal: None, disposition: None },
            ApprovalStatus::Pending => refused(id, asked, held),
            ApprovalStatus::Rejected => {
                let reason =
                    Reason::new(ReasonCode::ApprovalRejected, "a person rejected this call");
                refused(id, reason, None)
            }
            ApprovalStatus::Used | ApprovalStatus::Expired => {
                let message = "the time for approving and making this call has run out";
                refused(id, Reason::new(ReasonCode::ApprovalExpired, message), None)
            }
        }
    }
}

impl Approvals {
    /// Opens an approval for a new hold, or closes one whose expiry the caller was just told of.
    pub(super) fn note(&mut self, deny: &Deny, held_at: Timestamp, deadline: Timestamp) {
        let (Some(id), Some(reason)) = (&deny.approval, deny.reasons.first()) else { return };
        if reason.code == ReasonCode::ApprovalExpired {
            self.close(id, ApprovalStatus::Expired);
        } else if reason.code == ReasonCode::ApprovalRequired
            && !self.by_id.contains_key(id)
            && let Some(key) = key(deny.id.node(), &deny.call, deny.trace.params)
        {
            self.current.insert(key.clone(), id.clone());
            self.by_id.insert(
                id.clone(),
                Approval {
                    id: id.clone(),
                    call_id: deny.id,
                    scope: deny.call.scope.clone(),
                    tool: deny.call.tool.clone(),
                    args: deny.trace.values.clone().unwrap_or_default(),
                    context: deny.call.context.clone(),
                    why: reason.message.clone(),
                    held_at,
                    deadline,
                    answered: None,
                    recorded: ApprovalStatus::Pending,
                    key,
                },
            );
        }
    }

    pub(super) fn answer(&mut self, answer: &Answer, at: Timestamp) {
        if let Some(approval) = self.by_id.get_mut(&answer.approval) {
            approval.answered = Some((answer.by.clone(), at));
            approval.recorded =
                if answer.approved { ApprovalStatus::Approved } else { ApprovalStatus::Rejected };
        }
    }

    pub(super) fn consume(&mut self, id: &str) {
        self.close(id, ApprovalStatus::Used);
    }

    fn close(&mut self, id: &str, status: ApprovalStatus) {
        if let Some(approval) = self.by_id.get_mut(id) {
            approval.recorded = status;
            self.current.remove(&approval.key);
        }
    }
}
