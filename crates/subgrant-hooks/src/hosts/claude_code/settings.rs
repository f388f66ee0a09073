//! Claude Code's settings file. All that is not ours is kept as it was written, and in its order.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::ser::PrettyFormatter;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

const EVENTS: [&str; 5] =
    ["PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStart", "SubagentStop"];

/// A hook that fails on these events must not block: the user's prompt would be erased, the turn
/// could not end, or the settings could not be mended. What is not recorded there allows nothing.
const OTHER_EVENTS: [&str; 4] = ["UserPromptSubmit", "Stop", "SessionEnd", "ConfigChange"];

/// A value as it stood in the file, or one that is ours to write.
#[derive(Serialize)]
#[serde(untagged)]
enum Part {
    Kept(Box<RawValue>),
    Ours(Value),
    Groups(Vec<Part>),
    Events(Members),
}

type Members = IndexMap<String, Part>;

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Part, D::Error> {
        Box::deserialize(deserializer).map(Part::Kept)
    }
}

/// The settings with `command` hooked to each event, or None if it already is.
pub(super) fn merged(text: &str, command: &str) -> Result<Option<String>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text });
    let mut settings: Members =
        parsed.map_err(|error| format!("it is not a JSON object ({error})"))?;
    let mut events: Members = read(settings.get("hooks")).ok_or("its `hooks` is not an object")?;
    let mut is_changed = false;
    // An event that is new to an installation gets the command that the others already have.
    let command =
        &installed_command(&events).unwrap_or_else(|| Command { line: command.into(), args: None });
    for event in EVENTS.into_iter().chain(OTHER_EVENTS) {
        let groups = read(events.get(event)).ok_or(format!("its `hooks.{event}` is not a list"))?;
        if let Some(groups) = hooked(groups, command, event) {
            events.insert(event.into(), Part::Groups(groups));
            is_changed = true;
        }
    }
    settings.insert("hooks".into(), Part::Events(events));
    is_changed.then(|| laid_out_as(text, &settings)).transpose()
}

/// `settings` as text, with the indent and the line ends of `before`.
fn laid_out_as(before: &str, settings: &Members) -> Result<String, String> {
    let mut indents = before.lines().filter_map(|line| Some(line.split_once('"')?.0));
    let indent = indents.find(|it| !it.is_empty() && it.trim_ascii().is_empty()).unwrap_or("  ");
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    let mut writer = serde_json::Serializer::with_formatter(&mut bytes, formatter);
    settings.serialize(&mut writer).map_err(|error| error.to_string())?;
    let line_end = if before.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(String::from_utf8_lossy(&bytes).lines().flat_map(|line| [line, line_end]).collect())
}

pub(super) fn disabling_key(text: &str) -> Option<&'static str> {
    const KEY: &str = "disableAllHooks";
    let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    (settings.get(KEY) == Some(&Value::Bool(true))).then_some(KEY)
}

/// What a hook runs: a shell line, or a program with its arguments.
#[derive(Clone, Deserialize)]
struct Command {
    #[serde(rename = "command")]
    line: String,
    args: Option<Vec<String>>,
}

impl Command {
    /// None unless `hook` is ours.
    fn of(hook: &Value) -> Option<Command> {
        let command = Command::deserialize(hook).ok()?;
        let whole =
            format!("{} {}", command.line, command.args.clone().unwrap_or_default().join(" "));
        (whole.contains("subgrant") && whole.contains(" hook claude-code")).then_some(command)
    }
}

fn installed_command(events: &Members) -> Option<Command> {
    let groups: Vec<Value> = read(events.get("PreToolUse"))?;
    let mut hooks = groups.iter().filter_map(|group| group.get("hooks")?.as_array()).flatten();
    hooks.find_map(Command::of)
}

/// One event's groups with our hook in them once, for every tool and waited for. None if it is so.
fn hooked(groups: Vec<Part>, command: &Command, event: &str) -> Option<Vec<Part>> {
    // Our hooks are taken out of their groups, and one is put back in a group of its own.
    let (mut kept, mut found, mut covers_every_tool) = (Vec::new(), Vec::new(), true);
    for group in groups {
        let mut value: Value = read(Some(&group)).unwrap_or_default();
        let matcher = value.get("matcher").and_then(Value::as_str).unwrap_or_default().to_owned();
        let hooks = value.get_mut("hooks").and_then(Value::as_array_mut);
        let Some(hooks) = hooks.filter(|hooks| hooks.iter().any(is_ours)) else {
            kept.push(group);
            continue;
        };
        covers_every_tool &= matches!(matcher.as_str(), "" | "*");
        found.extend(hooks.extract_if(.., |hook| is_ours(hook)));
        if !hooks.is_empty() {
            kept.push(Part::Ours(value));
        }
    }
    let must_block = !OTHER_EVENTS.contains(&event);
    let is_right = |hook: &Value| is_awaited(hook) && (blocks(hook) || !must_block);
    if covers_every_tool && matches!(found.as_slice(), [hook] if is_right(hook)) {
        return None;
    }
    // A command that the user has edited stays theirs.
    let command = found.first().and_then(Command::of).unwrap_or_else(|| command.clone());
    let mut hook = json!({"type": "command", "command": command.line});
    let members = hook.as_object_mut()?;
    members.extend(command.args.map(|args| ("args".into(), json!(args))));
    members.extend(must_block.then(|| ("onFailure".into(), json!("block"))));
    kept.push(Part::Ours(json!({"matcher": "*", "hooks": [hook]})));
    Some(kept)
}

/// The shell line that does what `hook` does. None unless it is ours.
pub(super) fn line_of(hook: &Value) -> Option<String> {
    let Command { line, args } = Command::of(hook)?;
    let Some(args) = args else { return Some(line) };
    shlex::try_join([&line].into_iter().chain(&args).map(String::as_str)).ok()
}

fn is_ours(hook: &Value) -> bool {
    Command::of(hook).is_some()
}

/// Claude Code waits for no verdict from an `async` hook, and skips one whose `if` does not match.
pub(super) fn is_awaited(hook: &Value) -> bool {
    let is_set = |key| hook.get(key).is_some_and(|value| *value != false);
    !["async", "asyncRewake", "if"].into_iter().any(is_set)
}

pub(super) fn blocks(hook: &Value) -> bool {
    hook.get("onFailure") == Some(&json!("block"))
}

/// `part` as a `T`, or None if it is something else. One that is absent or null is empty.
fn read<T: DeserializeOwned + Default>(part: Option<&Part>) -> Option<T> {
    let Some(part) = part else { return Some(T::default()) };
    let read: Option<T> = serde_json::from_str(to_raw_value(part).ok()?.get()).ok()?;
    Some(read.unwrap_or_default())
}
