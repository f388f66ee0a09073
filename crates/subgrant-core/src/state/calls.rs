//! Decisions on calls, and what an allow or a deny changes.

use super::approval::Consulted;
use super::{Charge, Node, State};
use crate::amount::Amount;
use crate::authority::Ceiling;
use crate::call::{JudgedCall, Trace, Unreadable, bounded_args};
use crate::entry::{Allow, Deny, Event};
use crate::mask::{Masks, masked_whole};
use crate::policy::StrikeMode;
use crate::quota::Posting;
use crate::reason::{Disposition, Reason, ReasonCode};
use crate::time::Timestamp;
use crate::{Format, NodeId, Text};

/// The most that is kept of an argument that broke a rule.
pub(crate) const REFUSED_ARGUMENT_BYTES: usize = 4096;

/// A call, before it is decided.
#[derive(Clone, Debug, Default)]
pub struct CallRequest {
    /// What is judged.
    pub call: JudgedCall,
    /// How it is tracked. `values` is recorded only if the call is held or observed.
    pub trace: Trace,
    /// Whether it is judged at all.
    pub handling: Handling,
    /// The caller's word for a denial, should there be one.
    pub disposition: Option<Disposition>,
    /// What its entry holds in place of the credentials that rules read.
    pub masks: Option<Box<Masks>>,
    /// The last entry of each of [`State::accounts_to_charge`] that has one. None until they are read.
    pub latest_postings: Option<Vec<Posting>>,
}

impl CallRequest {
    /// Marks the call as one that cannot be judged, unless its verdict is already known.
    pub fn mark_unreadable(&mut self, why: Unreadable) {
        if matches!(self.handling, Handling::Judge) {
            self.handling = Handling::Unreadable(Box::new(why.into_reason()));
        }
    }
}

/// Whether a call is judged, or its verdict is already known.
#[derive(Clone, Debug, Default)]
pub enum Handling {
    /// Judge it.
    #[default]
    Judge,
    /// It could not be read or mapped. Observe mode lets it run all the same.
    Unreadable(Box<Reason>),
    /// The caller refused it, and only wants that recorded.
    Refused(Box<Reason>),
    /// It runs unjudged, unless its node can no longer act.
    Unlisted,
}

impl State {
    /// Decides a call: an allow, a deny, or the resumption of a paused call.
    #[inline]
    pub fn decide_call(&self, node: &Node, mut request: CallRequest, now: Timestamp) -> Event {
        let masks = request.masks.take();
        let mut event = self.decide_unmasked(node, request, now);
        if let Some(masks) = masks {
            masks.apply(&mut event, self.format);
            event = self.verifiable(node, event, now);
        }
        event
    }

    /// `event`, in a form that still verifies now that it is masked. No run could resume past one
    /// that does not.
    #[cold]
    fn verifiable(&self, node: &Node, event: Event, now: Timestamp) -> Event {
        let mut allow = match event {
            Event::Allow(allow) if allow.call.facts.masked => allow,
            other => return other,
        };
        if self.audit_allow(&allow, now).is_ok() {
            return Event::Allow(allow);
        }
        // A rule may name the credential itself, as the pattern `mysql -phunter2 *` does.
        allow.call.args = masked_whole(&allow.call.args);
        if self.audit_allow(&allow, now).is_ok() {
            return Event::Allow(allow);
        }
        let message = "a recipient or the like in it would be recorded as a mask";
        let reason = Reason::new(ReasonCode::NoAuthority, message).on("args");
        let Allow { mut call, trace, .. } = allow;
        call.facts.masked = false;
        let handling = Handling::Unreadable(Box::new(reason));
        let request = CallRequest { call, trace, handling, ..CallRequest::default() };
        self.decide_unmasked(node, request, now)
    }

    #[inline]
    fn decide_unmasked(&self, node: &Node, request: CallRequest, now: Timestamp) -> Event {
        let CallRequest { mut call, mut trace, handling, mut disposition, latest_postings, .. } =
            request;
        let id = self.next_call_id(node.id);
        let unlisted = matches!(handling, Handling::Unlisted);
        let is_callers_refusal = matches!(handling, Handling::Refused(_));
        let mut approval = None;
        let mut strike = false;
        let mut debits = Vec::new();
        trace.about.take_if(|_| !self.lacks_description(call.tool.as_ref()));

        let reasons = match handling {
            Handling::Judge => {
                // A paused call is judged again, since its agent may have been revoked meanwhile.
                let paused = self.paused_call(node, &call, &trace);
                let charge = if paused.is_some() { Charge::Paid } else { Charge::Due };
                let mut reasons = self.judge(node, &call, charge, now);
                if !reasons.is_empty() {
                    // Only a broken rule is a strike. Waiting for a person is none.
                    strike = self.root.limits.strikes.is_some() && !node.revoked;
                } else if let Some(paused) = paused {
                    return Event::Resume(paused);
                } else {
                    // Other runs can use a quota up, so meeting its end is no strike either.
                    match self.decide_debits(&call, latest_postings.as_deref(), now) {
                        Ok(decided) => debits = decided,
                        Err(refusals) => reasons = refusals,
                    }
                }
                if reasons.is_empty()
                    && let Some(answer) = self.seek_approval(node, &call, &trace, now)
                {
                    // Approval comes last, so that nobody is asked about what the rules refuse.
                    approval = answer.id;
                    disposition = answer.disposition;
                    reasons.extend(answer.refusal);
                }
                reasons
            }
            Handling::Refused(reason) => vec![*reason],
            Handling::Unreadable(reason) => {
                disposition = disposition.or(Some(Disposition::Unresolved));
                // A revocation goes first, since that stops a call even in observe mode.
                let mut reasons = Vec::from_iter(self.inactivity(node, now));
                reasons.push(*reason);
                reasons
            }
            Handling::Unlisted => Vec::from_iter(self.inactivity(node, now)),
        };

        let Some(first) = reasons.first() else {
            // The values were kept in case a person had to be shown them. Only `learn` needs them now.
            if !self.observes() {
                trace.values = None;
            }
            let (would_deny, marks) = (Vec::new(), self.new_marks(&call));
            return Event::Allow(Allow {
                id,
                call,
                trace,
                approval,
                would_deny,
                unlisted,
                marks,
                debits,
            });
        };
        // What broke a rule may be huge, or have no canonical form.
        call.args = bounded_args(&call.args, REFUSED_ARGUMENT_BYTES);
        // Observe mode lets the call run, unless it is the caller who has already stopped it.
        if self.only_notes(first) && !is_callers_refusal {
            let (would_deny, marks, debits) = (reasons, self.new_marks(&call), Vec::new());
            return Event::Allow(Allow {
                id,
                call,
                trace,
                approval,
                would_deny,
                unlisted,
                marks,
                debits,
            });
        }

        if first.code == ReasonCode::ScopeNotGranted {
            disposition = disposition.or(Some(Disposition::OutOfAuthority));
        }
        // A denied call has no outcome to track. A held one keeps the hash that its approval will
        // bind, and the values for its approver to see.
        let mut kept =
            Trace { external_id: trace.external_id, kept: trace.kept, ..Trace::default() };
        if first.code == ReasonCode::ApprovalRequired {
            kept.params = trace.params;
            kept.values = trace.values;
        }
        Event::Deny(Box::new(Deny {
            id,
            call,
            trace: kept,
            reasons,
            disposition,
            approval,
            strike,
            spooled: None,
        }))
    }

    /// What [`State::decide_call`] would refuse `call` for, with nothing recorded or charged.
    #[inline]
    pub fn dry_run(
        &self,
        node: &Node,
        call: &JudgedCall,
        trace: &Trace,
        latest_postings: &[Posting],
        now: Timestamp,
    ) -> Vec<Reason> {
        let mut reasons = self.judge(node, call, Charge::Due, now);
        if reasons.is_empty()
            && let Err(refusals) = self.decide_debits(call, Some(latest_postings), now)
        {
            return refusals;
        }
        if reasons.is_empty()
            && let Some(answer) = self.seek_approval(node, call, trace, now)
        {
            reasons.extend(answer.refusal);
        }
        reasons
    }

    /// Where a live call stands with its approver, if it needs one.
    #[inline]
    fn seek_approval(
        &self,
        node: &Node,
        call: &JudgedCall,
        trace: &Trace,
        now: Timestamp,
    ) -> Option<Consulted> {
        if let Some(asked) = node.authority.asks(self.grounds(self.format), call) {
            return Some(self.consult_approvals(
                self.next_call_id(node.id),
                call,
                trace,
                asked,
                now,
            ));
        }
        if self.format == Format::LATEST {
            return None;
        }
        // An approval that the run's own rules do not ask for would not verify, so it is refused.
        let mut reason = node.authority.asks(self.grounds(Format::LATEST), call)?;
        reason.code = ReasonCode::ArgumentNotAllowed;
        reason.message.push_str(", which takes a new run, as this one is in an older format");
        Some(Consulted { id: None, refusal: Some(reason), disposition: None })
    }

    #[inline]
    pub(super) fn apply_allow(&mut self, allow: &Allow) {
        let Allow { id, call, approval, debits, .. } = allow;
        self.note_allow(allow);
        if allow.is_charged() {
            self.debit(id.node(), |ceiling| ceiling.charge(&call.scope, &call.context));
            self.note_usage(id.node(), call);
            self.apply_debits(debits);
            self.note_payment(allow);
        }
        if let Some(approval) = approval {
            self.use_approval(approval, allow);
        }
        self.await_outcome(allow);
    }

    /// Adds to the totals of a node and of each ancestor.
    pub(super) fn debit(&mut self, node: NodeId, charge: impl Fn(&Ceiling) -> Option<Amount>) {
        let mut next = Some(node);
        // A child carries every total that its ancestors keep, so the first without one ends it.
        while let Some(node) = next.and_then(|id| self.node_mut(id)).filter(|n| !n.spent.is_empty())
        {
            for (ceiling, spent) in node.authority.parts().ceilings.iter().zip(&mut node.spent) {
                *spent = spent.plus(charge(ceiling).unwrap_or_default());
            }
            next = node.parent;
        }
    }

    pub(super) fn apply_deny(&mut self, deny: &Deny) {
        self.spooled.extend(deny.spooled.map(|spooled| spooled.id));
        let Some(strikes) = self.root.limits.strikes.filter(|_| deny.strike) else { return };
        let Some(node) = self.node_mut(deny.id.node()) else { return };
        let together = strikes.mode == StrikeMode::Total;
        let scope = if together { Text::default() } else { deny.call.scope.clone() };
        let count = node.strikes.entry(scope).or_default();
        *count = count.saturating_add(1);
        if *count >= strikes.n {
            self.struck_out = Some((deny.id.node(), deny.call.scope.clone(), *count));
        }
    }
}
