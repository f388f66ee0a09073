//! What a program that is not in our table most likely does with its words.

use super::code::{self, INTERPRETERS};
use super::{possible_paths, secrets, transfers, without_version};
use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::programs::lists;
use crate::rule::shell::usage::Named;
use crate::rule::shell::words::is_name;
use crate::rule::shell::wrappers::program_name;

/// Programs that never change the files which they are given.
const VIEWERS: &str = "bat batcat code less more yamllint";

/// Programs that only count the lines of the files which they are handed.
const COUNTERS: &str = "cloc scc tokei";

/// Programs that change the files which they are given, or do so with an option such as `-i`.
const DESTROYERS: &str = "bzip2 del-cli gzip rename rimraf sd shred srm trash xz";
const EDITORS: &str = "awk gawk gsed perl ruby yq";

/// Programs that remove a folder with all that it holds, and those that change all of it with `-R`.
const REMOVERS: &str = "del-cli rimraf srm trash trash-put";
const CHANGERS: &str = "chattr chflags setfacl";

const USE_ENV_FILE: &str = "a program may be given it with `--env-file` or `dotenv run`, in a command \
                            that starts no shell, `env` or inline code";

pub(in crate::rule::shell) fn files_of_unknown(
    program: &Argument,
    words: &[Argument],
) -> Vec<Named> {
    let name = without_version(&program.text);
    let words = &secrets::without_unshown(program, words);
    let mut files = named_by_words(program, &name, words);
    // In the filter of `yq`, `.env` is a key.
    files.extend(code::files_of_evaluated(words).filter(|_| name != "yq"));
    let loaded = words.iter().filter(|_| name == "yq").filter_map(|it| it.text.split_once("load"));
    let loaded = loaded.filter_map(|(_, call)| code::hidden_names(call).next());
    files.extend(
        loaded.map(|path| Named::new(Access::MayRead, Reach::IfThere, &Argument::literal(&path))),
    );
    files.extend(secrets::shown_unnamed(&name, words));
    files.extend(transfers::files_of(&name, words));
    files.extend(searched(program, words));
    files
}

fn named_by_words(program: &Argument, name: &str, words: &[Argument]) -> Vec<Named> {
    // All that follows zip's `-x` is left out.
    let words = words.split(|word| name == "zip" && word.text == "-x").next().unwrap_or_default();
    let mut files = Vec::from_iter(program.text.contains('/').then(|| may_read(program)));
    let mut is_script = lists(INTERPRETERS, name);
    let is_in_place = |word: &Argument| {
        let is_short = word.text.starts_with('-') && !word.text.starts_with("--");
        lists("--in-place --inplace --write", &word.text)
            || is_short && word.text.contains('i') && lists(EDITORS, name)
    };
    let run_by_it = words.first().filter(|_| lists("bunx npx", name)).map(|word| &*word.text);
    let is_destroyer = lists(DESTROYERS, run_by_it.unwrap_or(name));
    let changes = is_destroyer || words.iter().any(is_in_place);
    let goes_below =
        lists(REMOVERS, name) || lists(CHANGERS, name) && words.iter().any(|it| it.text == "-R");
    // With an option, even `less` can write a file.
    let has_options = words.iter().any(|word| word.text.starts_with(['-', '+']));
    let only_reads = lists(VIEWERS, name) && !has_options || !changes && only_filters(name, words);
    let mut is_output = false;
    let is_counted = |word: &&Argument| word.paths().is_none() && lists(COUNTERS, name);
    for word in possible_paths(words).into_iter().filter(|word| !is_counted(word)) {
        if std::mem::replace(&mut is_output, name == "openssl" && lists("-keyout -out", &word.text))
        {
            files.push(Named::new(Access::MayWrite, Reach::Itself, word));
            continue;
        }
        // A wildcard that happens to match the policy is no sign of a wish to change it.
        let is_wild = !changes && word.paths().is_some() && word.known().is_none();
        let is_option = word.text.starts_with('-');
        let is_read = is_script || is_wild || only_reads;
        let access = if is_read { Access::MayRead } else { Access::Mention };
        is_script &= is_option;
        let named = Named::new(access, Reach::Itself, word);
        files.push(if word.text.contains(".env") { named.hinted(USE_ENV_FILE) } else { named });
        if is_option {
            continue;
        }
        if goes_below {
            files.push(Named::new(Access::Write, Reach::Below, word));
        }
        // Such a program may expand a quoted wildcard itself.
        if let Some(glob) = word.known().filter(|it| is_destroyer && it.contains('*')) {
            files.push(Named::new(Access::MayWrite, Reach::Itself, &Argument::glob(glob)));
        }
        // What `find` or `xargs` puts here is changed.
        if changes && (word.text == "{}" || word.text == "\0") {
            files.push(Named::new(Access::MayWrite, Reach::Itself, word));
        }
    }
    files
}

/// Whether it is an `awk` or a `yq` whose code has no way to name the files that it is given.
fn only_filters(name: &str, words: &[Argument]) -> bool {
    let names_files = |word: &Argument| {
        let is_option =
            word.text.starts_with('-') && !word.text.starts_with("-F") && word.text != "-r";
        let assigns = word.text.split_once('=').is_some_and(|(name, _)| is_name(name));
        is_option || assigns || word.text.contains("FILENAME") || word.text.contains("ARGV")
    };
    lists("awk gawk yq", name) && !words.iter().any(names_files)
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
        _ => false,
    };
    let here = Argument::literal(".");
    let mut roots: Vec<&Argument> = operands.into_iter().skip(1).collect();
    if roots.is_empty() {
        roots.push(&here);
    }
    let roots = roots.into_iter().filter(|root| reads_all && root.paths().is_some());
    roots.map(|root| Named::new(Access::Read, Reach::Below, root)).collect()
}

fn may_read(word: &Argument) -> Named {
    Named::new(Access::MayRead, Reach::Itself, word)
}
