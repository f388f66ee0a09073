//! Codex CLI's dialect: its events and its answers.

mod inspect;
mod settings;
mod survey;
mod tools;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use subgrant::internal::source::Known;
use subgrant::{Object, Value, mcp};
use subgrant_core::reason::inert;

use super::ClaudeCode;
use super::common::{self, not_an_event};
use super::translated::refused;
use crate::doctor::{Inspection, Sample};
use crate::error::Result;
use crate::event::{Ended, Event, Kind, Role, Status, ToolUse};
use crate::host::{Edit, Host, Limits, Program, Verdict};
use crate::input::Input;
use crate::starter::Survey;

const ELSEWHERE: &str = "its files are on another machine, where the policy's paths mean nothing";

/// OpenAI's Codex CLI.
pub struct Codex;

impl Host for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn before_tool_event(&self) -> &'static str {
        "PreToolUse"
    }

    /// Codex starts a hook where the user started Codex, which may be below the project's folder.
    /// The event's `cwd` is no guide, since the model chooses that.
    fn project_folder(&self) -> Option<PathBuf> {
        settings::project_above(&std::env::current_dir().ok()?)
    }

    fn known_tools(&self) -> Known<'static> {
        ClaudeCode.known_tools()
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
            "PostToolUse" => raw.take_after_tool(input)?,
            "PermissionRequest" => Kind::Other,
            other if raw.tool_name.is_some() => return Err(common::unknown_tool_event(other)),
            "UserPromptSubmit" => raw.prompt.take().map_or(Kind::Other, Kind::Prompt),
            "SubagentStart" => Kind::SubagentStarted,
            "SubagentStop" => Kind::SubagentStopped { was_blocked: raw.stop_hook_active },
            "Stop" => Kind::Paused { running: None },
            "SessionEnd" => Kind::Ended,
            _ => Kind::Other,
        };
        Ok(common::event(raw.session_id, raw.agent_id, raw.agent_type, kind))
    }

    fn read_result(&self, call: &ToolUse, input: &[u8]) -> Option<Value> {
        // What a sub-agent answers comes back through the tools of bookkeeping.
        if !matches!(call.role, Role::Ordinary) {
            return None;
        }
        let response: Value = common::tool_response(input)?;
        match call.tool.as_str() {
            "Bash" => Some(Object::from([("stdout", response)]).into()),
            tool if tool.starts_with("mcp__") => mcp::result_value(&response),
            _ => Some(response),
        }
    }

    /// Codex runs a call that a hook would `ask` about, so a denial is the only objection.
    fn write_verdict(&self, verdict: &Verdict) -> Option<String> {
        let (Verdict::Deny(reason) | Verdict::Ask(reason)) = verdict else { return None };
        // It also runs a call that is denied with no reason.
        Some(common::permission(self, "deny", &format!("subgrant: {}", inert(reason))))
    }

    fn limits(&self) -> Limits {
        Limits { cannot_ask: true, resumes_silently: true, drops_dashes: true, ..Limits::default() }
    }

    fn kin_of(&self, agent: &str) -> Option<&'static str> {
        match agent {
            "default" | "worker" => Some("general-purpose"),
            "explorer" => Some("Explore"),
            _ => None,
        }
    }

    fn project_settings(&self) -> &'static str {
        settings::FILE
    }

    fn local_settings(&self) -> Option<&'static str> {
        Some(".codex/config.toml")
    }

    fn user_settings(&self) -> Option<PathBuf> {
        Some(settings::user_folder()?.join("hooks.json"))
    }

    fn other_setting(&self, settings: &Path) -> Result<Option<Edit>> {
        settings::without_terminals(&settings.with_file_name("config.toml"))
    }

    fn survey(&self, project: Option<&Path>) -> Survey {
        survey::survey(project)
    }

    fn caveats(&self) -> &'static [&'static str] {
        &["Codex skips a hook until you trust it: start `codex` here, trust the folder, and \
             trust subgrant's hooks in `/hooks`. `subgrant doctor` says whether that is done."]
    }

    fn add_hook(
        &self,
        settings: &str,
        command: &str,
    ) -> std::result::Result<Option<String>, String> {
        settings::HOOKS.merged(settings, command)
    }

    fn disabling_key(&self, _settings: &str) -> Option<&'static str> {
        None
    }

    fn program(&self) -> Program {
        Program { name: "codex", least_version: [0, 177, 0] }
    }

    fn inspect(&self, folder: &Path, program: Option<&Path>) -> Inspection {
        inspect::inspect(folder, program)
    }

    fn sample_event(&self, sample: &Sample<'_>, cwd: &Path) -> serde_json::Value {
        let patch = match sample {
            Sample::Forbidden => String::new(),
            Sample::Write(file) => format!("*** Add File: {}", file.display()),
        };
        json!({
            "hook_event_name": "PreToolUse", "session_id": "doctor", "cwd": cwd.to_str(),
            "tool_name": "apply_patch", "tool_input": {"command": patch},
        })
    }
}

/// What Codex writes to a hook's standard input.
#[derive(Deserialize)]
#[serde(expecting = "struct Event")]
struct RawEvent {
    hook_event_name: String,
    session_id: String,
    /// For a call, the folder that it runs in.
    cwd: Option<PathBuf>,
    turn_id: Option<String>,
    /// Present only inside a sub-agent, whose `session_id` is the main thread's.
    agent_id: Option<String>,
    agent_type: Option<String>,
    prompt: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Input>,
    tool_use_id: Option<String>,
    #[serde(default)]
    tool_target_is_remote: bool,
    #[serde(default)]
    stop_hook_active: bool,
}

impl RawEvent {
    fn take_tool_use(&mut self) -> Result<ToolUse> {
        let (Some(tool), Some(Input(input)), Some(cwd)) =
            (self.tool_name.take(), self.tool_input.take(), self.cwd.take())
        else {
            return Err(not_an_event(&Codex, "it lacks its `tool_name`, `tool_input` or `cwd`"));
        };
        let mut call = tools::translate(&tool, input, cwd);
        call.id = self.tool_use_id.take();
        if let Role::HandOff(hand_off) = &mut call.role {
            hand_off.prompt = self.turn_id.take();
        }
        let is_elsewhere = self.tool_target_is_remote && !tool.starts_with("mcp__");
        Ok(refused(call, is_elsewhere.then_some(ELSEWHERE)))
    }

    /// Codex has no event after a call that failed, and does not say how long one took.
    fn take_after_tool(&mut self, input: &[u8]) -> Result<Kind> {
        let call = self.take_tool_use()?;
        let started =
            if matches!(call.role, Role::HandOff(_)) { started_agent(input) } else { None };
        let ended = Ended { status: Status::Succeeded, took: Duration::ZERO, started };
        Ok(Kind::AfterTool(call, ended))
    }
}

/// The id of the sub-agent that a hand-off started. Its result is JSON inside a string.
fn started_agent(event: &[u8]) -> Option<String> {
    let result = Value::parse(common::tool_response::<String>(event)?.as_bytes()).ok()?;
    Some(result.get("agent_id")?.as_str()?.into())
}
