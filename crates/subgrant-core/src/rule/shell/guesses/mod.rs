//! What `best_effort` makes of a line whose files cannot all be told.
//!
//! Such a line is not refused for that. Instead, whatever it shows that could be one of those files
//! is judged as if it were: the list of a loop, the value of a variable, a name in inline code.

mod code;
mod git;
mod rehearsal;
mod secrets;
mod transfers;
mod values;

pub(super) use self::code::{Code, paths_in_code, paths_in_here_strings, runs_inline_code};
pub(super) use self::git::{left_out_by_git, planted, reached_by_git};
pub(super) use self::rehearsal::is_rehearsal;
pub(super) use self::secrets::{is_from_template, only_hides};
pub(super) use self::values::with_likely_values;

use self::code::INTERPRETERS;
use super::argument::{Argument, Form};
use super::files::{Access, Reach, mentioned};
use super::programs::lists;
use super::usage::Named;
use super::words::{UNKNOWN, Word};
use super::wrappers::{Unfolded, program_name};
use super::{Command, except};

/// Programs that tell of a file, and print nothing that it holds.
pub(super) const NAMES_ONLY: &str = "du file ls readlink realpath stat tree wc";

/// Those of them that learn nothing from a file's contents either.
pub(super) const NEVER_OPEN: &str = "du ls readlink realpath stat tree";

/// Programs that make words out of their input.
const TAKE_NAMES: &str = "cpio mapfile parallel pax read readarray tar xargs zip";

/// Programs that never change the files which they are given.
const VIEWERS: &str = "bat batcat code less more yamllint";

/// Programs of which something is guessed here, so that they are looked for behind `sudo` or `npx`.
pub(super) const GUESSED: &str = "7z aws bsdtar curl docker docker-compose dotenv dotenv-cli dotenvx patch rsync scp tar wget zip";

/// Programs that change the files which they are given, or do so with an option such as `-i`.
const DESTROYERS: &str = "bzip2 del-cli gzip rename rimraf sd shred srm trash xz";
const EDITORS: &str = "gsed perl ruby yq";

const USE_ENV_FILE: &str = "a program may be given it with `--env-file` or `dotenv run`, in a command \
                            that starts no shell, `env` or inline code";

/// Whether what the program `name` prints may become the words of another command of the line `text`.
pub(super) fn hands_on_output(name: &str, line: &Unfolded, text: &str) -> bool {
    let text = text.replace("\\\n", " ").to_ascii_lowercase();
    let has_name = |part: &str| part.split(|it| " \t\n;&|(/'\"".contains(it)).any(|it| it == name);
    let after_brackets = text.split("$(").skip(1).chain(text.split("<(").skip(1));
    let in_brackets = after_brackets.filter_map(|rest| rest.split(')').next());
    if in_brackets.chain(text.split('`').skip(1).step_by(2)).any(has_name) {
        return true;
    }
    let takes_names =
        |it: &Command| it.name().is_some_and(|own| lists(TAKE_NAMES, &program_name(own)));
    let mut statements = text.split([';', '\n']).flat_map(|part| part.split("&&"));
    (line.hidden.is_some() || line.line.commands.iter().chain(&line.wrappers).any(takes_names))
        && statements.any(|it| it.rsplit_once(['|', '>']).is_some_and(|(from, _)| has_name(from)))
}

/// `python3.12` is `python`.
fn without_version(program: &str) -> String {
    let name = program_name(program);
    let bare = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    if bare.is_empty() { name } else { bare.into() }
}

/// What a program that is not in our table most likely does with its words.
pub(super) fn files_of_unknown(program: &Argument, words: &[Argument]) -> Vec<Named> {
    let name = without_version(&program.text);
    let words = &secrets::without_unshown(program, words);
    let mut files = named_by_words(program, &name, words);
    // In the filter of `yq`, `.env` is a key.
    files.extend(code::files_of_evaluated(words).filter(|_| name != "yq"));
    files.extend(secrets::shown_unnamed(&name, words));
    files.extend(transfers::files_of(&name, words));
    files.extend(searched(program, words));
    files
}

fn named_by_words(program: &Argument, name: &str, words: &[Argument]) -> Vec<Named> {
    // All that follows zip's `-x` is left out.
    let words = words.split(|word| name == "zip" && word.text == "-x").next().unwrap_or_default();
    let mut files = Vec::from_iter(program.text.contains('/').then(|| may_read(program)));
    let (mut is_script, only_reads) = (lists(INTERPRETERS, name), lists(VIEWERS, name));
    let is_in_place = |word: &Argument| {
        let is_short = word.text.starts_with('-') && !word.text.starts_with("--");
        lists("--in-place --inplace --write", &word.text)
            || is_short && word.text.contains('i') && lists(EDITORS, name)
    };
    let run_by_it = words.first().filter(|_| lists("bunx npx", name)).map(|word| &*word.text);
    let is_destroyer = lists(DESTROYERS, run_by_it.unwrap_or(name));
    let changes = is_destroyer || words.iter().any(is_in_place);
    // With an option, even `less` can write a file.
    let has_options = words.iter().any(|word| word.text.starts_with(['-', '+']));
    let mut is_output = false;
    for word in possible_paths(words) {
        if std::mem::replace(&mut is_output, name == "openssl" && lists("-keyout -out", &word.text))
        {
            files.push(Named::new(Access::MayWrite, Reach::Itself, word));
            continue;
        }
        // A wildcard that happens to match the policy is no sign of a wish to change it.
        let is_wild = !changes && word.paths().is_some() && word.known().is_none();
        let is_option = word.text.starts_with('-');
        let is_read = is_script || is_wild || only_reads && !has_options;
        let access = if is_read { Access::MayRead } else { Access::Mention };
        is_script &= is_option;
        let named = Named::new(access, Reach::Itself, word);
        files.push(if word.text.contains(".env") { named.hinted(USE_ENV_FILE) } else { named });
        // Such a program may expand a quoted wildcard itself.
        if let Some(glob) = word.known().filter(|it| is_destroyer && it.contains('*') && !is_option)
        {
            let text = glob.replace('*', "\0");
            let wild = Argument { form: Form::Matches(vec![text.clone()]), text };
            files.push(Named::new(Access::MayWrite, Reach::Itself, &wild));
        }
    }
    files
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
    if !line.line.redirects.iter().any(|it| it.access == Access::Write && is_list(&it.target)) {
        return Vec::new();
    }
    let words = line.line.commands.iter().flat_map(|command| &command.words);
    let names = words.filter_map(|word| word.text.strip_prefix('!'));
    names.map(|name| name.trim_start_matches('/').trim_end_matches("\\n").to_owned()).collect()
}

/// The folders that a kin of `grep` searches, hidden files and all.
fn searched(program: &Argument, words: &[Argument]) -> Vec<Named> {
    let (options, operands): (Vec<_>, Vec<_>) =
        words.iter().partition(|it| it.text.starts_with('-'));
    let has = |letters: &[char], long: &str| {
        let is_short = |text: &str| !text.starts_with("--") && text.contains(letters);
        options.iter().any(|option| is_short(&option.text) || lists(long, &option.text))
    };
    let reads_all = match program_name(&program.text).as_str() {
        "ack" | "rgrep" => true,
        "ag" => has(&['u'], "--hidden --unrestricted"),
        "ggrep" | "ug" | "ugrep" | "zgrep" => has(&['r', 'R'], "--recursive"),
        "fd" | "fdfind" => has(&['H', 'u'], "--hidden") && has(&['x', 'X'], "--exec --exec-batch"),
        _ => false,
    };
    let here = Argument::literal(".");
    let mut roots: Vec<&Argument> = operands.into_iter().skip(1).collect();
    if roots.is_empty() || program.text.starts_with("fd") {
        roots.push(&here);
    }
    let roots = roots.into_iter().filter(|root| reads_all && root.paths().is_some());
    roots.map(|root| Named::new(Access::Read, Reach::Below, root)).collect()
}

fn may_read(word: &Argument) -> Named {
    Named::new(Access::MayRead, Reach::Itself, word)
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
