//! The files that a command of git's changes or reads without naming them.

use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::filter::{Filter, NameGlob, Searcher};
use crate::rule::shell::programs::lists;
use crate::rule::shell::usage::Named;

/// The last parts of the settings whose value git runs, or takes more settings from.
const RUN_SETTINGS: &str = "askpass clean cmd command driver editor external fsmonitor helper pager process program smudge sshcommand textconv";

/// The files that `git VERB WORDS` reaches.
pub(in crate::rule::shell) fn reached_by_git(verb: &str, words: &[Argument]) -> Vec<Named> {
    let (options, operands): (Vec<_>, Vec<_>) =
        words.iter().partition(|word| word.text.starts_with('-'));
    let has = |flag, long| {
        let is_short = |text: &str| !text.starts_with("--") && text.contains(flag);
        options.iter().any(|option| is_short(&option.text) || lists(long, &option.text))
    };
    let after_dashes = || words.iter().skip_while(|word| word.text != "--").skip(1).collect();
    match verb {
        "add" if has('f', "--force") => {
            each(Access::Read, Reach::Below, operands, &Filter::default())
        }
        "rm" if has('r', "") => tracked(&operands),
        "rm" => tracked(&Vec::from_iter(operands.into_iter().filter(|it| is_wide(it)))),
        "checkout" | "restore" if takes_other_revision(verb, words) => {
            let is_kept = |path: &&Argument| is_wide(path) || left_out_by_git(path).is_some();
            tracked(&Vec::from_iter(operands.into_iter().filter(is_kept)))
        }
        "clean" if !super::rehearsal::is_dry_clean(words) => {
            cleaned(words, has('x', "") || has('X', ""))
        }
        "stash"
            if has('u', "--include-untracked")
                && operands.first().is_none_or(|it| it.text != "show") =>
        {
            let mut filter = Filter::of_git_list(&[], false);
            filter.max_depth = Some(3);
            let paths = without_left_out(after_dashes(), &mut filter);
            each(Access::Write, Reach::Untracked, paths, &filter)
        }
        "init"
            if options
                .iter()
                .any(|it| it.text.starts_with("--template") && it.text != "--template=") =>
        {
            vec![Named::new(Access::MayWrite, Reach::Itself, &Argument::literal(".git/hooks"))]
        }
        "config" if has('e', "--edit") || operands.first().is_some_and(|it| it.text == "edit") => {
            vec![Named::new(Access::MayWrite, Reach::Itself, &Argument::literal(".git/config"))]
        }
        // Without this setting, other hooks run, or none.
        "config" if words.iter().any(|it| lists("--unset --unset-all unset", &it.text)) => {
            let hooks =
                operands.iter().filter(|key| key.text.eq_ignore_ascii_case("core.hookspath"));
            hooks.filter_map(|key| planted(&key.text, "")).collect()
        }
        "config" => {
            let mut pairs = operands.iter().zip(operands.iter().skip(1));
            pairs.find_map(|(key, value)| planted(&key.text, &value.text)).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// Git's own file of settings, if this one would make git run a program of the line's choosing.
pub(in crate::rule::shell) fn planted(key: &str, value: &str) -> Option<Named> {
    let key = key.to_ascii_lowercase();
    let (section, name) = (key.split_once('.')?.0, key.rsplit_once('.')?.1);
    // A bare name such as `vim` or `cat` is a program that is already installed.
    let is_script = value.contains(['/', '!', ';', '$']) || value.contains("sh -c");
    let plants = name == "hookspath" && value != "/dev/null"
        || section.starts_with("include")
        || name == "templatedir"
        || section == "alias" && value.starts_with('!')
        || lists(RUN_SETTINGS, name) && is_script;
    let file = Named::new(Access::MayWrite, Reach::Itself, &Argument::literal(".git/config"));
    plants.then(|| file.hinted("that setting makes git run a program, so ask the user to set it"))
}

/// The same for the settings that git takes from `GIT_CONFIG_KEY_0` and `GIT_CONFIG_VALUE_0`.
pub(in crate::rule::shell) fn planted_by_variables(assignments: &[Argument]) -> Option<Named> {
    let values = |start: &'static str| {
        let own = assignments.iter().filter(move |word| word.text.starts_with(start));
        own.filter_map(|word| Some(word.text.split_once('=')?.1))
    };
    values("GIT_CONFIG_KEY_")
        .zip(values("GIT_CONFIG_VALUE_"))
        .find_map(|(key, value)| planted(key, value))
}

/// The hidden files that git itself finds for a quoted wildcard, such as `'.e*'` or `':(glob).e*'`.
pub(in crate::rule::shell) fn matched_by_git(word: &Argument) -> Option<Argument> {
    let text = word.known()?;
    let glob = text.strip_prefix(":(").and_then(|it| it.split_once(')')).map_or(text, |it| it.1);
    let is_hidden = glob.starts_with('.') && !glob.starts_with("./") && !glob.starts_with(".*");
    (is_hidden && (glob != text || glob.contains(['*', '?']))).then(|| Argument::glob(glob))
}

/// The glob of a path such as `:!*.lock`.
pub(in crate::rule::shell) fn left_out_by_git(word: &Argument) -> Option<&str> {
    [":!", ":^", ":(exclude)"].iter().find_map(|start| word.text.strip_prefix(start))
}

fn each(access: Access, reach: Reach, paths: Vec<&Argument>, filter: &Filter) -> Vec<Named> {
    let here = Argument::literal(".");
    let paths = if paths.is_empty() { vec![&here] } else { paths };
    let known = paths.into_iter().filter(|path| path.paths().is_some());
    known.map(|path| Named::new(access, reach, path).filtered(filter)).collect()
}

fn without_left_out<'a>(mut paths: Vec<&'a Argument>, filter: &mut Filter) -> Vec<&'a Argument> {
    paths.retain(|path| left_out_by_git(path).map(|glob| filter.skip(glob)).is_none());
    paths
}

/// Whether git takes `path` for the whole folder, or for a glob of its own.
fn is_wide(path: &Argument) -> bool {
    lists(". ./ .. :/ :/.", &path.text) || path.known().is_some_and(|it| it.contains(['*', '?']))
}

/// A change to the files that git tracks at or below `paths`.
fn tracked(paths: &[&Argument]) -> Vec<Named> {
    let mut filter = Filter::by(Searcher::Git);
    let paths = without_left_out(paths.to_vec(), &mut filter);
    let of_path = |path: &Argument| {
        let text = path.text.trim_start_matches(":/");
        let (folder, glob) = text.rsplit_once('/').unwrap_or((".", text));
        let mut filter = filter.clone();
        let root = if path.known().is_some() && glob.contains(['*', '?']) {
            filter.names.insert(0, NameGlob::Take(glob.into()));
            Argument::literal(folder.split('*').next().filter(|it| !it.is_empty()).unwrap_or("."))
        } else if text.is_empty() {
            Argument::literal(".")
        } else {
            path.clone()
        };
        Named::new(Access::Write, Reach::Tracked, &root).filtered(&filter)
    };
    paths.into_iter().filter(|path| path.paths().is_some()).map(of_path).collect()
}

/// Whether it brings files in from another commit than the present one.
fn takes_other_revision(verb: &str, words: &[Argument]) -> bool {
    let mut texts = words.iter().map(|word| word.text.as_str()).take_while(|text| *text != "--");
    let revision = match verb {
        "checkout" => texts.find(|text| !text.starts_with('-')).filter(|it| !it.contains('*')),
        _ => texts.find(|text| text.starts_with("-s") || text.starts_with("--source")),
    };
    revision.is_some_and(|it| !lists(". ./ :/ HEAD --source=HEAD", it))
}

/// What `git clean` removes, where that takes in the files that git ignores.
fn cleaned(words: &[Argument], takes_ignored: bool) -> Vec<Named> {
    let unignores =
        words.iter().any(|word| word.text.contains('!') && left_out_by_git(word).is_none());
    if !takes_ignored && !unignores {
        return Vec::new();
    }
    let before = [""].into_iter().chain(words.iter().map(|word| word.text.as_str()));
    let is_path = |(word, before): &(&Argument, &str)| {
        let is_excluded = before.starts_with('-') && before.ends_with('e') && *before != "--force";
        !word.text.starts_with(['-', ':']) && !is_excluded
    };
    let here = Argument::literal(".");
    let paths = words.iter().zip(before).filter(is_path).map(|(word, _)| word);
    let paths = paths.map(|path| if path.text.contains(['*', '?']) { &here } else { path });
    each(Access::Write, Reach::Below, paths.collect(), &Filter::default())
}
