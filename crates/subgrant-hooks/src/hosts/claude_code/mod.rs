//! Claude Code's dialect: its events, its tools and its answers.

mod prompts;
mod settings;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use subgrant::internal::source::Known;
use subgrant::{Object, Value, mcp};
use subgrant_core::reason::inert;

use crate::error::{Error, Result};
use crate::event::{Ended, Event, HandOff, Kind, Role, Status, Subagent, ToolUse};
use crate::host::{Host, Verdict};
use crate::input::Input;

/// `Task` is the tool's name in older releases.
const HAND_OFFS: &[&str] = &["Agent", "Task"];

/// Other tools whose result may be a sub-agent's answer.
const RELAYS: &[&str] = &["SendMessage", "Skill", "TaskOutput", "Workflow"];

/// Tools whose `prompt` is later submitted as a turn of the conversation.
const SCHEDULERS: &[&str] = &["CronCreate", "ScheduleWakeup"];

/// What Claude Code starts when a hand-off names no type.
const DEFAULT_AGENT: &str = "general-purpose";

/// The arguments in which its tools take a path.
const PATHS: &[&str] = &["path", "file_path", "notebook_path"];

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

/// Anthropic's Claude Code.
pub struct ClaudeCode;

impl Host for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn before_tool_event(&self) -> &'static str {
        "PreToolUse"
    }

    fn project_folder(&self) -> Option<PathBuf> {
        std::env::var_os("CLAUDE_PROJECT_DIR").filter(|name| !name.is_empty()).map(PathBuf::from)
    }

    fn known_tools(&self) -> Known<'static> {
        Known { claude_code: true, ..Known::default() }
    }

    fn read_event(&self, input: &[u8]) -> Result<Event> {
        let mut raw: RawEvent = serde_json::from_slice(input).map_err(not_an_event)?;
        let has_empty_agent = raw.agent_id.as_deref() == Some("");
        if raw.session_id.is_empty() || raw.hook_event_name.is_empty() || has_empty_agent {
            return Err(not_an_event("its name or one of its ids is empty"));
        }
        let kind = match raw.hook_event_name.as_str() {
            "PreToolUse" => Kind::BeforeTool(raw.take_tool_use()?),
            "PostToolUse" => raw.take_after_tool(Status::Succeeded, input)?,
            "PostToolUseFailure" => raw.take_after_tool(Status::Failed, input)?,
            "UserPromptSubmit" if raw.tool_name.is_none() => {
                prompts::users_words(input).map_or(Kind::Other, Kind::Prompt)
            }
            "SubagentStart" => Kind::SubagentStarted,
            "SubagentStop" => Kind::SubagentStopped { was_blocked: raw.stop_hook_active },
            "PermissionRequest" | "PermissionDenied" => Kind::Other,
            // It may be a call under a name that we do not know, which must not pass unchecked.
            other if raw.tool_name.is_some() => {
                return Err(Error::Malformed(format!("{other:?} is not an event of a tool")));
            }
            _ => Kind::Other,
        };
        let agent = raw.agent_type.unwrap_or_default();
        let subagent = raw.agent_id.map(|id| Subagent { id, agent });
        Ok(Event { session: raw.session_id, subagent, kind })
    }

    fn read_result(&self, call: &ToolUse, input: &[u8]) -> Option<Value> {
        #[derive(Deserialize)]
        struct AfterTool {
            tool_response: Value,
        }

        if matches!(call.role, Role::HandOff(_)) || RELAYS.contains(&call.tool.as_str()) {
            return None;
        }
        let response = serde_json::from_slice::<AfterTool>(input).ok()?.tool_response;
        match response {
            _ if !call.tool.starts_with("mcp__") => Some(response),
            Value::Object(_) => mcp::result_value(&response),
            // Structured content comes as JSON text, and any other as its blocks.
            _ => Some(mcp::content_value(&response)),
        }
    }

    fn write_verdict(&self, verdict: &Verdict) -> Option<String> {
        let (decision, reason) = match verdict {
            Verdict::Pass => return None,
            Verdict::Deny(reason) => ("deny", reason),
            Verdict::Ask(reason) => ("ask", reason),
        };
        let output = json!({"hookSpecificOutput": {
            "hookEventName": self.before_tool_event(),
            "permissionDecision": decision,
            "permissionDecisionReason": inert(reason),
        }});
        Some(output.to_string())
    }

    fn starter_policy(&self) -> &'static str {
        include_str!("starter.yaml")
    }

    fn add_hook(
        &self,
        settings: &str,
        command: &str,
    ) -> std::result::Result<Option<String>, String> {
        settings::merged(settings, command)
    }

    fn disabling_key(&self, settings: &str) -> Option<&'static str> {
        settings::disabling_key(settings)
    }
}

/// What Claude Code writes to a hook's standard input.
#[derive(Deserialize)]
#[serde(expecting = "struct Event")]
struct RawEvent {
    hook_event_name: String,
    session_id: String,
    cwd: Option<PathBuf>,
    prompt_id: Option<String>,
    /// Present only inside a sub-agent. The main thread may have a type too.
    agent_id: Option<String>,
    agent_type: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Input>,
    tool_use_id: Option<String>,
    duration_ms: Option<f64>,
    #[serde(default)]
    stop_hook_active: bool,
}

impl RawEvent {
    fn take_tool_use(&mut self) -> Result<ToolUse> {
        let (Some(tool), Some(Input(input))) = (self.tool_name.take(), self.tool_input.take())
        else {
            return Err(Error::Malformed("the event lacks its `tool_name` or `tool_input`".into()));
        };
        let cwd = self.cwd.take();
        let role = if HAND_OFFS.contains(&tool.as_str()) {
            Role::HandOff(hand_off(&input, self.prompt_id.take()))
        } else if BOOKKEEPING.contains(&tool.as_str()) {
            Role::Bookkeeping
        } else {
            Role::Ordinary
        };
        // A search with no `path` is of the working directory.
        let defaults = match (tool.as_str(), cwd.as_deref().and_then(Path::to_str)) {
            ("Glob" | "Grep", Some(cwd)) => Object::from([("path", cwd)]),
            _ => Object::new(),
        };
        let real_input =
            if tool == "Glob" { really_searched(&input, cwd.as_deref()) } else { None };
        let mut paths = PATHS.iter().filter_map(|key| input.get(key)?.as_str());
        let has_relative_path = paths.any(|path| Path::new(path).is_relative());
        let id = self.tool_use_id.take();
        let prompt = input.get("prompt").filter(|_| SCHEDULERS.contains(&tool.as_str()));
        let scheduled_prompt = prompt.and_then(Value::as_str).map(Into::into);
        Ok(ToolUse {
            tool,
            id,
            input,
            real_input,
            defaults,
            cwd,
            has_relative_path,
            role,
            scheduled_prompt,
        })
    }

    fn take_after_tool(&mut self, status: Status, input: &[u8]) -> Result<Kind> {
        let call = self.take_tool_use()?;
        let seconds = self.duration_ms.unwrap_or(0.0) / 1e3;
        let took = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        // Other tools' responses have any shape and size, and are read only if the run wants them.
        let started =
            if matches!(call.role, Role::HandOff(_)) { started_agent(input) } else { None };
        Ok(Kind::AfterTool(call, Ended { status, took, started }))
    }
}

fn hand_off(input: &Object, prompt: Option<String>) -> HandOff {
    let agent = match input.get("subagent_type") {
        None | Some(Value::Null) => Ok(DEFAULT_AGENT),
        Some(named) => named.as_str().ok_or("the call's `subagent_type` is not text"),
    };
    let task = ["description", "prompt"].iter().find_map(|key| input.get(key)?.as_str());
    HandOff { agent: agent.map(Into::into), task: task.unwrap_or_default().into(), prompt }
}

/// The id of the sub-agent that a hand-off started, from the event after it.
fn started_agent(event: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct AfterHandOff {
        tool_response: Response,
    }

    #[derive(Deserialize)]
    struct Response {
        #[serde(rename = "agentId")]
        agent_id: String,
    }

    let event: AfterHandOff = serde_json::from_slice(event).ok()?;
    Some(event.tool_response.agent_id)
}

/// Where a `Glob` pattern leads out of its `path`, the input with the folder that is really searched.
fn really_searched(input: &Object, cwd: Option<&Path>) -> Option<Object> {
    let pattern = input.get("pattern")?.as_str()?;
    // `folder` is the part of the pattern before any segment with a wildcard.
    let wild = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    let fixed = pattern.split_at(wild).0.rfind('/').map_or(0, |slash| slash + 1);
    let (folder, rest) = pattern.split_at(fixed);
    let is_absolute = Path::new(folder).has_root();
    // Each `..` after a wildcard, even as one of several choices, is taken to climb.
    let climbs = rest.split(['/', '{', '}', ',']).filter(|part| *part == "..").count();
    if climbs == 0 && !is_absolute && !folder.split('/').any(|part| part == "..") {
        return None;
    }

    let start = input.get("path").and_then(Value::as_str).map(Path::new).or(cwd);
    let searched = start.unwrap_or(Path::new(".")).join(folder).join("../".repeat(climbs));
    let mut real = input.clone();
    real.insert("path", searched.to_str().map_or(Value::Opaque, Value::from));
    // The engine follows the pattern from `path`, and must not climb a second time.
    if !is_absolute {
        real.insert("pattern", rest);
    }
    Some(real)
}

fn not_an_event(why: impl Display) -> Error {
    Error::Malformed(format!("the input is not a Claude Code hook event: {why}"))
}
