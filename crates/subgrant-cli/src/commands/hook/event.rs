//! What Claude Code writes to a hook's standard input.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use subgrant::Object;

use super::Result;

/// Far more than a model can write in one call.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
pub(super) struct Event {
    #[serde(rename = "hook_event_name")]
    pub(super) name: String,
    pub(super) session_id: String,
    pub(super) cwd: Option<PathBuf>,
    pub(super) prompt_id: Option<String>,
    /// Present only inside a sub-agent. The main thread may have a type too.
    pub(super) agent_id: Option<String>,
    pub(super) agent_type: Option<String>,
    pub(super) tool_name: Option<String>,
    pub(super) tool_input: Option<Object>,
    pub(super) tool_use_id: Option<String>,
    pub(super) duration_ms: Option<f64>,
    #[serde(default)]
    pub(super) stop_hook_active: bool,
    /// After a hand-off, the sub-agent that it started.
    #[serde(skip)]
    pub(super) started: Option<String>,
}

#[derive(Deserialize)]
struct Handed {
    tool_response: Launch,
}

#[derive(Deserialize)]
struct Launch {
    #[serde(rename = "agentId")]
    agent_id: String,
}

impl Event {
    pub(super) fn read(input: impl Read) -> Result<Event> {
        let mut bytes = Vec::new();
        if input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(
                format!("the input is larger than the limit of {} MiB", MAX_BYTES >> 20).into()
            );
        }
        let garbled = |why: &dyn std::fmt::Display| {
            format!("the input is not a Claude Code hook event: {why}")
        };
        let mut event: Event = serde_json::from_slice(&bytes).map_err(|error| garbled(&error))?;
        if event.session_id.is_empty()
            || event.name.is_empty()
            || event.agent_id.as_deref() == Some("")
        {
            return Err(garbled(&"its name or one of its ids is empty").into());
        }
        // Other tools' responses have any shape and size, and are skipped unread.
        if event.is_handoff() {
            event.started =
                serde_json::from_slice(&bytes).ok().map(|it: Handed| it.tool_response.agent_id);
        }
        Ok(event)
    }

    /// `Task` is the tool's name in older releases.
    pub(super) fn is_handoff(&self) -> bool {
        matches!(self.tool_name.as_deref(), Some("Agent" | "Task"))
    }

    pub(super) fn tool(&self) -> Result<(&str, &Object)> {
        let tool = self.tool_name.as_deref().zip(self.tool_input.as_ref());
        Ok(tool.ok_or("the event lacks its `tool_name` or `tool_input`")?)
    }
}
