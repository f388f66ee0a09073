//! The files that a call of an unknown tool seems to name, wherever in its arguments.
//!
//! Each MCP server has its own names for a path, so no policy could list them. A rule on the
//! argument [`ARGUMENT`] judges them all.

use std::path::{Path, PathBuf};

use subgrant::{Object, Value};
use subgrant_core::policy::Policy;
use subgrant_core::rule::platform::Platform;
use subgrant_core::rule::spelling::{Disk, check_spelling};

pub(crate) const ARGUMENT: &str = "named_paths";

/// The last word of the name of an argument that holds a path, as in `outputFile` or `repo_path`.
#[rustfmt::skip]
const PATH_WORDS: &[&str] = &[
    "attachment", "cwd", "dest", "destination", "dir", "directories", "directory", "dst", "file",
    "filename", "filepath", "folder", "path", "src", "uri",
];

/// The same, for an argument that may as well hold prose or code.
const VAGUE_WORDS: &[&str] = &["input", "output", "source", "target"];

/// A word in the name of a tool that takes a folder with all that it holds.
const WHOLE_FOLDER_WORDS: &[&str] = &["delete", "move", "mv", "remove", "rename", "rm", "rmdir"];

/// The longest name of a file, in bytes. What has a longer one is a file's contents.
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 4096;

/// How many entries of a folder are looked at for its hidden files.
const MOST_LISTED: usize = 2000;

/// Whether a rule of `policy` asks for them in a call of `tool`.
pub(crate) fn are_wanted(policy: &Policy, tool: &str) -> bool {
    let Some(tool) = policy.tool(tool) else { return false };
    let blocks = policy.agents.values().flat_map(|agent| &agent.request.parts().blocks);
    let mut rules =
        blocks.filter(|it| it.applies_to(tool.scope.as_str())).flat_map(|it| it.rules.all());
    rules.any(|(field, _)| field.argument() == ARGUMENT)
}

/// The paths in a call of `tool`. Relative ones start in the working directory.
pub(crate) fn in_call(tool: &str, input: &Object, policy_file: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in input.iter() {
        add(name, value, &mut found);
    }
    let own_name = tool.rsplit("__").next().unwrap_or(tool);
    let takes_folders = words(own_name).iter().any(|word| WHOLE_FOLDER_WORDS.contains(&&**word));
    let mut paths = Vec::new();
    for (name, path) in found {
        // A folder that only receives a file loses nothing.
        let receives = words(name).iter().any(|word| word.starts_with("dest") || word == "dst");
        if takes_folders && !receives {
            paths.extend(guarded_in(Path::new(&path), policy_file));
        }
        paths.push(path);
    }
    paths.sort();
    paths.dedup();
    paths
}

/// Adds each path in `value`, with the name of the argument or the member that holds it.
fn add<'a>(name: &'a str, value: &'a Value, found: &mut Vec<(&'a str, String)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add(name, item, found)),
        Value::Object(members) => members.iter().for_each(|(name, it)| add(name, it, found)),
        Value::String(text) => {
            let Some(path) = as_path(text) else { return };
            if file_of_url(text).is_some() || is_meant_as_path(name, Path::new(&path)) {
                found.push((name, path));
            }
        }
        _ => {}
    }
}

fn is_meant_as_path(name: &str, path: &Path) -> bool {
    let last = words(name).pop().unwrap_or_default();
    let is_in = |all: &[&str]| all.contains(&&*last) || all.contains(&last.trim_end_matches('s'));
    if is_in(VAGUE_WORDS) {
        return !path.to_string_lossy().contains(' ') || path.is_absolute() || path.exists();
    }
    // Under any other name, `.env` may be a word to search for.
    is_in(PATH_WORDS) || path.is_absolute() && path.is_file()
}

/// The words of a name such as `read_file`, `read-file` or `readFile`, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((follows_lower && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        follows_lower = letter.is_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// The file that a tool would most likely take `text` for. None if it is no path at all.
fn as_path(text: &str) -> Option<String> {
    if let Some(file) = file_of_url(text) {
        return Some(file);
    }
    let text = text.trim().replace('\\', "/");
    let is_other = text.is_empty()
        || text.len() > MAX_PATH_BYTES
        || text.contains(char::is_control)
        || text.split('/').any(|name| name.len() > MAX_NAME_BYTES)
        || text.contains("://") && url::Url::parse(&text).is_ok();
    if is_other {
        return None;
    }
    let (first, rest) = text.split_once('/').unwrap_or((&text, ""));
    if ["~", "$HOME", "${HOME}", "%USERPROFILE%"].contains(&first)
        && let Some(home) = std::env::home_dir()
    {
        return Some(format!("{}/{rest}", home.to_string_lossy()));
    }
    // A rule refuses a start such as `~bo` or `$DIR` outright. The names after it can still be judged.
    let is_clear = check_spelling(&text, Disk::Local(Platform::HOST)).is_ok();
    Some(if is_clear { text } else { format!("./{text}") })
}

fn file_of_url(text: &str) -> Option<String> {
    let text = text.trim_start().trim_start_matches("view-source:");
    let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "file")?;
    Some(url.to_file_path().ok()?.to_str()?.into())
}

/// What is likely to be guarded in `folder`: its hidden files, and any policy. Nothing if it is a file.
fn guarded_in(folder: &Path, policy_file: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().take(MOST_LISTED).flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        (name.starts_with('.') || name.starts_with("subgrant")) && !file.is_symlink()
    });
    if folder.canonicalize().is_ok_and(|folder| policy_file.starts_with(folder)) {
        files.push(policy_file.into());
    }
    files.iter().map(|file| file.to_string_lossy().into()).collect()
}
