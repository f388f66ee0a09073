//! Gemini CLI's tools, as Claude Code's.
//!
//! Its tools repair what the model wrote before they act on it. Where the result may be another
//! file or command than a rule would read, both are judged, or the call is refused.

use std::path::{Path, PathBuf};

use subgrant::{Object, Value};

use super::search;
use crate::event::ToolUse;
use crate::hosts::common::is_javascript_space;
use crate::hosts::translated::{bookkeeping, call, one_or_all, refused, rename, shell, text};

/// Tools that touch nothing outside the conversation.
const BOOKKEEPING: &[&str] = &[
    "ask_user",
    "complete_task",
    "enter_plan_mode",
    "exit_plan_mode",
    "get_internal_docs",
    "list_background_processes",
    "read_background_output",
    "tracker_add_dependency",
    "tracker_create_task",
    "tracker_get_task",
    "tracker_list_tasks",
    "tracker_update_task",
    "tracker_visualize",
    "update_topic",
    "write_todos",
];

const ESCAPED_PATH: &str = "Gemini CLI decodes a `%` in a path, so write the path without one";
const GUESSED_FILE: &str =
    "no file has that path, and Gemini CLI would guess at one, so give the file's whole path";
const UNWRAPPED: &str = "Gemini CLI drops the shell at the start of this line and runs the rest, \
     so write the command without that shell";

pub(super) fn translate(tool: &str, mut input: Object, cwd: PathBuf) -> ToolUse {
    match tool {
        "run_shell_command" => command(input, cwd),
        "read_file" => on_file("Read", input, cwd),
        "write_file" => on_file("Write", input, cwd),
        "replace" => replace(input, cwd),
        "read_many_files" => search::read_many(input, cwd),
        "grep_search" | "search_file_content" => search::grep(input, cwd),
        "glob" => in_folder("Glob", input, cwd),
        "list_directory" => {
            input.insert("pattern", "*");
            in_folder("Glob", input, cwd)
        }
        "web_fetch" => fetch(input, cwd),
        "google_web_search" => call("WebSearch", input, cwd),
        "invoke_agent" => {
            let agent = input.remove("agent_name").unwrap_or(Value::Opaque);
            input.insert("subagent_type", agent);
            call("Agent", input, cwd)
        }
        "activate_skill" => {
            rename(&mut input, "name", "skill");
            call("Skill", input, cwd)
        }
        "list_mcp_resources" => {
            rename(&mut input, "serverName", "server");
            call("ListMcpResourcesTool", input, cwd)
        }
        "read_mcp_resource" => call("ReadMcpResourceTool", input, cwd),
        _ if BOOKKEEPING.contains(&tool) => bookkeeping(tool, input, cwd),
        _ => call(tool, input, cwd),
    }
}

fn command(mut input: Object, cwd: PathBuf) -> ToolUse {
    // An approval is for one set of arguments, and a model words this anew each time.
    input.remove("description");
    rename(&mut input, "is_background", "run_in_background");
    let fault = is_unwrapped_wrongly(text(&input, "command")).then_some(UNWRAPPED);
    let folder = tidied(&cwd.join(text(&input, "dir_path")));
    rename(&mut input, "dir_path", "workdir");
    refused(shell(input, folder), fault)
}

/// Whether Gemini CLI would run something other than a shell makes of `line`. It runs
/// `sh -c cat .env` as `cat .env`, and `cmd /c ls` as `ls`.
fn is_unwrapped_wrongly(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let first = words.next().unwrap_or_default().trim_matches(['"', '\'']).to_lowercase();
    let program = first.rsplit(['/', '\\']).next().unwrap_or_default();
    match program.trim_end_matches(".exe") {
        "cmd" | "powershell" | "pwsh" => !cfg!(windows),
        "sh" | "bash" | "zsh" if words.next().is_some_and(|it| it.eq_ignore_ascii_case("-c")) => {
            match (words.next(), shlex::split(line).as_deref()) {
                // What it unwraps, it unwraps again.
                (_, Some([_, flag, script])) => flag != "-c" || is_unwrapped_wrongly(script),
                (Some(script), Some(_)) => !script.starts_with(['"', '\'']),
                _ => true,
            }
        }
        _ => false,
    }
}

/// `path` with each `..` taken as text, as Node takes it, whatever links are on the way.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

fn on_file(tool: &str, mut input: Object, cwd: PathBuf) -> ToolUse {
    let path = text(&input, "file_path").to_owned();
    // It drops a leading `@` unless a file has that name, so both files are judged.
    if let Some(rest) = path.strip_prefix('@') {
        input.insert("file_path", one_or_all(&[&path, rest.trim_start_matches(['/', '\\'])]));
    }
    refused(call(tool, input, cwd), escape_fault(&path))
}

/// For a relative path that leads nowhere, the tool edits any one file whose path ends with it.
fn replace(mut input: Object, cwd: PathBuf) -> ToolUse {
    input.remove("instruction");
    let path = Path::new(text(&input, "file_path"));
    let is_found = path.is_absolute() || tidied(&cwd.join(path)).exists();
    let is_guessed = !is_found && !text(&input, "old_string").is_empty();
    refused(on_file("Edit", input, cwd), is_guessed.then_some(GUESSED_FILE))
}

/// A call of a tool that works in `dir_path`, or else in the project.
pub(super) fn in_folder(tool: &str, mut input: Object, cwd: PathBuf) -> ToolUse {
    rename(&mut input, "dir_path", "path");
    let fault = escape_fault(text(&input, "path"));
    refused(call(tool, input, cwd), fault)
}

/// `%2eenv` is read as `.env`, and some tools decode it more than once.
pub(super) fn escape_fault(path: &str) -> Option<&'static str> {
    let is_escape = |three: &[u8]| matches!(three, [b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit());
    path.as_bytes().windows(3).any(is_escape).then_some(ESCAPED_PATH)
}

/// The tool fetches each word of `prompt` that is a URL, or under one setting its `url`.
fn fetch(mut input: Object, cwd: PathBuf) -> ToolUse {
    let words = text(&input, "prompt").split(is_javascript_space);
    let mut urls: Vec<&str> = words.filter(|word| word.contains("://")).collect();
    urls.extend(input.get("url").and_then(Value::as_str));
    // With no URL there is nothing for a `host` rule to pass, where an empty list might.
    let urls = if urls.is_empty() { Value::Null } else { one_or_all(&urls) };
    input.insert("url", urls);
    call("WebFetch", input, cwd)
}
