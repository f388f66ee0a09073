//! What the hosts' events and answers have in common. Codex and Gemini CLI took Claude Code's form.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::error::{Error, Result};
use crate::event::{Event, Kind, Subagent};
use crate::host::Host;

/// JavaScript counts the byte order mark as white space, and not U+0085.
pub(super) fn is_javascript_space(letter: char) -> bool {
    letter == '\u{feff}' || letter.is_whitespace() && letter != '\u{85}'
}

pub(super) fn not_an_event(host: &dyn Host, why: impl Display) -> Error {
    Error::Malformed(format!("the input is not a {} hook event: {why}", host.title()))
}

/// An event with a tool may be a call under a name that we do not know, which must not pass unchecked.
pub(super) fn unknown_tool_event(name: &str) -> Error {
    Error::Malformed(format!("{name:?} is not an event of a tool"))
}

/// Refuses an event whose name, or one of whose ids, is there and empty.
pub(super) fn check_ids(host: &dyn Host, ids: [Option<&String>; 3]) -> Result {
    match ids.into_iter().flatten().any(String::is_empty) {
        true => Err(not_an_event(host, "its name or one of its ids is empty")),
        false => Ok(()),
    }
}

/// An event of the main thread, or of the sub-agent with this id and type.
pub(super) fn event(
    session: String,
    id: Option<String>,
    agent: Option<String>,
    kind: Kind,
) -> Event {
    let subagent = id.map(|id| Subagent { id, agent: agent.unwrap_or_default() });
    Event { session, subagent, kind }
}

/// What the tool gave, from the event after its call.
pub(super) fn tool_response<T: DeserializeOwned>(event: &[u8]) -> Option<T> {
    #[derive(Deserialize)]
    struct AfterTool<T> {
        tool_response: T,
    }

    Some(serde_json::from_slice::<AfterTool<T>>(event).ok()?.tool_response)
}

/// The answer of Claude Code's and Codex's hooks.
pub(super) fn permission(host: &dyn Host, decision: &str, reason: &str) -> String {
    let output = json!({"hookSpecificOutput": {
        "hookEventName": host.before_tool_event(),
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }});
    output.to_string()
}
