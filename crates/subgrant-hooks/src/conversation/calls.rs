//! Tool calls: the decision before, and the outcome after.

use std::path::Path;
use std::sync::Arc;

use subgrant::{
    BodyState, Call, CallId, Capture, Decision, Guard, Mode, Outcome, Reason, ReasonCode, ToolCall,
    Value,
};
use subgrant_core::Format;
use subgrant_core::call::Adapter;
use subgrant_core::digest::Digest;
use subgrant_core::entry::FlagKind;
use subgrant_core::invisible;
use subgrant_core::reason::quoted;

use super::Conversation;
use crate::error::{Error, Result};
use crate::event::{Ended, Role, Status, Subagent, ToolUse, id_of};
use crate::host::Verdict;
use crate::named_paths;
use crate::notes::Awaited;

impl Conversation<'_> {
    pub(super) fn before_tool(&self, actor: Option<&Subagent>, call: &ToolUse) -> Result<Verdict> {
        let tool = call.tool.as_str();
        let guards = self.possible_callers(actor, call)?;
        let Some(own) = guards.first() else { return self.deny_unknown(actor, tool) };

        let escape = self.escape(actor, call)?.map(|act| format!("a sub-agent may not {act}"));
        if let Some(why) = escape.or(call.refusal.map(Into::into)).filter(|_| !self.observes()) {
            let why = Reason::new(ReasonCode::NoAuthority, why);
            let decision = own.record_denial(Call::new(tool).tool(tool), why.clone());
            check_recorded(&decision)?;
            return Ok(Verdict::Deny(format!("The call was denied: {why}.")));
        }
        let is_listed = own.look(|state, _, _| state.root().lists_tool(tool))?;
        let mut verdict = match call.role {
            Role::HandOff(_) if !is_listed => Verdict::Pass,
            Role::Bookkeeping | Role::Stop(_) if !is_listed => {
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
        if matches!(call.role, Role::Launcher) && !matches!(verdict, Verdict::Deny(_)) {
            self.add_launcher(id_of(actor))?;
        }
        if let Some(prompt) = &call.scheduled_prompt
            && !matches!(verdict, Verdict::Deny(_))
        {
            self.scheduled.add(prompt)?;
        }
        if self.is_policy_held {
            let held = Error::PolicyHeld(self.policy_file.clone());
            verdict = match verdict {
                Verdict::Pass if matches!(call.role, Role::Bookkeeping) => Verdict::Pass,
                Verdict::Pass => Verdict::Ask(format!("subgrant: {held}")),
                Verdict::Ask(why) => Verdict::Ask(format!("{why}. Also, {held}")),
                Verdict::Deny(why) => Verdict::Deny(format!("{why} Also, {held}.")),
            };
        }
        if let (Verdict::Deny(why), Some(advice)) = (&mut verdict, call.advice) {
            why.extend([" ", advice]);
        }
        if let Verdict::Deny(why) = &mut verdict
            && self.notes.terms().is_some_and(|terms| !terms.is_adopted)
        {
            why.push_str(
                " The policy file has changed, and cannot be used: `subgrant check` says why.",
            );
        }
        Ok(verdict)
    }

    /// What a sub-agent's call does that only the main thread may, whatever the policy says.
    fn escape(&self, actor: Option<&Subagent>, call: &ToolUse) -> Result<Option<&'static str>> {
        let Some(actor) = actor else { return Ok(None) };
        let Role::Stop(task) = &call.role else { return Ok(call.escape) };
        let is_own = self.notes.with_links(|links| Ok(links.is_task_of(&actor.id, task)))?;
        Ok((!is_own).then_some("stop a task that it did not start"))
    }

    pub(super) fn observes(&self) -> bool {
        self.run.root().look(|state, _, _| state.root().mode == Mode::Observe).unwrap_or(false)
    }

    fn deny_unknown(&self, actor: Option<&Subagent>, tool: &str) -> Result<Verdict> {
        if self.observes() {
            return stop_if_denied(&self.run.root().record_passthrough(Call::new(tool).tool(tool)));
        }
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
        let id = self.unique_id(call.id.as_deref()).unwrap_or_default();
        let tool_call = self.prepare(call, call.cwd.as_deref())?.id(&id);
        // An agent that may be one of several nodes gets the strictest answer among them.
        let guard =
            if guards.len() > 1 { strictest(guards, &tool_call).unwrap_or(own) } else { own };
        let permit = guard.admit(tool_call);
        let decision = permit.decision();
        check_recorded(decision)?;

        let (verdict, call_id) = match (decision.reasons().first(), decision.approval_id()) {
            (None, _) => (Verdict::Pass, decision.call_id()),
            (Some(why), held) if self.host.limits().cannot_ask => {
                let held = held.filter(|_| why.code == ReasonCode::ApprovalRequired);
                let way = held.map(|approval| self.way_to_approve(why, approval));
                return Ok(Verdict::Deny(way.or(permit.message()).unwrap_or_default()));
            }
            // The "No" stands for this very call, and only the user can know whether they still mean it.
            (Some(why), _) if why.code == ReasonCode::ApprovalRejected => {
                let again = "If they have since asked for it, say so in its `description` or in \
                             another argument, and they are asked again.";
                return Ok(Verdict::Deny(format!(
                    "{} {again}",
                    permit.message().unwrap_or_default()
                )));
            }
            (Some(why), Some(_))
                if why.code == ReasonCode::ApprovalRequired && !permit.awaits_approvers() =>
            {
                (Verdict::Ask(prompt(why, call)), None)
            }
            (Some(_), _) => return Ok(Verdict::Deny(permit.message().unwrap_or_default())),
        };
        if let Some(id) = &call.id {
            let awaited = Awaited {
                node: guard.node_id(),
                call_id,
                approval: decision.approval_id().filter(|_| call_id.is_none()).map(Into::into),
                actor: id_of(actor).map(Into::into),
                input: Some(input_hash(call)),
                cwd: call.cwd.clone(),
                kept: self.keep_for(call),
            };
            self.notes.await_call(id, &awaited)?;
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
        match (&call.role, ended.status, actor.zip(ended.started.as_ref())) {
            (Role::HandOff(_), ..) => self.after_hand_off(id_of(actor), id, ended)?,
            // A sub-agent that is killed has no event of its own.
            (Role::Stop(task), Status::Succeeded, _) => self.subagent_stopped(task)?,
            (.., Some((actor, task))) => self.notes.with_links(|links| {
                links.add_command(task, &actor.id);
                Ok(())
            })?,
            _ => {}
        }
        let Some(awaited) = self.notes.take_call(id_of(actor), id)? else { return Ok(()) };
        // This comes first, and is reported last, so that neither keeps the other from being done.
        let put_back = self.put_back(&awaited.kept);
        let guard = self.run.root().at(&awaited.node)?;
        let is_rewritten = awaited.input.as_ref().is_some_and(|judged| *judged != input_hash(call));
        let call_id = match awaited.call_id {
            Some(call_id) if !is_rewritten => call_id,
            _ => self.judge_what_ran(call, &guard, &awaited, is_rewritten)?,
        };
        let outcome = match ended.status {
            Status::Succeeded => self.returned(&guard, call, ended, input),
            Status::Failed => Outcome::new(BodyState::Raised, ended.took).error_code("ToolError"),
        };
        guard.record_outcome(call_id, outcome.invoked_with(call.judged_input()))?;
        put_back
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

    /// Decides, records and charges a call that has run: one that was held, or that was changed.
    fn judge_what_ran(
        &self,
        call: &ToolUse,
        guard: &Guard,
        awaited: &Awaited,
        is_rewritten: bool,
    ) -> Result<CallId> {
        let flag = |kind| guard.flag(kind, vec![call.tool.as_str().into()]);
        // Readers of the first format know no such flag.
        if is_rewritten && guard.look(|state, _, _| state.format())? > Format::One {
            flag(FlagKind::Rewritten)?;
        }
        let mut tool_call = self.prepare(call, awaited.cwd.as_deref().or(call.cwd.as_deref()))?;
        if !is_rewritten {
            tool_call = tool_call.id(call.id.as_deref().unwrap_or_default());
        }
        let mut permit = guard.admit(tool_call.clone());
        if permit.decision().code() == Some(&ReasonCode::ApprovalExpired) {
            permit = guard.admit(tool_call.clone());
        }
        // That a held call ran is the only sign that the user said yes.
        if awaited.call_id.is_none()
            && permit.decision().code() == Some(&ReasonCode::ApprovalRequired)
            && let Some(approval) = permit.decision().approval_id()
        {
            self.run.approve(approval, &self.user())?;
            permit = guard.admit(tool_call);
        }
        let decision = permit.decision();
        if decision.is_allowed()
            && let Some(id) = decision.call_id()
        {
            return Ok(id);
        }
        flag(FlagKind::Unguarded)?;
        let error = if is_rewritten { Error::RanRewritten } else { Error::RanUnguarded };
        Err(error(decision.to_string()))
    }

    /// Enters `cwd`, the conversation's working directory, and gives the call as the engine takes it.
    fn prepare(&self, call: &ToolUse, cwd: Option<&Path>) -> Result<ToolCall> {
        if let Some(cwd) = cwd {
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
        let (mut input, mut defaults) = (call.judged_input(), call.defaults.clone());
        if self.run.policy().is_some_and(|policy| named_paths::are_wanted(policy, &call.tool)) {
            let policy_file = self.project.join(&self.policy_file);
            for (name, paths) in named_paths::in_call(&call.tool, &input, &policy_file) {
                // A default is no part of the call. An argument of that name must not stand in for it.
                input.remove(name);
                if !paths.is_empty() {
                    defaults.insert(name, paths);
                }
            }
        }
        Ok(ToolCall::new(&call.tool, input)
            // The user's own prompt may still refuse the call, and then no later event tells us.
            .capture(Capture::PreHookOnly)
            .defaults(defaults)
            .reading(call.reading.clone())
            .adapter(Some(Arc::new(adapter))))
    }
}

fn input_hash(call: &ToolUse) -> String {
    let text = Value::from(call.input.clone()).to_string();
    format!("{:.32}", Digest::of(&[text.as_bytes()]))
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
