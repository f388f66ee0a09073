//! What `best_effort` makes of a line whose files cannot all be told.
//!
//! Such a line is not refused for that. Instead, whatever it shows that could be one of those files
//! is judged as if it were: the list of a loop, the value of a variable, a name in inline code.

use super::argument::{Argument, HOME};
use super::files::{Access, Reach, mentioned};
use super::filter::{Filter, Searcher};
use super::programs::lists;
use super::usage::Named;
use super::words::{UNKNOWN, Word};
use super::wrappers::{Unfolded, program_name};
use super::{Command, except};

/// Programs whose first operand is a script that they read, and that also take code as text.
const INTERPRETERS: &str = ". bash bun dash deno lua node osascript perl php pwsh python ruby rscript sh source ts-node tsx zsh";
const CODE_OPTIONS: &str = "- -c -e -E -p -r --eval --print eval";

/// Programs whose words or input are always code, or name files in a language of their own.
const CODED: &str = "awk duckdb ed ex gawk mysql nvim patch psql sqlite vi vim";

/// Programs that tell of a file, and print nothing that it holds.
pub(super) const NAMES_ONLY: &str = "du file ls readlink realpath stat tree wc";

/// Those of them that learn nothing from a file's contents either.
pub(super) const NEVER_OPEN: &str = "du ls readlink realpath stat tree";

/// Programs that make words out of their input.
const TAKE_NAMES: &str = "mapfile parallel read readarray xargs";

/// Programs that change the files which they are given, or do so with an option such as `-i`.
const DESTROYERS: &str = "bzip2 gzip rename rimraf sd shred srm trash xz";
const EDITORS: &str = "gsed perl ruby yq";

/// What most likely stands for the folder that a line starts in.
const HERE: &[&str] = &[
    "$PWD",
    "${PWD}",
    "$(pwd)",
    "`pwd`",
    "$(git rev-parse --show-toplevel)",
    "$CLAUDE_PROJECT_DIR",
];

/// `text`, with the expansions written out whose values are all but certain.
pub(super) fn with_likely_values(text: &str) -> String {
    // In `$'.env'`, only escapes differ from plain quotes.
    let mut text = text.replace(" $'", " '").replace("$(git rev-parse --git-dir)/", ".git/");
    for here in HERE {
        for end in ["/", "\"", " ", ";", "\n"] {
            text = text.replace(&format!("{here}{end}"), &format!(".{end}"));
        }
        text = text.strip_suffix(here).map_or_else(|| text.clone(), |start| format!("{start}."));
    }
    text
}

/// Whether the line runs code that it holds itself, also behind a runner such as `poetry run`.
pub(super) fn runs_inline_code(line: &Unfolded) -> bool {
    let takes_code = |word: &Word| {
        let name = without_version(&word.text);
        name != "." && lists(INTERPRETERS, &name) || lists(CODED, &name)
    };
    let behind_runners =
        line.loose.iter().filter_map(|it| it.words.get(it.words.iter().position(takes_code)?..));
    line.line.commands.iter().map(|it| it.split().1).chain(behind_runners).any(is_given_code)
}

fn is_given_code(words: &[Word]) -> bool {
    let Some((name, rest)) = words.split_first() else { return false };
    let name = without_version(&name.text);
    let flags = rest.iter().map_while(|word| word.text.strip_prefix('-'));
    let flags: Vec<&str> = flags.filter(|it| !it.contains(['-', 'v', 'V'])).collect();
    // With flags alone, as in `python -u`, the code is its input. In `-le`, the last takes code.
    let has_code = || {
        flags.len() == rest.len()
            || name != "find" && flags.iter().any(|letters| letters.ends_with(['c', 'e', 'E']))
            || rest.iter().any(|word| lists(CODE_OPTIONS, &word.text))
    };
    lists(CODED, &name)
        || lists(INTERPRETERS, &name) && has_code()
        || name == "find" && has_code()
        || name == "git" && rest.iter().any(|word| lists("am apply", &word.text))
}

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

/// `words` without the key that `ssh` or its kin signs in with, which is shown to nobody.
pub(super) fn without_identity(program: &Argument, words: &[Argument]) -> Vec<Argument> {
    let mut words = words.to_vec();
    // After a host and a command, `-i` is that command's.
    let is_operand = |word: &Argument| !word.text.starts_with('-');
    let end = words.windows(2).position(|pair| pair.iter().all(is_operand)).unwrap_or(usize::MAX);
    if lists("scp sftp ssh", &program_name(&program.text))
        && let Some(at) = words.iter().take(end).position(|word| word.text == "-i")
    {
        words.drain(at..words.len().min(at + 2));
    }
    words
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
    // All that follows zip's `-x` is left out.
    let words = words.split(|word| name == "zip" && word.text == "-x").next().unwrap_or_default();
    let mut files = Vec::from_iter(program.text.contains('/').then(|| may_read(program)));
    let mut is_script = lists(INTERPRETERS, &name);
    let is_in_place = |word: &Argument| {
        let is_short = word.text.starts_with('-') && !word.text.starts_with("--");
        lists("--in-place --inplace --write", &word.text)
            || is_short && word.text.contains('i') && lists(EDITORS, &name)
    };
    let run_by_it = words.first().filter(|_| lists("bunx npx", &name)).map(|word| &word.text);
    let changes = lists(DESTROYERS, run_by_it.unwrap_or(&name)) || words.iter().any(is_in_place);
    for word in possible_paths(words) {
        // A wildcard that happens to match the policy is no sign of a wish to change it.
        let is_wild = !changes && word.paths().is_some() && word.known().is_none();
        let access = if is_script || is_wild { Access::MayRead } else { Access::Mention };
        is_script &= word.text.starts_with('-');
        files.push(Named::new(access, Reach::Itself, word));
    }
    files
}

/// The folders that an archiver, `rsync` or `scp` reads whole, and that `rsync --delete` empties.
pub(super) fn archived(program: &Argument, words: &[Argument]) -> Vec<Named> {
    let is_flags = |word: &&Argument| word.text.starts_with('-') && !word.text.starts_with("--");
    let has = |flag| words.iter().filter(is_flags).any(|word| word.text.contains(flag));
    let mut filter = Filter::by(Searcher::Archiver);
    let (mut operands, mut folder, mut rest) = (Vec::new(), None, words.iter());
    while let Some(word) = rest.next() {
        let attached = word.paths().unwrap_or_default().iter();
        for glob in attached.filter_map(|text| text.strip_prefix("--exclude=")) {
            filter.skip(glob);
        }
        match word.text.as_str() {
            "--exclude" => filter.skip(rest.next().map_or("", |glob| &glob.text)),
            "-x" => rest.by_ref().for_each(|glob| filter.skip(&glob.text)),
            "-C" => folder = rest.next().and_then(Argument::known),
            text if text.starts_with('-') => {}
            text => operands.push(match folder.filter(|_| word.known().is_some()) {
                Some(folder) => Argument::literal(&super::folders::joined(folder, text)),
                None => word.clone(),
            }),
        }
    }
    let creates = |word: &Argument| word.text == "--create" || is_tar_create(&word.text);
    let sources = match program_name(&program.text).as_str() {
        "jar" | "tar" if words.iter().take(1).any(creates) || has('c') => operands.as_slice(),
        "7z" | "7za" | "7zz" if words.first().is_some_and(|verb| verb.text == "a") => &operands,
        "gzip" | "zip" if has('r') => &operands,
        "rsync" | "scp" => operands.split_last().map_or(&[][..], |(_, sources)| sources),
        _ => &[],
    };
    let known = sources.iter().filter(|source| source.paths().is_some());
    let read = known.map(|path| Named::new(Access::Read, Reach::Below, path).filtered(&filter));
    let deletes = program_name(&program.text) == "rsync"
        && words.iter().any(|word| word.text.starts_with("--del"));
    let emptied = operands.last().filter(|folder| deletes && folder.paths().is_some());
    read.chain(emptied.map(|folder| Named::new(Access::Write, Reach::Below, folder))).collect()
}

/// The folders whose ignored files `git add -f` reads, and whose tracked ones `git rm -r` removes.
pub(super) fn reached_by_git(verb: &str, words: &[Argument]) -> Vec<Named> {
    let (options, mut paths): (Vec<_>, Vec<_>) =
        words.iter().partition(|word| word.text.starts_with('-'));
    let has = |flag| options.iter().any(|it| !it.text.starts_with("--") && it.text.contains(flag));
    let (access, reach) = match verb {
        "add" if has('f') || options.iter().any(|it| it.text == "--force") => {
            (Access::Read, Reach::Below)
        }
        "rm" if has('r') => (Access::Write, Reach::Tracked),
        _ => return Vec::new(),
    };
    let here = Argument::literal(".");
    if paths.is_empty() {
        paths.push(&here);
    }
    let known = paths.into_iter().filter(|path| path.paths().is_some());
    known.map(|path| Named::new(access, reach, path)).collect()
}

/// The folders that a kin of `grep` searches, hidden files and all.
pub(super) fn searched(program: &Argument, words: &[Argument]) -> Vec<Named> {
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

fn is_tar_create(letters: &str) -> bool {
    letters.contains('c') && letters.chars().all(|letter| letter.is_ascii_alphabetic())
}

pub(super) fn may_read(word: &Argument) -> Named {
    Named::new(Access::MayRead, Reach::Itself, word)
}

/// `words` without the prose and the names that the command is told to leave alone.
pub(super) fn possible_paths(words: &[Argument]) -> Vec<&Argument> {
    let leaves_out = |option: &str| {
        let name = option.split('=').next().unwrap_or_default();
        name.starts_with("--")
            && ["exclude", "ignore", "skip"].iter().any(|word| name.ends_with(word))
            || lists("--exclude-dir --exclude-dirs --ignore-dir --ignore-pattern --jq", name)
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

/// Which runs of text in code are taken for paths.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Code {
    /// Any, as in a script for a shell.
    Bare,
    /// Those beside a quote or with a `/`, since `config.env` is no file in Python.
    Quoted,
}

/// The paths that a piece of code could name.
pub(super) fn paths_in_code(text: &str, code: Code) -> Vec<String> {
    let is_part = |letter: char| letter.is_alphanumeric() || "._-+/~".contains(letter);
    let is_quote = |letter: char| "'\"`\\".contains(letter);
    let (mut paths, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(is_part) {
        let (before, from) = rest.split_at(start);
        let (run, after) = from.split_at(from.find(|it| !is_part(it)).unwrap_or(from.len()));
        rest = after;
        let is_quoted = before.ends_with(is_quote) || after.starts_with(is_quote);
        if !run.contains(['.', '/']) && code == Code::Quoted
            || !(code == Code::Bare || is_quoted || run.contains('/'))
            || run.len() > 256
        {
            continue;
        }
        // What stands before the first `/` may be `~`, a variable, or the `b` of a patch.
        let tail = run.split_once('/').map_or(run, |(_, tail)| tail);
        paths.push(run.to_owned());
        if tail.starts_with('.') && !tail.starts_with("..") {
            paths.extend([tail.to_owned(), format!("{HOME}/{tail}")]);
        }
    }
    paths
}
