//! Tool calls: the decision before, and the outcome after.

use std::sync::Arc;

use subgrant::{
    BodyState, Call, CallId, Capture, Decision, Guard, Outcome, Reason, ReasonCode, ToolCall, Value,
};
use subgrant_core::call::Adapter;
use subgrant_core::entry::FlagKind;
use subgrant_core::invisible;
use subgrant_core::reason::quoted;

use super::Conversation;
use crate::error::{Error, Result};
use crate::event::{Ended, Role, Status, Subagent, ToolUse, id_of};
use crate::host::Verdict;
use crate::notes::Awaited;

impl Conversation<'_> {
    pub(super) fn before_tool(&self, actor: Option<&Subagent>, call: &ToolUse) -> Result<Verdict> {
        let tool = call.tool.as_str();
        let guards = self.identities(actor)?;
        let Some(own) = guards.first() else { return self.deny_unknown(actor, tool) };

        let is_listed = own.look(|state, _, _| state.root().lists_tool(tool))?;
        let mut verdict = match call.role {
            Role::HandOff(_) if !is_listed => Verdict::Pass,
            Role::Bookkeeping if !is_listed => {
                stop_if_denied(&own.record_passthrough(Call::new(tool).tool(tool)))?
            }
            _ => self.admit(actor, call, own, &guards)?,
        };
        // A held hand-off gets its node now too, since no event comes between the user's yes and its start.
        if let Role::HandOff(hand_off) = &call.role
            && !matches!(verdict, Verdict::Deny(_))
            && let Some(refusal) = self.hand_off(actor, &guards, call.id.as_deref(), hand_off)?
        {
            verdict = Verdict::Deny(refusal);
        }
        if let Some(prompt) = &call.scheduled_prompt
            && !matches!(verdict, Verdict::Deny(_))
        {
            self.scheduled.add(prompt)?;
        }
        if let Verdict::Deny(why) = &mut verdict
            && self.is_policy_edited()?
        {
            why.push_str(" The policy file has changed, which takes effect in a new conversation.");
        }
        Ok(verdict)
    }

    fn deny_unknown(&self, actor: Option<&Subagent>, tool: &str) -> Result<Verdict> {
        let agent = quoted(actor.map_or("", |subagent| &subagent.agent));
        let why = Reason::new(
            ReasonCode::NoAuthority,
            format!("the sub-agent {agent} has stopped, or no allowed hand-off started it"),
        );
        // It has no node, so the run's root keeps the record.
        stop_if_denied(&self.run.root().record_denial(Call::new(tool).tool(tool), why))
    }

    fn admit(
        &self,
        actor: Option<&Subagent>,
        call: &ToolUse,
        own: &Guard,
        guards: &[Guard],
    ) -> Result<Verdict> {
        let tool_call = self.prepare(call)?;
        // An agent that may be one of several nodes gets the strictest answer among them.
        let guard =
            if guards.len() > 1 { strictest(guards, &tool_call).unwrap_or(own) } else { own };
        let permit = guard.admit(tool_call);
        let decision = permit.decision();
        check_recorded(decision)?;

        let (verdict, call_id) = match (decision.reasons().first(), decision.approval_id()) {
            (None, _) => (Verdict::Pass, decision.call_id()),
            (Some(why), Some(_)) => (Verdict::Ask(prompt(why, call)), None),
            (Some(_), None) => return Ok(Verdict::Deny(permit.message().unwrap_or_default())),
        };
        if let Some(id) = &call.id {
            self.notes.await_call(id_of(actor), id, &Awaited { node: guard.node_id(), call_id })?;
        }
        Ok(verdict)
    }

    pub(super) fn after_tool(
        &self,
        actor: Option<&Subagent>,
        call: &ToolUse,
        ended: &Ended,
        input: &[u8],
    ) -> Result {
        // Only its id ties this event to the one before the call.
        let Some(id) = &call.id else { return Ok(()) };
        if let Role::HandOff(_) = call.role {
            self.after_hand_off(id_of(actor), id, ended)?;
        }
        let Some(awaited) = self.notes.take_call(id_of(actor), id)? else { return Ok(()) };
        let guard = self.run.root().at(&awaited.node)?;
        let call_id = match awaited.call_id {
            Some(call_id) => call_id,
            None => self.approve_as_user(call, &guard)?,
        };
        let outcome = match ended.status {
            Status::Succeeded => self.returned(&guard, call, ended, input),
            Status::Failed => Outcome::new(BodyState::Raised, ended.took).error_code("ToolError"),
        };
        guard.record_outcome(call_id, outcome.invoked_with(call.judged_input()))?;
        Ok(())
    }

    /// The outcome of a call that gave a result, with what the run needs of that result.
    fn returned(&self, guard: &Guard, call: &ToolUse, ended: &Ended, input: &[u8]) -> Outcome {
        let outcome = Outcome::new(BodyState::Returned, ended.took);
        if guard.wants_results()
            && let Some(result) = self.host.read_result(call, input)
        {
            return guard.with_result(outcome, &call.tool, &call.judged_input().into(), &result);
        }
        outcome
    }

    /// That a held call ran is the only sign that the user said yes. It is recorded and charged now.
    fn approve_as_user(&self, call: &ToolUse, guard: &Guard) -> Result<CallId> {
        let mut permit = guard.admit(self.prepare(call)?);
        if let Some(approval) = permit.decision().approval_id() {
            self.run.approve(approval, &format!("the user, at {}'s prompt", self.host.title()))?;
            permit = guard.admit(self.prepare(call)?);
        }
        let decision = permit.decision();
        if decision.is_allowed()
            && let Some(id) = decision.call_id()
        {
            return Ok(id);
        }
        guard.flag(FlagKind::Unguarded, vec![call.tool.as_str().into()])?;
        Err(Error::RanUnguarded(decision.to_string()))
    }

    /// Enters the conversation's working directory, and gives the call as the engine takes it.
    fn prepare(&self, call: &ToolUse) -> Result<ToolCall> {
        if let Some(cwd) = &call.cwd {
            let entered = std::env::set_current_dir(cwd);
            // A relative path is the conversation's. Where its folder is gone, no such path may pass.
            if entered.is_err() && call.has_relative_path {
                return Err(Error::NoWorkingDirectory);
            }
        }
        let adapter = Adapter {
            hook_path: self.host.before_tool_event().into(),
            module: format!("subgrant hook {}", self.host.name()).into(),
            version: env!("CARGO_PKG_VERSION").into(),
        };
        Ok(ToolCall::new(&call.tool, call.judged_input())
            // The user's own prompt may still refuse the call, and then no later event tells us.
            .capture(Capture::PreHookOnly)
            .defaults(call.defaults.clone())
            .id(call.id.as_deref().unwrap_or_default())
            .adapter(Some(Arc::new(adapter))))
    }
}

/// The first of `guards` that would deny `call`, or else the first that would hold it.
fn strictest<'a>(guards: &'a [Guard], call: &ToolCall) -> Option<&'a Guard> {
    let mut holder = None;
    for guard in guards {
        match guard.would_admit(call).code() {
            None => {}
            Some(ReasonCode::ApprovalRequired) => holder = holder.or(Some(guard)),
            Some(_) => return Some(guard),
        }
    }
    holder
}

/// What the user is asked about a held call.
fn prompt(why: &Reason, call: &ToolUse) -> String {
    let mut prompt = format!("subgrant: {}", why.message);
    if let Some(text) = call.input.values().find_map(unseen_text) {
        prompt += &format!(". The call has invisible characters, first in {text}");
    }
    prompt
}

/// The first invisible character in `value`, with the text around it. The host's own prompt
/// shows the arguments as they are, so the user would approve it unseen.
fn unseen_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => {
            let is_layout = |at: usize, c: char| {
                matches!(c, '\n' | '\t') || text.split_at(at).1.starts_with("\r\n")
            };
            let (at, _) = invisible::find(text).find(|&(at, c)| !is_layout(at, c))?;
            Some(quoted(text.split_at(text.floor_char_boundary(at.saturating_sub(30))).1))
        }
        Value::Array(items) => items.iter().find_map(unseen_text),
        Value::Object(members) => members.iter().find_map(|(_, member)| unseen_text(member)),
        _ => None,
    }
}

/// The verdict for an agent that can make no call at all, if `decision` denies.
fn stop_if_denied(decision: &Decision) -> Result<Verdict> {
    check_recorded(decision)?;
    let advice = "Make no more tool calls, and report what is left undone.";
    let denial =
        decision.reasons().first().map(|why| format!("The call was denied: {why}. {advice}"));
    Ok(denial.map_or(Verdict::Pass, Verdict::Deny))
}

/// A store that fails is our error, where a denial is the policy's answer.
fn check_recorded(decision: &Decision) -> Result {
    match decision.reasons().first() {
        Some(why) if why.code == ReasonCode::StoreUnavailable => {
            Err(Error::Unrecorded(why.to_string()))
        }
        _ => Ok(()),
    }
}
