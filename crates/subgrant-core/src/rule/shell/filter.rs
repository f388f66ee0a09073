//! Which of the files below a folder a search really reads, and how to make it leave one out.

use super::argument::{Argument, ONE};
use super::options::Sorted;
use super::words::UNKNOWN;

/// What narrows a search. The default narrows nothing. Where it is unsure, it keeps a file in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Filter {
    /// The program that searches, if it can be told to leave a file out.
    pub searcher: Option<Searcher>,
    /// Globs on a file's name. The last that matches decides. If none does, the file is read
    /// unless the first is a [`NameGlob::Take`].
    pub names: Vec<NameGlob>,
    /// Globs on the names of the folders that it does not enter.
    pub skipped_folders: Vec<String>,
    /// Whether a folder that `names` takes stands for all that it holds.
    pub takes_folders: bool,
    /// How many folders deep it goes.
    pub max_depth: Option<usize>,
    /// The options of a search that picks its files as ripgrep does.
    pub ripgrep: Option<Ripgrep>,
    /// It prints only from a file that holds one of these, in lower case. Empty if that is not known.
    pub needles: Vec<String>,
    /// What a denial says of the way forward, where that is not to leave a file out.
    pub hint: Option<&'static str>,
}

/// A family of programs with one way to leave a file out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Searcher {
    /// `grep -r`.
    Grep,
    /// `rg`.
    Ripgrep,
    /// `find`.
    Find,
    /// `git diff`, `git grep` and the like.
    Git,
    /// `tar`, `rsync` and `zip`.
    Archiver,
}

/// One glob of [`Filter::names`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameGlob {
    /// The search reads a file that matches, in any case.
    Take(String),
    /// It skips one. The glob has no wildcard but `*` and `?`.
    Skip(String),
}

/// How ripgrep was told to pick files.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ripgrep {
    /// Whether it reads hidden files.
    pub reads_hidden: bool,
    /// Whether it reads what ignore files list.
    pub reads_ignored: bool,
    /// Whether it reads what only the user's own list for git ignores.
    pub reads_globally_ignored: bool,
    /// Whether it heeds git's ignore files alone, and not `.ignore` or `.rgignore`.
    pub heeds_only_git: bool,
    /// Each `--glob`.
    pub globs: Vec<String>,
    /// Each `--type`.
    pub types: Vec<String>,
}

impl Filter {
    /// A search by ripgrep for the regular expression `pattern`, if that is known.
    pub fn ripgrep(options: Ripgrep, pattern: Option<&str>) -> Filter {
        let needles = pattern.and_then(needles).unwrap_or_default();
        Filter { needles, ripgrep: Some(options), ..Filter::by(Searcher::Ripgrep) }
    }

    pub(super) fn by(searcher: Searcher) -> Filter {
        Filter { searcher: Some(searcher), ..Filter::default() }
    }

    pub(super) fn of_grep(sorted: &Sorted) -> Filter {
        let mut filter = Filter { needles: needles_of(sorted), ..Filter::by(Searcher::Grep) };
        for option in &sorted.values {
            let globs = option.texts.iter().flatten().map(|text| as_glob(text));
            match option.name.as_str() {
                "--include" if option.texts.is_none() => {
                    filter.names.push(NameGlob::Take("*".into()));
                }
                "--include" => filter.names.extend(globs.map(NameGlob::Take)),
                // As the first, even a glob that we cannot read makes grep take what none matches.
                "--exclude" => {
                    filter.names.push(NameGlob::Skip(String::new()));
                    filter.names.extend(globs.filter(|it| is_simple(it)).map(NameGlob::Skip));
                }
                "--exclude-dir" => filter.skipped_folders.extend(globs.filter(|it| is_simple(it))),
                _ => {}
            }
        }
        filter
    }

    pub(super) fn of_ripgrep(sorted: &Sorted) -> Filter {
        let unrestricted = sorted.count("-u --unrestricted");
        let mut options = Ripgrep {
            reads_hidden: unrestricted > 1 || sorted.has("-. --hidden"),
            reads_ignored: unrestricted > 0 || sorted.has("--no-ignore --no-ignore-vcs"),
            ..Ripgrep::default()
        };
        for option in &sorted.values {
            let texts = option.texts.iter().flatten().map(|text| as_glob(text));
            match option.name.as_str() {
                "-g" | "--glob" if option.texts.is_some() => options.globs.extend(texts),
                // A glob overrides the ignore files, so one that we cannot read may take anything.
                "-g" | "--glob" | "--iglob" => options.globs.push("*".into()),
                "-t" | "--type" if option.texts.is_some() => options.types.extend(texts),
                "-t" | "--type" => options.types.push("all".into()),
                _ => {}
            }
        }
        let ripgrep = sorted.unknown.is_empty().then_some(options);
        Filter { ripgrep, needles: needles_of(sorted), ..Filter::by(Searcher::Ripgrep) }
    }

    /// What `find` hands to an action that stands after `tests`.
    pub(super) fn of_find(tests: &[Argument]) -> Filter {
        let words: Vec<&str> = tests.iter().map(|word| word.known().unwrap_or("?")).collect();
        let mut filter = Filter::by(Searcher::Find);
        if tests.iter().any(|word| word.known().is_none()) {
            return filter;
        }
        let (mut rest, mut taken, mut skipped) = (words.as_slice(), Vec::new(), Vec::new());
        loop {
            rest = match rest {
                [] => break,
                ["!" | "-not", "-name", glob, after @ ..] => {
                    skipped.extend(is_simple(glob).then(|| NameGlob::Skip((*glob).into())));
                    after
                }
                ["!" | "-not", "-path", glob, after @ ..] => {
                    let folder = glob.strip_prefix("*/").and_then(|it| it.strip_suffix("/*"));
                    filter
                        .skipped_folders
                        .extend(folder.filter(|it| is_simple(it)).map(Into::into));
                    after
                }
                ["!" | "-not", "(" | "!" | "-not" | "-iname", ..] => {
                    return Filter::by(Searcher::Find);
                }
                ["-name" | "-iname", glob, after @ ..] => {
                    taken = vec![NameGlob::Take((*glob).into())];
                    after
                }
                ["(", inside @ ..] => {
                    let end = inside.iter().position(|word| *word == ")").unwrap_or(inside.len());
                    let (group, after) = inside.split_at(end);
                    if group.contains(&"(") {
                        return Filter::by(Searcher::Find);
                    }
                    taken = one_of_names(group).unwrap_or(taken);
                    after
                }
                ["-maxdepth", depth, after @ ..] => {
                    filter.max_depth = depth.parse().ok();
                    after
                }
                // The tests before it say nothing of what reaches the action.
                ["-o" | "-or" | ",", after @ ..] => {
                    (taken, skipped, filter.skipped_folders) = Default::default();
                    after
                }
                [option, _, after @ ..] if super::programs::is_find_option(option) => after,
                [_, after @ ..] => after,
            };
        }
        filter.names = [taken, skipped].concat();
        filter
    }

    /// What `git ls-files` lists, given these globs. It is taken to track all that it does not ignore.
    pub(super) fn of_git_list(globs: &[Argument], reads_ignored: bool) -> Filter {
        let last_name = |glob: &Argument| as_glob(glob.text.rsplit('/').next().unwrap_or_default());
        let names = globs.iter().map(last_name).map(NameGlob::Take).collect();
        let options = Ripgrep {
            reads_hidden: true,
            reads_ignored,
            heeds_only_git: true,
            ..Ripgrep::default()
        };
        let skipped_folders = vec![".git".into()];
        Filter { names, skipped_folders, ripgrep: Some(options), ..Filter::by(Searcher::Git) }
    }

    /// Makes it skip the files and folders that match `glob`.
    pub(super) fn skip(&mut self, glob: &str) {
        let glob = as_glob(glob);
        let glob = glob.trim_start_matches("**/").trim_start_matches("./");
        let glob = glob.trim_end_matches("/*").trim_end_matches('/');
        if is_simple(glob) {
            self.names.push(NameGlob::Skip(glob.into()));
            self.skipped_folders.push(glob.into());
        }
    }

    /// How to leave these out of the search, as a clause. The name of a folder ends in `/`.
    pub fn advice(&self, names: &[String]) -> Option<String> {
        if let Some(hint) = self.hint {
            return Some(hint.into());
        }
        let searcher = self.searcher.filter(|_| !names.is_empty())?;
        let flag = |name: &String| {
            // A name is the disk's text, and must not end the quotes around it.
            let name = name.replace(['\'', '[', ']', '{', '}', '\\'], "?");
            match (searcher, name.strip_suffix('/')) {
                (Searcher::Grep, None) => format!("--exclude='{name}'"),
                (Searcher::Grep, Some(folder)) => format!("--exclude-dir='{folder}'"),
                (Searcher::Ripgrep, _) => format!("-g '!{name}'"),
                (Searcher::Find, None) => format!("! -name '{name}'"),
                (Searcher::Find, Some(folder)) => format!("! -path '*/{folder}/*'"),
                (Searcher::Git, folder) => format!("':!*{}'", folder.unwrap_or(&name)),
                (Searcher::Archiver, folder) => format!("--exclude='{}'", folder.unwrap_or(&name)),
            }
        };
        let flags: Vec<String> = names.iter().map(flag).collect();
        let dashes = if searcher == Searcher::Git { "-- " } else { "" };
        Some(format!("to leave it out, add `{dashes}{}`", flags.join(" ")))
    }
}

/// The globs of `-name a -o -name b`.
fn one_of_names(group: &[&str]) -> Option<Vec<NameGlob>> {
    let choices = group.split(|word| matches!(*word, "-o" | "-or"));
    let glob = |choice: &[&str]| match choice {
        ["-name" | "-iname", glob] => Some(NameGlob::Take((*glob).into())),
        _ => None,
    };
    choices.map(glob).collect()
}

/// A shell leaves a wildcard that matches no file as it was written.
fn as_glob(text: &str) -> String {
    text.replace(UNKNOWN, "*").replace(ONE, "?")
}

/// Whether every program reads the glob alike.
fn is_simple(glob: &str) -> bool {
    !glob.contains(['/', '[', '{', '\\'])
}

fn needles_of(sorted: &Sorted) -> Vec<String> {
    if sorted.unclear.is_some() || sorted.has("-fv --file --invert-match --passthru") {
        return Vec::new();
    }
    let given = sorted.values.iter().filter(|it| matches!(it.name.as_str(), "-e" | "--regexp"));
    let mut patterns: Vec<&Argument> = given.map(|option| &option.value).collect();
    if patterns.is_empty() {
        patterns.extend(sorted.operands.first());
    }
    let each: Option<Vec<_>> = patterns.iter().map(|pattern| needles(pattern.known()?)).collect();
    each.unwrap_or_default().concat()
}

/// For each choice of a regular expression, a run of letters that its every match holds.
pub(super) fn needles(pattern: &str) -> Option<Vec<String>> {
    let plain = pattern.replace("\\(", "(").replace("\\)", ")").replace("\\|", "|");
    let plain = plain.replace("\\?", "?").replace("\\{", "{");
    if [")?", ")*", "){", "(?", "\\x", "\\p", "\\P"].iter().any(|it| plain.contains(it)) {
        return None;
    }
    plain.split(['|', '\n']).map(longest_run).collect()
}

fn longest_run(choice: &str) -> Option<String> {
    let (mut runs, mut run, mut letters) = (Vec::new(), String::new(), choice.chars());
    while let Some(letter) = letters.next() {
        match letter {
            _ if letter.is_alphanumeric() || "_ :;,<>@#='\"".contains(letter) => {
                run.push(letter);
                continue;
            }
            '*' | '?' => _ = run.pop(),
            '\\' => _ = letters.next(),
            // What follows a class or a count is not worth telling apart from it.
            '[' | '{' => {
                run.pop();
                break;
            }
            _ => {}
        }
        runs.push(std::mem::take(&mut run));
    }
    runs.push(run);
    runs.into_iter()
        .max_by_key(String::len)
        .filter(|run| !run.is_empty())
        .map(|it| it.to_lowercase())
}
