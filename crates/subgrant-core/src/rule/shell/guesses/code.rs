//! Code that a line holds as text, and the paths that it could name.

use super::strings::built_names;
use super::without_version;
use crate::rule::shell::Command;
use crate::rule::shell::argument::{Argument, HOME};
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::programs::lists;
use crate::rule::shell::sed;
use crate::rule::shell::usage::Named;
use crate::rule::shell::words::Word;
use crate::rule::shell::wrappers::Unfolded;

/// Programs whose first operand is a script that they read, and that also take code as text.
pub(super) const INTERPRETERS: &str = ". bash bun dash deno julia lua node osascript perl php pwsh python ruby rscript sh source ts-node tsx zsh";
const CODE_OPTIONS: &str = "- -c -e -E -p -r --eval --print eval";

/// Programs whose words or input are always code, or name files in a language of their own.
const CODED: &str = "awk duckdb ed ex gawk mawk mysql nawk nvim patch psql sqlite vi vim";

/// Those of them in whose commands a path has no quotes.
const UNQUOTED: &str = "ed ex nvim sqlite3 vi vim";

/// The words after which a program of any kind is most likely given code.
const EVALUATES: &str =
    "-batch -c -Command -e -E -eval --command --eval --execute --expr eval runner";
const MAX_EVALUATED_PATHS: usize = 200;

/// The functions of several languages that only read the file which they are given.
const READERS: &str = "file_get_contents load_file read readFile readFileSync require";

/// Whether the program `name` runs the code of a file that it is given, or of its input.
pub(in crate::rule::shell) fn reads_code(name: &str) -> bool {
    lists(INTERPRETERS, &without_version(name)) || lists("cpp duckdb ed ex m4 make sqlite3", name)
}

/// How the line's inline code spells a path, and the names that it puts together. None if it runs no such code, not even
/// behind a runner such as `poetry run`.
pub(in crate::rule::shell) fn inline_code(line: &Unfolded) -> Option<(Code, Vec<String>)> {
    let takes_code = |word: &Word| {
        let name = without_version(&word.text);
        name != "." && lists(INTERPRETERS, &name) || lists(CODED, &name)
    };
    let behind_runners =
        line.loose.iter().filter_map(|it| it.words.get(it.words.iter().position(takes_code)?..));
    let all = line.line.commands.iter().map(|it| it.split().1).chain(behind_runners);
    let coded: Vec<&[Word]> = all.filter(|words| has_code(words)).collect();
    let has_no_quotes = |words: &&[Word]| words.first().is_some_and(|it| lists(UNQUOTED, &it.text));
    let code = if coded.iter().any(has_no_quotes) { Code::Bare } else { Code::Quoted };
    let built = coded.iter().copied().flatten().flat_map(|word| built_names(&word.text));
    (!coded.is_empty()).then(|| (code, built.collect()))
}

/// As [`is_given_code`].
pub(in crate::rule::shell) fn has_code(words: &[Word]) -> bool {
    is_given_code(&Vec::from_iter(words.iter().map(|word| word.text.as_str())))
}

/// Whether the command of these words runs code that is among them, or in its input.
pub(super) fn is_given_code(words: &[&str]) -> bool {
    let Some((name, rest)) = words.split_first() else { return false };
    let name = without_version(name);
    let flags = rest.iter().map_while(|word| word.strip_prefix('-'));
    let flags: Vec<&str> = flags.filter(|it| !it.contains(['-', 'v', 'V'])).collect();
    // With flags alone, as in `python -u`, the code is its input. In `-le`, the last takes code.
    let has_code = || {
        flags.len() == rest.len()
            || name != "find" && flags.iter().any(|letters| letters.ends_with(['c', 'e', 'E']))
            || rest.iter().any(|word| lists(CODE_OPTIONS, word))
    };
    lists(CODED, &name)
        || lists(INTERPRETERS, &name) && has_code()
        || name == "find" && has_code()
        || name == "git" && rest.iter().any(|word| lists("am apply", word))
}

/// The code among the words of a program that we do not know.
pub(super) fn evaluated(words: &[Argument]) -> impl Iterator<Item = &str> {
    let before = [""].into_iter().chain(words.iter().map(|word| word.text.as_str()));
    // After the `-e` of `rsync` stands the command that signs in.
    let is_code = |text: &str| text.contains([' ', '(']) && !text.starts_with("ssh ");
    let phrases = words.iter().zip(before).filter(move |(word, _)| is_code(&word.text));
    phrases.filter_map(|(word, before)| match word.text.split_once('=') {
        Some((option, code)) if lists(EVALUATES, option) => Some(code),
        _ => lists(EVALUATES, before).then_some(word.text.as_str()),
    })
}

/// The files that such code names, if they are there.
pub(super) fn files_of_evaluated(words: &[Argument]) -> impl Iterator<Item = Named> {
    let of_code = |code| {
        let read = hidden_names(code).chain(paths_in_code(code, Code::Quoted, Access::Read));
        let written = paths_in_code(code, Code::Quoted, Access::Write).into_iter();
        read.map(|path| (Access::MayRead, path)).chain(written.map(|path| (Access::MayWrite, path)))
    };
    let paths = evaluated(words).flat_map(of_code).take(MAX_EVALUATED_PATHS);
    paths.map(|(access, path)| Named::new(access, Reach::IfThere, &Argument::literal(&path)))
}

/// The hidden files that the here-strings of the line `text` name, since those may be code too.
pub(in crate::rule::shell) fn paths_in_here_strings(text: &str) -> Vec<String> {
    let strings = text.split("<<<").skip(1).map(|rest| rest.trim_start());
    let quoted = strings.filter_map(|rest| match rest.chars().next()? {
        quote @ ('\'' | '"') => rest.split(quote).nth(1),
        _ => rest.split_whitespace().next(),
    });
    quoted.flat_map(hidden_names).collect()
}

/// In any language, a name that starts with a dot and stands alone is most likely a file's.
pub(super) fn hidden_names(code: &str) -> impl Iterator<Item = String> {
    let words = code.split(|letter: char| letter.is_whitespace() || "'\"(,;".contains(letter));
    let names = words.map(|word| word.trim_end_matches([')', ']', '\\']));
    let hidden =
        names.filter(|name| name.starts_with("~/.") || name.starts_with('.') && name.len() > 2);
    hidden.filter(|name| name.len() <= 256).map(|name| name.replacen("~/", &format!("{HOME}/"), 1))
}

/// Which runs of text in code are taken for paths.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::rule::shell) enum Code {
    /// Any, as in a script for a shell.
    Bare,
    /// Those beside a quote or with a `/`, since `config.env` is no file in Python.
    Quoted,
}

/// The paths that a known program's words could name, where they mean more than we know.
pub(in crate::rule::shell) fn paths_in_command(command: &Command) -> Vec<String> {
    let words: Vec<&str> = command.words.iter().map(|word| word.text.as_str()).collect();
    let mut paths = paths_in_code(&words.join(" "), Code::Bare, Access::Read);
    if command.name().is_some_and(|name| name.ends_with("sed")) {
        let files =
            words.iter().flat_map(|script| sed::likely_values(script, &['r', 'R', 'w', 'W']));
        paths.extend(files.filter(|file| file.len() <= 256).map(String::from));
    }
    paths
}

/// Whether the path between these two pieces of code is given to a call that only reads it.
fn is_only_read(before: &str, after: &str) -> bool {
    let is_quote = |letter: char| "'\"\\".contains(letter);
    let Some(call) = before.trim_end_matches(is_quote).strip_suffix('(') else { return false };
    let function = call.rsplit(|it: char| !it.is_alphanumeric() && !"._".contains(it)).next();
    let after = after.trim_start_matches(is_quote);
    let mode = after.trim_start_matches([',', ' ']).trim_start_matches(is_quote);
    match function.unwrap_or_default() {
        "open" => after.starts_with(')') || mode.starts_with("r'") || mode.starts_with("r\""),
        "Path" | "pathlib.Path" => after.starts_with(").read_"),
        name => lists(READERS, name.rsplit('.').next().unwrap_or_default()),
    }
}

/// The paths that a piece of code could name for this `access`.
pub(in crate::rule::shell) fn paths_in_code(text: &str, code: Code, access: Access) -> Vec<String> {
    let is_part = |letter: char| letter.is_alphanumeric() || "._-+/~".contains(letter);
    let is_quote = |letter: char| "'\"`\\".contains(letter);
    let (mut paths, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(is_part) {
        let (before, from) = rest.split_at(start);
        let (run, after) = from.split_at(from.find(|it| !is_part(it)).unwrap_or(from.len()));
        let so_far = text.get(..text.len() - from.len()).unwrap_or_default();
        rest = after;
        let is_quoted = before.ends_with(is_quote) || after.starts_with(is_quote);
        if !run.contains(['.', '/']) && code == Code::Quoted
            || !(code == Code::Bare || is_quoted || run.contains('/'))
            || run.len() > 256
            // This is the end of a regular expression, as in `/\.env/`.
            || before.ends_with('\\') && run.ends_with('/')
            // This is the end of a name, as in SQL's `LIKE '%.env'`.
            || before.ends_with('%')
            || access == Access::Write && is_only_read(so_far, after)
        {
            continue;
        }
        // What stands before the first `/` may be `~`, a variable, or the `b` of a patch.
        let tail = run.split_once('/').map_or(run, |(_, tail)| tail);
        paths.push(run.to_owned());
        if run.starts_with("a/") || run.starts_with("b/") {
            paths.push(tail.to_owned());
        }
        if tail.starts_with('.') && !tail.starts_with("..") {
            paths.extend([tail.to_owned(), format!("{HOME}/{tail}")]);
        }
    }
    paths
}
