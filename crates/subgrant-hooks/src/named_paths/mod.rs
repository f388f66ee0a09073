//! The files that a call of an unknown tool seems to name, wherever in its arguments.
//!
//! Each MCP server has its own names for a path, so no policy could list them. A rule on one of
//! the [`ARGUMENTS`] judges them all.

mod readings;
mod tool;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use subgrant::{Object, Value};
use subgrant_core::policy::Policy;

use self::tool::Effect;

/// Every path of a call, and those that it may change.
const ARGUMENTS: [&str; 2] = ["named_paths", "changed_paths"];

/// The last word of the name of an argument that holds a path, as in `outputFile` or `repo_path`.
const PATH_WORDS: &str = "attachment cwd dest destination dir directories directory dst file filename filepath folder path src uri";

/// The same, for an argument that may as well hold prose, code or a selector.
const VAGUE_WORDS: &str = "input output source target";

/// A word in the name of an argument that says where a tool works, or where it puts a file.
const PLACE_WORDS: &str = "cwd dest destination dst project repo root working workspace";

/// A word in the name of an argument that even a tool which reads may save its result to.
const OUTPUT_WORDS: &str = "dest destination dst out output request response save";

/// How many entries of a folder are looked at for its hidden files.
const MOST_LISTED: usize = 2000;

/// Whether a rule of `policy` asks for them in a call of `tool`.
pub(crate) fn are_wanted(policy: &Policy, tool: &str) -> bool {
    let Some(tool) = policy.tool(tool) else { return false };
    let blocks = policy.agents.values().flat_map(|agent| &agent.request.parts().blocks);
    let mut rules =
        blocks.filter(|it| it.applies_to(tool.scope.as_str())).flat_map(|it| it.rules.all());
    rules.any(|(field, _)| ARGUMENTS.contains(&field.argument().as_str()))
}

/// Each of the [`ARGUMENTS`] for a call of `tool`. A relative path starts in the working directory.
pub(crate) fn in_call(
    tool: &str,
    input: &Object,
    policy_file: &Path,
) -> impl Iterator<Item = (&'static str, Vec<String>)> + use<> {
    let mut found = Vec::new();
    for (name, value) in input.iter() {
        add(name, value, &mut found);
    }
    let (effect, mut named, mut changed) = (Effect::of(tool), BTreeSet::new(), BTreeSet::new());
    for (name, path) in found {
        let name = Words::of(name);
        match effect {
            Effect::Reads if !name.has(OUTPUT_WORDS) => {}
            Effect::Copies if name.has("source src") => {}
            Effect::TakesFolders if !name.has(PLACE_WORDS) => {
                changed.extend(guarded_in(Path::new(&path), policy_file));
                changed.insert(path.clone());
            }
            Effect::Reads | Effect::Copies | Effect::TakesFolders | Effect::Changes => {
                changed.insert(path.clone());
            }
        }
        named.insert(path);
    }
    // No path rule admits the policy, but it is no secret.
    let policy = policy_file.canonicalize().ok();
    named.retain(|path| policy.is_none() || Path::new(path).canonicalize().ok() != policy);
    ARGUMENTS.into_iter().zip([named, changed].map(Vec::from_iter))
}

/// Adds each path in `value`, with the name of the argument or the member that holds it.
fn add<'a>(name: &'a str, value: &'a Value, found: &mut Vec<(&'a str, String)>) {
    match value {
        _ if name.starts_with("exclude") || name.starts_with("ignore") => {}
        Value::Array(items) => items.iter().for_each(|item| add(name, item, found)),
        Value::Object(members) => members.iter().for_each(|(name, it)| add(name, it, found)),
        Value::String(text) => {
            let is_url = readings::after_file_scheme(text).is_some();
            let paths = readings::of(text).into_iter();
            found.extend(paths.filter(|it| is_url || is_meant(name, it)).map(|it| (name, it)));
        }
        _ => {}
    }
}

/// Whether `text` is meant as a path, where the argument `name` holds it.
fn is_meant(name: &str, text: &str) -> bool {
    let (last, path) = (Words::of(name).last(), Path::new(text));
    if last.has(VAGUE_WORDS) {
        let may_be_new = !text.contains(' ') && (text.contains('/') || last.has("output"));
        return may_be_new || path.is_absolute() || path.exists();
    }
    // Under any other name, `.env` may be a word to search for.
    last.has(PATH_WORDS) || path.is_absolute() && path.is_file()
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

/// The words of a name such as `read_file`, `read-file` or `readFile`, in lower case.
struct Words(Vec<String>);

impl Words {
    fn of(name: &str) -> Words {
        let (mut spaced, mut follows_lower) = (String::new(), false);
        for letter in name.chars() {
            spaced.extend((follows_lower && letter.is_uppercase()).then_some(' '));
            spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
            follows_lower = letter.is_lowercase();
        }
        Words(spaced.split_whitespace().map(String::from).collect())
    }

    fn last(mut self) -> Words {
        Words(Vec::from_iter(self.0.pop()))
    }

    /// Whether one of them is in `list`, or is the plural of one that is.
    fn has(&self, list: &str) -> bool {
        let is_listed = |word: &str| list.split_whitespace().any(|listed| listed == word);
        self.0.iter().any(|word| is_listed(word) || word.strip_suffix('s').is_some_and(is_listed))
    }
}
