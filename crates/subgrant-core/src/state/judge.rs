//! The reasons to refuse a call: its node's life, its authority and the totals so far.

use super::{Node, State};
use crate::Format;
use crate::amount::Amount;
use crate::authority::{Bound, Ceiling};
use crate::call::JudgedCall;
use crate::json::{Object, Value};
use crate::reason::{Reason, ReasonCode, quoted};
use crate::time::Timestamp;

/// Whether a call has yet to be added to budgets and counts of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    /// It is new, so it must fit in what is left.
    Due,
    /// It repeats a paused call, which was charged when it was first allowed.
    Paid,
}

impl State {
    /// Every reason to refuse a live call, apart from approvals.
    ///
    /// It must pass the latest rules, and those of the run's format, by which it will be verified.
    #[inline]
    pub fn judge(
        &self,
        node: &Node,
        call: &JudgedCall,
        charge: Charge,
        now: Timestamp,
    ) -> Vec<Reason> {
        let reasons = self.judge_in(Format::LATEST, node, call, charge, now);
        if reasons.is_empty() && self.format != Format::LATEST {
            return self.judge_in(self.format, node, call, charge, now);
        }
        reasons
    }

    /// Every reason that the rules of `format` give to refuse `call`, apart from approvals.
    #[inline]
    pub fn judge_in(
        &self,
        format: Format,
        node: &Node,
        call: &JudgedCall,
        charge: Charge,
        now: Timestamp,
    ) -> Vec<Reason> {
        let mut reasons = Vec::new();
        if !node.is_live(now) {
            reasons.extend(self.inactivity(node, now));
            return reasons;
        }
        if call.metered && self.root.limits.strict_metering {
            reasons.extend(unmetered(node, &call.context));
            if !reasons.is_empty() {
                return reasons;
            }
        }
        node.authority.judge_bounds(call, &mut reasons);
        if self.root.origin.is_some() && format >= Format::Two {
            reasons.extend(self.unknown_bounds(node, call));
        }
        if charge == Charge::Due && !node.spent.is_empty() {
            self.judge_totals(node, call, &mut reasons);
            reasons.sort_by(|a, b| a.constraint.cmp(&b.constraint));
        }
        node.authority.judge_args(self.grounds(format), call, &mut reasons);
        reasons
    }

    /// Why `node` can make no call at all.
    pub fn inactivity(&self, node: &Node, now: Timestamp) -> Option<Reason> {
        if node.revoked {
            return Some(Reason::new(ReasonCode::Revoked, "this agent's authority was revoked"));
        }
        if node.done {
            return Some(Reason::new(ReasonCode::NodeFinalized, "this agent has completed"));
        }
        let first =
            self.lineage(node.id).take_while(|above| above.deadline == node.deadline).last();
        let first = first.filter(|_| node.is_expired(now))?;
        let message = format!("the time given to {} has run out", quoted(&first.agent));
        let reason = Reason::new(ReasonCode::Expired, message);
        Some(reason.with(first.authority.parts().ttl, now.seconds_since(first.born)))
    }

    fn judge_totals(&self, node: &Node, call: &JudgedCall, reasons: &mut Vec<Reason>) {
        for holder in self.lineage(node.id) {
            for (ceiling, spent) in holder.totals() {
                let Some(charge) = ceiling.charge(&call.scope, &call.context) else { continue };
                let limit = ceiling.total().and_then(Amount::of).unwrap_or_default();
                let is_named = |reason: &Reason| reason.constraint.as_ref() == Some(&ceiling.key);
                if spent.plus(charge) > limit && !reasons.iter().any(is_named) {
                    reasons.push(exhausted(holder, ceiling, (spent, charge, limit)));
                }
            }
        }
    }
}

#[cold]
fn exhausted(holder: &Node, ceiling: &Ceiling, amounts: (Amount, Amount, Amount)) -> Reason {
    let ((spent, charge, limit), agent) = (amounts, quoted(&holder.agent));
    let message = if ceiling.counts_calls() {
        format!("the {limit} calls allowed to {agent} and its sub-agents are used up")
    } else {
        let (field, left) = (&ceiling.field, limit.minus(spent));
        format!("{field} is {charge}, and only {left} is left of the {limit} budgeted for {agent}")
    };
    let is_budget = matches!(ceiling.bound, Bound::Budget(_));
    let code = if is_budget { ReasonCode::BudgetExhausted } else { ReasonCode::CeilingExceeded };
    let reason = Reason::new(code, message).on(ceiling.key.clone());
    reason.with(ceiling.limit(), spent.plus(charge).to_value())
}

fn unmetered(node: &Node, context: &Object) -> Option<Reason> {
    let ceilings = node.authority.parts().ceilings.iter().filter(|ceiling| ceiling.is_metered());
    let missing = ceilings.filter(|c| context.get(&c.field).is_none_or(|v| *v == Value::Null));
    let (keys, fields): (Vec<_>, Vec<_>) = missing.map(|c| (&*c.key, &*c.field)).unzip();
    let message = || format!("a metered call must report its {}", fields.join(" and "));
    (!keys.is_empty()).then(|| Reason::new(ReasonCode::Unmetered, message()).on(keys.join(",")))
}
