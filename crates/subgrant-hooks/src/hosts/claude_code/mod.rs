//! Claude Code's dialect: its events, its tools and its answers.

mod inspect;
mod prompts;
mod settings;
pub(super) mod survey;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use subgrant::claude_code::{BOOKKEEPING, HAND_OFFS, LAUNCHERS, RELAYS, STOPPERS};
use subgrant::internal::source::Known;
use subgrant::{Object, Value, mcp};
use subgrant_core::reason::inert;
use subgrant_core::rule::{Filter, Ripgrep};

use super::common::{self, not_an_event};
use crate::doctor::{Inspection, Sample};
use crate::error::{Error, Result};
use crate::event::{Ended, Event, HandOff, Kind, Role, Status, ToolUse};
use crate::host::{Host, Program, Verdict};
use crate::input::Input;
use crate::places::path_in;
use crate::starter::Survey;

/// Tools whose `prompt` is later submitted as a turn of the conversation.
const SCHEDULERS: &[&str] = &["CronCreate", "ScheduleWakeup"];

/// What Claude Code starts when a hand-off names no type.
const DEFAULT_AGENT: &str = "general-purpose";

/// The arguments in which its tools take a path.
const PATHS: &[&str] = &["path", "file_path", "notebook_path"];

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
        path_in("CLAUDE_PROJECT_DIR")
    }

    fn known_tools(&self) -> Known<'static> {
        Known { claude_code: true, ..Known::default() }
    }

    fn read_event(&self, input: &[u8]) -> Result<Event> {
        let mut raw: RawEvent =
            serde_json::from_slice(input).map_err(|why| not_an_event(self, why))?;
        common::check_ids(
            self,
            [Some(&raw.hook_event_name), Some(&raw.session_id), raw.agent_id.as_ref()],
        )?;
        let kind = match raw.hook_event_name.as_str() {
            "PreToolUse" => Kind::BeforeTool(raw.take_tool_use()?),
            "PostToolUse" => raw.take_after_tool(Status::Succeeded, input)?,
            "PostToolUseFailure" => raw.take_after_tool(Status::Failed, input)?,
            "UserPromptSubmit" if raw.tool_name.is_none() => {
                prompts::users_words(input).map_or(Kind::Other, Kind::Prompt)
            }
            "SubagentStart" => Kind::SubagentStarted,
            "SubagentStop" => Kind::SubagentStopped { was_blocked: raw.stop_hook_active },
            "Stop" if raw.tool_name.is_none() => Kind::Paused { running: running_tasks(input) },
            "SessionEnd" if raw.tool_name.is_none() => Kind::Ended,
            "ConfigChange" if raw.tool_name.is_none() => Kind::SettingsChanged,
            "PermissionRequest" | "PermissionDenied" => Kind::Other,
            other if raw.tool_name.is_some() => return Err(common::unknown_tool_event(other)),
            _ => Kind::Other,
        };
        Ok(common::event(raw.session_id, raw.agent_id, raw.agent_type, kind))
    }

    fn read_result(&self, call: &ToolUse, input: &[u8]) -> Option<Value> {
        if matches!(call.role, Role::HandOff(_)) || RELAYS.contains(&call.tool.as_str()) {
            return None;
        }
        let response: Value = common::tool_response(input)?;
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
        Some(common::permission(self, decision, &inert(reason)))
    }

    /// A fork has its parent's tools, and may be started by a call that names no type.
    fn kin_of(&self, agent: &str) -> Option<&'static str> {
        (agent == "fork").then_some(DEFAULT_AGENT)
    }

    fn project_settings(&self) -> &'static str {
        ".claude/settings.json"
    }

    fn local_settings(&self) -> Option<&'static str> {
        Some(".claude/settings.local.json")
    }

    fn user_settings(&self) -> Option<PathBuf> {
        Some(survey::user_folder()?.join("settings.json"))
    }

    fn survey(&self, project: Option<&Path>) -> Survey {
        survey::survey(project)
    }

    fn caveats(&self) -> &'static [&'static str] {
        &[
            "A hook that cannot start blocks the call only from Claude Code 2.1.295 on (`onFailure`).",
        ]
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

    fn program(&self) -> Program {
        Program { name: "claude", least_version: [2, 1, 295] }
    }

    fn inspect(&self, folder: &Path, _program: Option<&Path>) -> Inspection {
        inspect::inspect(folder)
    }

    fn sample_event(&self, sample: &Sample<'_>, cwd: &Path) -> serde_json::Value {
        let (stranger, file) = match sample {
            Sample::Forbidden => (Some("started-by-nobody"), cwd),
            Sample::Write(file) => (None, *file),
        };
        json!({
            "hook_event_name": "PreToolUse", "session_id": "doctor", "cwd": cwd.to_str(),
            "agent_id": stranger, "tool_name": "Write", "tool_input": {"file_path": file.to_str()},
        })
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
        let call = tool_use(tool, input, self.cwd.take(), self.prompt_id.take());
        Ok(ToolUse { id: self.tool_use_id.take(), ..call })
    }

    fn take_after_tool(&mut self, status: Status, input: &[u8]) -> Result<Kind> {
        let call = self.take_tool_use()?;
        let seconds = self.duration_ms.unwrap_or(0.0) / 1e3;
        let took = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        // Other tools' responses have any shape and size, and are read only if the run wants them.
        let runs_command = self.agent_id.is_some() && call.input.get("command").is_some();
        let may_start = runs_command || matches!(call.role, Role::HandOff(_));
        let started = may_start.then(|| started_task(input)).flatten();
        Ok(Kind::AfterTool(call, Ended { status, took, started }))
    }
}

/// What a call of one of Claude Code's tools means. The other dialects translate theirs into one.
pub(super) fn tool_use(
    tool: String,
    mut input: Object,
    cwd: Option<PathBuf>,
    prompt_id: Option<String>,
) -> ToolUse {
    let role = if HAND_OFFS.contains(&tool.as_str()) {
        Role::HandOff(hand_off(&input, prompt_id))
    } else if BOOKKEEPING.contains(&tool.as_str()) {
        Role::Bookkeeping
    } else if LAUNCHERS.contains(&tool.as_str()) {
        Role::Launcher
    } else if STOPPERS.contains(&tool.as_str()) {
        let task = ["task_id", "shell_id"].iter().find_map(|key| input.get(key)?.as_str());
        Role::Stop(task.unwrap_or_default().into())
    } else {
        Role::Ordinary
    };
    // A search with no `path`, or an empty one, is of the working directory.
    if matches!(tool.as_str(), "Glob" | "Grep") && input.get("path") == Some(&"".into()) {
        input.remove("path");
    }
    let defaults = match (tool.as_str(), cwd.as_deref().and_then(Path::to_str)) {
        ("Glob" | "Grep", Some(cwd)) => Object::from([("path", cwd)]),
        _ => Object::new(),
    };
    let real_input = real_input(&tool, &input, cwd.as_deref());
    let (reading, escape) = (reading(&tool, &input), escape(&role, &input));
    let mut paths = PATHS.iter().filter_map(|key| input.get(key)?.as_str());
    let has_relative_path = paths.any(|path| Path::new(path).is_relative());
    let prompt = input.get("prompt").filter(|_| SCHEDULERS.contains(&tool.as_str()));
    let scheduled_prompt = prompt.and_then(Value::as_str).map(Into::into);
    ToolUse {
        tool,
        input,
        real_input,
        defaults,
        cwd,
        has_relative_path,
        role,
        scheduled_prompt,
        reading,
        escape,
        ..ToolUse::default()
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

/// The ids of the sub-agents that work on after a `Stop`.
fn running_tasks(event: &[u8]) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Stop {
        background_tasks: Vec<Task>,
    }

    #[derive(Deserialize)]
    struct Task {
        id: String,
        r#type: String,
    }

    let mut tasks = serde_json::from_slice::<Stop>(event).ok()?.background_tasks;
    tasks.retain(|task| !matches!(task.r#type.as_str(), "shell" | "monitor"));
    // A workflow or a teammate has sub-agents that the list does not name.
    tasks.into_iter().map(|task| (task.r#type == "subagent").then_some(task.id)).collect()
}

/// The id of the sub-agent or the background command that a call started, from the event after it.
fn started_task(event: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Response {
        #[serde(rename = "agentId")]
        agent: Option<String>,
        #[serde(rename = "backgroundTaskId", alias = "taskId")]
        task: Option<String>,
    }

    let Response { agent, task } = common::tool_response(event)?;
    agent.or(task)
}

fn escape(role: &Role, input: &Object) -> Option<&'static str> {
    let text = |key: &str| input.get(key).and_then(Value::as_str);
    let is_off = |value: &Value| matches!(value, Value::Null | Value::Bool(false));
    if input.get("dangerouslyDisableSandbox").is_some_and(|value| !is_off(value)) {
        return Some("switch the sandbox off");
    }
    let is_remote = matches!(role, Role::HandOff(_)) && text("isolation") == Some("remote");
    is_remote.then_some("start a remote agent")
}

/// `Grep` runs `rg --hidden`, and keeps it out of a repository's own folder.
fn reading(tool: &str, input: &Object) -> Option<Filter> {
    if tool != "Grep" {
        return matches!(tool, "Read" | "Glob").then(Filter::default);
    }
    let text = |key: &str| input.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
    let mut globs = vec!["!.git".to_owned()];
    for word in text("glob").unwrap_or_default().split(common::is_javascript_space) {
        let has_braces = word.contains('{') && word.contains('}');
        let parts = word.split(|letter| letter == ',' && !has_braces);
        globs.extend(parts.filter(|glob| !glob.is_empty()).map(String::from));
    }
    let types = text("type").into_iter().map(String::from).collect();
    let options = Ripgrep { reads_hidden: true, globs, types, ..Ripgrep::default() };
    Some(Filter::ripgrep(options, text("pattern")))
}

/// The input to judge, where the model's own hides a path.
fn real_input(tool: &str, input: &Object, cwd: Option<&Path>) -> Option<Object> {
    match tool {
        "Glob" => really_searched(input, cwd),
        // A line is read as bash reads it, which would drop the backslashes of `.\.env`.
        "PowerShell" => {
            let mut real = input.clone();
            real.insert("command", input.get("command")?.as_str()?.replace('\\', "/"));
            Some(real)
        }
        _ => None,
    }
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
