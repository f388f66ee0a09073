//! What `best_effort` makes of a line whose files cannot all be told.
//!
//! Such a line is not refused for that. Instead, whatever it shows that could be one of those files
//! is judged as if it were: the list of a loop, the value of a variable, a name in inline code.

mod code;
mod git;
mod guards;
mod links;
mod listings;
mod rehearsal;
mod scripts;
mod secrets;
mod strings;
mod transfers;
mod unknown;

pub(super) use self::code::{
    Code, inline_code, paths_in_code, paths_in_command, paths_in_here_strings, reads_code,
};
pub(super) use self::git::{
    left_out_by_git, matched_by_git, planted, planted_by_variables, reached_by_git,
};
pub(super) use self::guards::with_guarded_copies;
pub(super) use self::links::{Links, from_start};
pub(super) use self::listings::{found_by_fd, handed_on};
pub(super) use self::rehearsal::is_rehearsal;
pub(super) use self::scripts::{run_by_fd, scripts_among, with_found_name};
pub(super) use self::secrets::{is_from_template, only_hides};
pub(super) use self::unknown::files_of_unknown;

use super::argument::Argument;
use super::files::{Access, Reach};
use super::options::Sorted;
use super::programs::{Operands, Program, lists};
use super::touched::mentioned;
use super::usage::Named;
use super::words::{UNKNOWN, Word};
use super::wrappers::{Unfolded, program_name};
use super::{Command, except};

/// Programs that tell of a file, and print nothing that it holds.
pub(super) const NAMES_ONLY: &str = "du file ls readlink realpath stat tree wc";

/// Those of them that learn nothing from a file's contents either.
pub(super) const NEVER_OPEN: &str = "du ls readlink realpath stat tree";

/// Programs of which something is guessed here, so that they are looked for behind `sudo` or `npx`.
pub(super) const GUESSED: &str = "7z aws bsdtar curl del-cli docker docker-compose dotenv dotenv-cli dotenvx env-cmd patch rimraf rsync scp tar trash wget zip";

/// Puts right the operands of a known program, where an option that the table lacks has moved them.
pub(super) fn complete_operands(program: &Program, sorted: &mut Sorted) {
    match program.operands {
        // The mode of `chmod -x a` was taken for an option.
        Operands::Changed
            if sorted
                .unknown
                .iter()
                .any(|it| lists("-r -w -x -rw -rx -wx -rwx", it) || it.starts_with("--ref")) =>
        {
            sorted.operands.insert(0, Argument::literal(""));
        }
        Operands::Copied | Operands::Moved => {
            let target =
                sorted.unknown.iter().find_map(|it| it.strip_prefix("--target-directory="));
            sorted.operands.extend(target.map(Argument::literal));
            // With `-T`, what a folder holds is copied, and not the folder.
            if let [source, _] = sorted.operands.as_slice()
                && let Some(folder) =
                    source.known().filter(|_| sorted.may_have("-T --no-target-directory"))
                && program.names == "cp"
            {
                sorted.operands.insert(0, Argument::literal(&format!("{folder}/.")));
            }
        }
        _ => {}
    }
}

/// `python3.12` is `python`.
fn without_version(program: &str) -> String {
    let name = program_name(program);
    let bare = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    if bare.is_empty() { name } else { bare.into() }
}

/// A path that `word` does not spell as it stands: what `.e$x` may match, or the file of `-qi.env`.
pub(super) fn likely_name(word: &Argument) -> Option<String> {
    if let Some(text) = word.known() {
        let file = text.strip_prefix('-')?.trim_start_matches(|it: char| it.is_ascii_alphabetic());
        let is_flags = (3..=5).contains(&(text.len() - file.len())) && !text.starts_with("-D");
        return (is_flags && file.starts_with('.') && !file.contains('=')).then(|| file.into());
    }
    // `$name.yaml` could be any file. A name that starts as it is written says much more.
    let says_enough = |name: &str| {
        name.split_once(UNKNOWN).is_none_or(|(start, _)| start.starts_with('.') || start.len() > 3)
    };
    let path = from_start(word.text.clone());
    let is_path = path.len() <= 256 && !path.contains([' ', ':', '=']) && !path.starts_with('-');
    let is_told = word.paths().is_none() && is_path && path.split('/').all(says_enough);
    // Two in a row would stand for any number of folders.
    is_told.then(|| path.replace("\0\0", "\0"))
}

/// The files that may hold a patch which the line applies, each with the command that applies it.
pub(super) fn patches(line: &Unfolded) -> Vec<(Named, &Command)> {
    let has = |it: &Command, list| it.words.iter().any(|word| lists(list, &word.text));
    let applies = |it: &&Command| {
        (it.name() == Some("patch") || it.name() == Some("git") && has(it, "am apply"))
            && (!has(it, "--check --dry-run --numstat --stat") || has(it, "--apply"))
    };
    let Some(command) = line.line.commands.iter().find(applies) else { return Vec::new() };
    let givers = line.line.commands.iter().filter(|it| applies(it) || it.name() == Some("cat"));
    let operands = givers.flat_map(|it| it.split().1.iter().skip(1));
    let inputs = line.line.redirects.iter().filter(|it| it.access == Access::Read);
    let files = operands.chain(inputs.map(|redirect| &redirect.target)).map(Argument::of);
    let patch = |file: Argument| {
        let into = Some(Argument::literal("."));
        (Named { into, ..Named::new(Access::MayWrite, Reach::Patched, &file) }, command)
    };
    files
        .filter(|file| !file.text.starts_with('-') && !lists("am apply", &file.text))
        .map(patch)
        .collect()
}

/// The names that the line takes back out of an ignore file, which a search would then read.
pub(super) fn unignored(line: &Unfolded) -> Vec<String> {
    let is_list = |file: &Word| lists(".gitignore .ignore .rgignore", &program_name(&file.text));
    let runs = |names, word: &dyn Fn(&Word) -> bool| {
        let is_named = |it: &&Command| it.name().is_some_and(|name| lists(names, name));
        line.line.commands.iter().filter(is_named).any(|it| it.words.iter().any(word))
    };
    // Without its list, the likeliest of those names is `.env`.
    if runs("mv rm", &is_list) && runs("git rg", &|word| lists("add --hidden -.", &word.text)) {
        return vec![".env".into()];
    }
    if !line.line.redirects.iter().any(|it| it.access == Access::Write && is_list(&it.target)) {
        return Vec::new();
    }
    let words = line.line.commands.iter().flat_map(|command| &command.words);
    let names = words.filter_map(|word| word.text.strip_prefix('!'));
    names.map(|name| name.trim_start_matches('/').trim_end_matches("\\n").to_owned()).collect()
}

/// `words` without the prose and the names that the command is told to leave alone.
pub(super) fn possible_paths(words: &[Argument]) -> Vec<&Argument> {
    let leaves_out = |option: &str| {
        let name = option.split('=').next().unwrap_or_default();
        let Some(name) = name.strip_prefix("--").map(str::to_ascii_lowercase) else { return false };
        // As in `--skip-dirs` and `--testPathIgnorePatterns`.
        let name = name.trim_end_matches('s').trim_end_matches("pattern").trim_end_matches("dir");
        let name = name.trim_end_matches('-');
        name == "jq" || ["exclude", "ignore", "skip"].iter().any(|word| name.ends_with(word))
    };
    let (mut kept, mut is_value) = (Vec::new(), false);
    for word in words {
        let is_skipped = leaves_out(&word.text) || except::PROSE_OPTIONS.contains(&&*word.text);
        if !is_skipped && !is_value {
            kept.push(word);
        }
        is_value = is_skipped && !word.text.contains('=');
    }
    kept
}

/// The paths that a variable of the line could hold, given the line's words.
pub(super) fn paths_in_words(words: &[Word]) -> Vec<String> {
    // The variable of `${file:-.env}` may well be unset.
    let defaults = words.iter().flat_map(|word| word.written.split(":-").skip(1));
    let mut paths: Vec<String> =
        defaults.filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect();
    let words: Vec<Argument> = words.iter().map(assigned_value).collect();
    for word in possible_paths(&words) {
        paths.extend(mentioned(word));
        // `$dir/.git/config` is tried from where the line starts.
        let tail = word.text.rsplit_once(UNKNOWN).and_then(|(_, tail)| tail.strip_prefix('/'));
        paths.extend(tail.filter(|_| word.paths().is_none()).map(String::from));
    }
    paths
}

/// In `key=~/.ssh/id`, the value has a `~` and wildcards of its own.
fn assigned_value(word: &Word) -> Argument {
    let value = |text: &str| text.split_once('=').map_or("", |(_, value)| value).to_owned();
    match word.assigns {
        true => Argument::of(&Word {
            written: value(&word.written),
            text: value(&word.text),
            ..word.clone()
        }),
        false => Argument::of(word),
    }
}
