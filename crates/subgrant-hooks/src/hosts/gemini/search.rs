//! Gemini CLI's tools that read many files.
//!
//! `grep_search` runs ripgrep if the system has it, and otherwise `git grep`. If that fails, it
//! falls back on a search that reads ignored files too. It is judged by the most that it may read.

use std::path::PathBuf;

use subgrant::{Object, Value};
use subgrant_core::rule::{Filter, NameGlob, Ripgrep};

use super::settings;
use super::tools::{escape_fault, in_folder};
use crate::event::ToolUse;
use crate::hosts::translated::{call, one_or_all, refused, rename, text};

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '('];

const OPTION_AS_PATTERN: &str =
    "grep would take this pattern for an option, so write its first `-` as `[-]`";
const UNCLEAR_FILES: &str = "name the files, or give patterns that stay inside one folder";
const NARROW: &str = "An `include_pattern` such as `*.ts` narrows a search.";
const SIMPLIFY: &str = "This search may read ignored files. To skip them, leave out \
    `max_matches_per_file` and `no_ignore`, use a pattern with no `(?`, `{` or `*?`, or give an \
    `include_pattern` such as `*.ts`.";

pub(super) fn grep(mut input: Object, cwd: PathBuf) -> ToolUse {
    // The tool sets this itself while it runs, and the event after it would not match.
    input.remove("context");
    rename(&mut input, "include_pattern", "glob");
    let (pattern, glob) = (text(&input, "pattern"), text(&input, "glob"));
    let fault = pattern.starts_with('-').then_some(OPTION_AS_PATTERN);

    // Gemini CLI puts `--max-count` where git refuses it.
    let is_set = |name| input.get(name).is_some_and(|value| *value != Value::Bool(false));
    let asks_for_ignored = is_set("no_ignore")
        || is_set("max_matches_per_file")
        || !is_plain_expression(pattern)
        || glob.starts_with([':', '/'])
        || glob.contains("..");
    let narrowed = name_glob(glob);
    // To ripgrep, a glob overrides ignore files, and Gemini CLI then applies only the project's own.
    let reads_globally_ignored = narrowed.is_none() && !glob.is_empty();
    let globs = narrowed.into_iter().chain(["!.git".into()]).collect();
    let options = Ripgrep {
        reads_hidden: true,
        reads_ignored: asks_for_ignored || settings::searches_ignored_files(&cwd),
        reads_globally_ignored,
        heeds_only_git: true,
        globs,
        types: Vec::new(),
    };
    let reading = Some(Filter::ripgrep(options, Some(pattern)));
    let advice = Some(if asks_for_ignored { SIMPLIFY } else { NARROW });
    refused(ToolUse { reading, advice, ..in_folder("Grep", input, cwd) }, fault)
}

/// A glob for all that `glob` may pick, or None for all files. To git, `*` also matches `/`, so
/// only the end of a pattern narrows it, and `src` is all that lies in a folder.
fn name_glob(glob: &str) -> Option<String> {
    let (_, end) = glob.rsplit_once('*').filter(|_| !glob.starts_with([':', '!']))?;
    let is_plain = end.chars().all(|c| c.is_ascii_alphanumeric() || "._-{,}".contains(c));
    (is_plain && !end.is_empty()).then(|| format!("*{end}"))
}

/// Whether git surely accepts `pattern`, which JavaScript has accepted.
fn is_plain_expression(pattern: &str) -> bool {
    let (mut rest, mut has_item) = (pattern.chars(), false);
    while let Some(c) = rest.next() {
        has_item = match c {
            '\\' => match rest.next() {
                None | Some('0'..='9') => return false,
                Some(escaped) => !"bB<>`'".contains(escaped),
            },
            '[' => {
                let set: String = rest.by_ref().take_while(|c| *c != ']').collect();
                let others = set.replace("a-z", "a").replace("A-Z", "A").replace("0-9", "0");
                let others = others.trim_start_matches('^');
                let inner = others.strip_suffix('-').unwrap_or(others);
                if others.is_empty() || inner.contains(['-', '[', '\\']) {
                    return false;
                }
                true
            }
            '{' => return false,
            '*' | '+' | '?' if !has_item => return false,
            '*' | '+' | '?' | '(' | '|' | '^' | '$' => false,
            _ => true,
        };
    }
    let has_empty_choice = ["||", "(|", "|)", "()"].iter().any(|pair| pattern.contains(pair));
    !has_empty_choice && pattern.trim_matches('|') == pattern && !pattern.contains(['\n', '\0'])
}

/// A read of each named file. With a pattern among them, it is a search of the folders they start in.
pub(super) fn read_many(input: Object, cwd: PathBuf) -> ToolUse {
    let items = input.get("include").and_then(Value::as_array).unwrap_or_default();
    let patterns: Vec<String> =
        items.iter().map(|item| item.as_str().unwrap_or_default().replace('\\', "/")).collect();
    let places: Vec<&str> = patterns.iter().map(|pattern| fixed_part(pattern)).collect();
    let may_climb = |pattern: &String| pattern.contains(WILDCARDS) && pattern.contains("..");
    let is_unclear =
        places.is_empty() || patterns.iter().any(|it| may_climb(it) || may_restart(it));
    let fault = patterns.iter().find_map(|pattern| escape_fault(pattern));
    let fault = fault.or(is_unclear.then_some(UNCLEAR_FILES));

    let is_search = patterns != places || places.iter().any(|place| cwd.join(place).is_dir());
    let (tool, name) = if is_search { ("Grep", "path") } else { ("Read", "file_path") };
    let input = Object::from([(name, one_or_all(&places)), ("include", items.to_vec().into())]);
    let mut call = ToolUse { has_relative_path: true, ..call(tool, input, cwd) };
    if is_search {
        // Its patterns match in any case, and it can be told to read ignored files.
        let names = patterns.iter().map(|it| name_glob(it).filter(|name| !name.contains('{')));
        let names: Option<Vec<_>> = names.map(|name| name.map(NameGlob::Take)).collect();
        call.reading = Some(Filter { names: names.unwrap_or_default(), ..Filter::default() });
    }
    refused(call, fault)
}

/// Whether a choice in `pattern` could start at the root or spell `..`, as `{/etc,src}/*` and
/// `.{.,}/*` do.
fn may_restart(pattern: &str) -> bool {
    let folders = pattern.rsplit_once('/').map_or("", |(folders, _)| folders);
    folders.contains('{') || folders.contains("[.]")
}

/// The path itself if it has no wildcard, and otherwise the folder before the first.
fn fixed_part(pattern: &str) -> &str {
    let Some(wild) = pattern.find(WILDCARDS) else { return pattern };
    pattern.split_at(wild).0.rfind('/').map_or(".", |slash| pattern.split_at(slash + 1).0)
}
