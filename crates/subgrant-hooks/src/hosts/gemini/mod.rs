//! Gemini CLI's dialect: its events and its answers.

mod inspect;
mod search;
mod settings;
mod survey;
mod tools;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use subgrant::internal::source::Known;
use subgrant::{Object, Value, mcp};
use subgrant_core::digest::Digest;
use subgrant_core::reason::inert;

use super::ClaudeCode;
use super::common::{self, not_an_event};
use super::translated::call;
use crate::doctor::{Inspection, Sample};
use crate::error::Result;
use crate::event::{Ended, Event, Kind, Role, Status, ToolUse};
use crate::host::{Host, Limits, Program, Verdict};
use crate::input::Input;
use crate::places::path_in;
use crate::starter::Survey;

/// What Gemini CLI writes between a prompt and the files that it names with `@`.
const ATTACHED_FILES: &str = "--- Content from referenced files ---";

/// The end of the text that other hooks put before a prompt.
const END_OF_HOOK_CONTEXT: &str = "</hook_context>";

/// Google's Gemini CLI.
pub struct Gemini;

impl Host for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn before_tool_event(&self) -> &'static str {
        "BeforeTool"
    }

    fn project_folder(&self) -> Option<PathBuf> {
        path_in("GEMINI_PROJECT_DIR")
    }

    fn known_tools(&self) -> Known<'static> {
        ClaudeCode.known_tools()
    }

    fn read_event(&self, input: &[u8]) -> Result<Event> {
        let mut raw: RawEvent =
            serde_json::from_slice(input).map_err(|why| not_an_event(self, why))?;
        common::check_ids(self, [Some(&raw.hook_event_name), Some(&raw.session_id), None])?;
        let kind = match raw.hook_event_name.as_str() {
            "BeforeTool" => Kind::BeforeTool(raw.take_tool_use()?),
            "AfterTool" => raw.take_after_tool()?,
            other if raw.tool_name.is_some() => return Err(common::unknown_tool_event(other)),
            "BeforeAgent" => Kind::Prompt(users_words(&raw.prompt)),
            "AfterAgent" => Kind::Paused { running: None },
            "SessionEnd" => Kind::Ended,
            _ => Kind::Other,
        };
        Ok(Event { session: raw.session_id, subagent: None, kind })
    }

    fn read_result(&self, call: &ToolUse, input: &[u8]) -> Option<Value> {
        if !matches!(call.role, Role::Ordinary) {
            return None;
        }
        let event = Value::parse(input).ok()?;
        let response = event.get("tool_response")?;
        let content = response.get("llmContent")?;
        match call.tool.as_str() {
            "Bash" => {
                Some(Object::from([("stdout", response.get("returnDisplay")?.clone())]).into())
            }
            tool if tool.starts_with("mcp__") => {
                let texts =
                    content.as_array()?.iter().filter_map(|part| part.get("text")?.as_str());
                let block = |text| Object::from([("type", "text"), ("text", unwrapped(text))]);
                Some(mcp::content_value(&texts.map(block).collect()))
            }
            _ => Some(content.clone()),
        }
    }

    /// `ask` hangs a run that has no user, and turns a denial by Gemini CLI's own rules into a
    /// question. So a denial is the only objection.
    fn write_verdict(&self, verdict: &Verdict) -> Option<String> {
        let (Verdict::Deny(reason) | Verdict::Ask(reason)) = verdict else { return None };
        let reason = format!("subgrant: {}", inert(reason));
        Some(json!({"decision": "deny", "reason": reason}).to_string())
    }

    fn limits(&self) -> Limits {
        Limits {
            cannot_ask: true,
            repeats_call_ids: true,
            hides_subagents: true,
            ..Limits::default()
        }
    }

    fn kin_of(&self, agent: &str) -> Option<&'static str> {
        match agent {
            "generalist" => Some("general-purpose"),
            "codebase_investigator" | "cli_help" => Some("Explore"),
            _ => None,
        }
    }

    fn project_settings(&self) -> &'static str {
        settings::FILE
    }

    fn user_settings(&self) -> Option<PathBuf> {
        Some(settings::user_folder()?.join("settings.json"))
    }

    fn survey(&self, project: Option<&Path>) -> Survey {
        survey::survey(project)
    }

    fn caveats(&self) -> &'static [&'static str] {
        &["Gemini CLI runs no hook in a folder that it does not trust: start `gemini` here, and \
             trust the folder. `subgrant doctor` says whether that is done."]
    }

    fn add_hook(
        &self,
        settings: &str,
        command: &str,
    ) -> std::result::Result<Option<String>, String> {
        settings::HOOKS.merged(settings, command)
    }

    fn disabling_key(&self, settings: &str) -> Option<&'static str> {
        settings::disabling_key(&settings::HOOKS.read(settings).ok()?)
    }

    fn program(&self) -> Program {
        Program { name: "gemini", least_version: [0, 72, 0] }
    }

    fn inspect(&self, folder: &Path, _program: Option<&Path>) -> Inspection {
        inspect::inspect(folder)
    }

    fn sample_event(&self, sample: &Sample<'_>, cwd: &Path) -> serde_json::Value {
        let file = match sample {
            Sample::Forbidden => Some("%2e"),
            Sample::Write(file) => file.to_str(),
        };
        json!({
            "hook_event_name": "BeforeTool", "session_id": "doctor", "cwd": cwd.to_str(),
            "tool_name": "write_file", "tool_input": {"file_path": file},
        })
    }
}

/// What Gemini CLI writes to a hook's standard input.
#[derive(Deserialize)]
#[serde(expecting = "struct Event")]
struct RawEvent {
    hook_event_name: String,
    session_id: String,
    cwd: Option<PathBuf>,
    #[serde(default)]
    prompt: String,
    tool_name: Option<String>,
    tool_input: Option<Input>,
    tool_response: Option<Response>,
    mcp_context: Option<McpTool>,
}

#[derive(Deserialize)]
struct Response {
    error: Option<IgnoredAny>,
}

/// The two names that `mcp_SERVER_TOOL` was made of, which cannot be told from it.
#[derive(Deserialize)]
struct McpTool {
    server_name: String,
    tool_name: String,
}

impl RawEvent {
    fn take_tool_use(&mut self) -> Result<ToolUse> {
        let (Some(tool), Some(Input(mut input)), Some(cwd)) =
            (self.tool_name.take(), self.tool_input.take(), self.cwd.take())
        else {
            return Err(not_an_event(&Gemini, "it lacks its `tool_name`, `tool_input` or `cwd`"));
        };
        // Gemini CLI adds this to every tool, for its own scheduling.
        input.remove("wait_for_previous");
        let call = match &self.mcp_context {
            Some(mcp) => call(&mcp.name(), input, cwd),
            None => tools::translate(&tool, input, cwd),
        };
        // A call has no id, so only its content ties the event after it to the one before.
        let content = Value::from(call.input.clone()).to_string();
        let id = format!("{:.32}", Digest::of(&[call.tool.as_bytes(), content.as_bytes()]));
        Ok(ToolUse { id: Some(id), ..call })
    }

    fn take_after_tool(&mut self) -> Result<Kind> {
        let has_failed = self.tool_response.as_ref().is_some_and(|it| it.error.is_some());
        let status = if has_failed { Status::Failed } else { Status::Succeeded };
        let ended = Ended { status, took: Duration::ZERO, started: None };
        Ok(Kind::AfterTool(self.take_tool_use()?, ended))
    }
}

impl McpTool {
    /// The name that Claude Code gives the same tool.
    fn name(&self) -> String {
        let name = format!("mcp__{}__{}", self.server_name, self.tool_name);
        name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
    }
}

/// `prompt` without what Gemini CLI has added to it.
fn users_words(prompt: &str) -> String {
    let typed = prompt.split(ATTACHED_FILES).next().unwrap_or_default();
    let typed = typed.rsplit(END_OF_HOOK_CONTEXT).next().unwrap_or_default();
    if !prompt.contains(ATTACHED_FILES) {
        return typed.into();
    }
    // Once it attaches a file, it puts a space before every `@`, even that of a mail address.
    format!("{typed}\n{}", typed.replace(" @", "@"))
}

/// A tool's text, without the tags that tell the model not to trust it.
fn unwrapped(text: &str) -> &str {
    let inside = text.strip_prefix("<untrusted_context").and_then(|rest| rest.split_once(">\n"));
    inside.and_then(|(_, rest)| rest.strip_suffix("\n</untrusted_context>")).unwrap_or(text)
}
