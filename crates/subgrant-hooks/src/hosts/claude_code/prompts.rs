//! Which of Claude Code's prompts a person wrote.
//!
//! It fires `UserPromptSubmit` for whatever starts a turn: a sub-agent's report and another
//! session's message too. A slash command comes as it was typed, without what it expands to, and
//! neither a sub-agent's task nor a skill's text fires the event at all.

use serde::Deserialize;

/// The values of `source` for a prompt from the terminal, and for one from `-p` or the SDK.
const PEOPLE: &[&str] = &["user", "sdk"];

/// How the turns begin that Claude Code writes around a model's or another program's text.
const OPENINGS: &[&str] = &[
    "# /loop tick",
    "# Autonomous loop",
    "A peer session sent a message",
    "Activity in the bound conversation",
    "Activity was observed in the bound conversation",
    "Another Claude session sent a message",
    "Implement the following plan:",
    "The coordinator sent a message",
    "The following one-shot scheduled task",
    "Your background observer",
];

/// Its tags with a plain word as their name. The others have a `-` or a `_`, as `task-notification`.
const PLAIN_TAGS: &[&str] = &["browser", "channel", "event", "terminal", "tick", "wake"];

/// The tag around what the user pasted, which is theirs as much as what they typed.
const PASTED: &str = "pasted_content";

/// An editor puts the open file and the selection in front of the user's words.
const EDITOR_ENDS: &[&str] = &["</ide_opened_file>", "</ide_selection>"];

#[derive(Deserialize)]
struct Submitted {
    prompt: String,
    source: Option<String>,
}

/// The user's own words in a `UserPromptSubmit` event, if it has any.
pub(super) fn users_words(event: &[u8]) -> Option<String> {
    let Submitted { prompt, source } = serde_json::from_slice(event).ok()?;
    if source.is_some_and(|source| !PEOPLE.contains(&source.as_str())) {
        return None;
    }
    // Not every release gives `source`, so the text must look like a person's as well.
    let words = after_editor_context(prompt.trim_start());
    let is_written_by_host =
        |line: &str| OPENINGS.iter().any(|it| line.starts_with(it)) || opens_own_tag(line);
    (!words.lines().map(str::trim_start).any(is_written_by_host)).then(|| words.into())
}

/// The last end tag is the editor's, whatever tags the selected text holds.
fn after_editor_context(prompt: &str) -> &str {
    if !prompt.starts_with("<ide_") {
        return prompt;
    }
    let rests = EDITOR_ENDS.iter().filter_map(|end| Some(prompt.rsplit_once(end)?.1));
    rests.min_by_key(|rest| rest.len()).unwrap_or(prompt)
}

fn opens_own_tag(line: &str) -> bool {
    let Some(tag) = line.strip_prefix('<') else { return false };
    let name = tag.split([' ', '\t', '>']).next().unwrap_or_default();
    // An address in angle brackets is no tag.
    let is_name = name.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte));
    is_name && name != PASTED && (name.contains(['-', '_']) || PLAIN_TAGS.contains(&name))
}
