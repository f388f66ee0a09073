//! Tool calls: the decision before, and the outcome after.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use subgrant::{
    BodyState, Call, CallId, Capture, Decision, Guard, Object, Outcome, Reason, ReasonCode,
    ToolCall, Value,
};
use subgrant_core::call::Adapter;
use subgrant_core::entry::FlagKind;
use subgrant_core::invisible;
use subgrant_core::reason::quoted;

use super::event::Event;
use super::notes::Awaited;
use super::{Conversation, Result, Verdict, enter};

/// Tools that touch nothing outside the conversation. They pass unless the policy lists them.
const BOOKKEEPING: &[&str] = &[
    "AskUserQuestion",
    "BashOutput",
    "EnterPlanMode",
    "ExitPlanMode",
    "KillShell",
    "ListAgents",
    "ReportFindings",
    "StructuredOutput",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
];

impl Conversation {
    pub(super) fn before_tool(&self, event: &Event) -> Result<Verdict> {
        let (tool, input) = event.tool()?;
        let guards = self.identities(event)?;
        let Some(own) = guards.first() else {
            let agent = quoted(event.agent_type.as_deref().unwrap_or_default());
            let why = Reason::new(
                ReasonCode::NoAuthority,
                format!("the sub-agent {agent} has stopped, or no allowed hand-off started it"),
            );
            // It has no node, so the run's root keeps the record.
            let decision = self.run.root().record_denial(Call::new(tool).tool(tool), why);
            return refusal(&decision);
        };
        let is_listed =
            own.look(|state, _, _| state.policy().is_some_and(|p| p.tools.contains_key(tool)))?;
        let verdict = match (is_listed, event.is_handoff()) {
            (false, true) => Verdict::Pass,
            (false, false) if BOOKKEEPING.contains(&tool) => {
                refusal(&own.record_passthrough(Call::new(tool).tool(tool)))?
            }
            _ => self.admit(event, own, &guards)?,
        };
        let verdict = match verdict {
            Verdict::Pass | Verdict::Ask(_) if event.is_handoff() => {
                match self.hand_off(event, &guards, input)? {
                    Verdict::Pass => verdict,
                    refused => refused,
                }
            }
            verdict => verdict,
        };
        Ok(match verdict {
            Verdict::Deny(why) if self.is_policy_edited()? => Verdict::Deny(format!(
                "{why} The policy file has changed, which takes effect in a new conversation."
            )),
            verdict => verdict,
        })
    }

    fn admit(&self, event: &Event, own: &Guard, guards: &[Guard]) -> Result<Verdict> {
        let call = tool_call(event)?;
        // An agent that may be one of several nodes gets the strictest answer among them.
        let strictness = |guard: &&Guard| match guard.would_admit(&call).code() {
            None => 0,
            Some(ReasonCode::ApprovalRequired) => 1,
            Some(_) => 2,
        };
        let strictest = (guards.len() > 1).then(|| guards.iter().rev().max_by_key(strictness));
        let guard = strictest.flatten().unwrap_or(own);
        let permit = guard.admit(call);
        let decision = permit.decision();
        is_recorded(decision)?;

        let awaited =
            |call_id| self.notes.await_call(event, &Awaited { node: guard.node_id(), call_id });
        match (decision.reasons().first(), decision.approval_id()) {
            (None, _) => awaited(decision.call_id()).map(|()| Verdict::Pass),
            (Some(why), Some(_)) => {
                let mut prompt = format!("subgrant: {}", why.message);
                if let Some(text) = event.tool()?.1.iter().find_map(|(_, arg)| unseen_text(arg)) {
                    prompt += &format!(". The call has invisible characters, first in {text}");
                }
                awaited(None).map(|()| Verdict::Ask(prompt))
            }
            (Some(_), None) => Ok(Verdict::Deny(permit.message().unwrap_or_default())),
        }
    }

    pub(super) fn after_tool(&self, event: &Event, succeeded: bool) -> Result {
        let (_, input) = event.tool()?;
        if event.is_handoff() {
            self.after_hand_off(event, succeeded)?;
        }
        let Some(Awaited { node, call_id }) = self.notes.take_call(event)? else { return Ok(()) };
        let guard = self.run.root().at(&node)?;
        let call_id = match call_id {
            Some(id) => id,
            None => self.approved_at_prompt(event, &guard)?,
        };
        let took =
            Duration::try_from_secs_f64(event.duration_ms.unwrap_or(0.0) / 1e3).unwrap_or_default();
        let outcome = match succeeded {
            true => Outcome::new(BodyState::Returned, took),
            false => Outcome::new(BodyState::Raised, took).error_code("ToolError"),
        };
        guard.record_outcome(call_id, outcome.invoked_with(checked_input(event, input)))?;
        Ok(())
    }

    /// That a held call ran is the only sign that the user said yes. It is recorded and charged now.
    fn approved_at_prompt(&self, event: &Event, guard: &Guard) -> Result<CallId> {
        let mut permit = guard.admit(tool_call(event)?);
        if let Some(approval) = permit.decision().approval_id() {
            self.run.approve(approval, "the user, at Claude Code's prompt")?;
            permit = guard.admit(tool_call(event)?);
        }
        let decision = permit.decision();
        if let (true, Some(id)) = (decision.is_allowed(), decision.call_id()) {
            return Ok(id);
        }
        guard.flag(FlagKind::Unguarded, vec![event.tool()?.0.into()])?;
        Err(format!("the call ran on the user's approval, but while they were being asked it became {decision}").into())
    }

    fn is_policy_edited(&self) -> Result<bool> {
        let pinned = self.run.root().look(|state, root, _| {
            Some((state.policy()?.source.as_ref()?.file.clone(), root.born.micros().unsigned_abs()))
        })?;
        let Some((file, born)) = pinned else { return Ok(false) };
        let modified = Path::new(&file).metadata().and_then(|file| file.modified());
        Ok(modified.is_ok_and(|at| at > std::time::UNIX_EPOCH + Duration::from_micros(born)))
    }
}

/// The first invisible character in `value`, with the text around it. Claude Code's own prompt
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
fn refusal(decision: &Decision) -> Result<Verdict> {
    is_recorded(decision)?;
    let advice = "Make no more tool calls, and report what is left undone.";
    let denial =
        decision.reasons().first().map(|why| format!("The call was denied: {why}. {advice}"));
    Ok(denial.map_or(Verdict::Pass, Verdict::Deny))
}

/// A store that fails is our error, where a denial is the policy's answer.
fn is_recorded(decision: &Decision) -> Result {
    match decision.reasons().first() {
        Some(why) if why.code == ReasonCode::StoreUnavailable => Err(why.to_string().into()),
        _ => Ok(()),
    }
}

fn tool_call(event: &Event) -> Result<ToolCall> {
    let (tool, input) = event.tool()?;
    // A relative path is the conversation's. Where its folder is gone, no such path may pass.
    let cwd = event.cwd.as_deref().filter(|cwd| enter(cwd).is_ok());
    let is_relative =
        |key| input.get(key).and_then(Value::as_str).is_some_and(|p| Path::new(p).is_relative());
    if cwd.is_none()
        && event.cwd.is_some()
        && ["path", "file_path", "notebook_path"].into_iter().any(is_relative)
    {
        return Err("the call has a relative path, and its working directory does not exist".into());
    }
    let searched =
        event.cwd.as_deref().and_then(Path::to_str).filter(|_| matches!(tool, "Glob" | "Grep"));
    let adapter = Adapter {
        hook_path: "PreToolUse".into(),
        module: "subgrant hook claude-code".into(),
        version: env!("CARGO_PKG_VERSION").into(),
    };
    // The user's own prompt may still refuse the call, and then no later event tells us.
    let call = ToolCall::new(tool, checked_input(event, input)).capture(Capture::PreHookOnly);
    let call = call.defaults(searched.map(|cwd| ("path", cwd)).into_iter().collect());
    Ok(call.id(event.tool_use_id.as_deref().unwrap_or_default()).adapter(Some(Arc::new(adapter))))
}

/// The input, but where a `Glob` pattern leads out of its `path`, with the folder really searched.
fn checked_input(event: &Event, input: &Object) -> Object {
    let mut checked = input.clone();
    let pattern = input.get("pattern").and_then(Value::as_str);
    let Some(pattern) = pattern.filter(|_| event.tool_name.as_deref() == Some("Glob")) else {
        return checked;
    };
    let wild = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    let fixed = pattern.split_at(wild).0.rfind('/').map_or(0, |slash| slash + 1);
    let (folder, rest) = pattern.split_at(fixed);
    let climbs = rest.split(['/', '{', '}', ',']).filter(|part| *part == "..").count();
    if climbs > 0 || Path::new(folder).has_root() || folder.split('/').any(|part| part == "..") {
        let start =
            input.get("path").and_then(Value::as_str).map(Path::new).or(event.cwd.as_deref());
        let searched = start.unwrap_or(Path::new(".")).join(folder).join("../".repeat(climbs));
        checked.insert("path", searched.to_str().map_or(Value::Opaque, Value::from));
        // The engine follows the pattern from `path`, and must not climb a second time.
        if !Path::new(folder).has_root() {
            checked.insert("pattern", rest);
        }
    }
    checked
}
