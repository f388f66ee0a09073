//! The files that a line reads and writes, as far as its text tells.

mod guessed;

use std::collections::BTreeSet;

use super::argument::{Argument, HOME, ONE};
use super::files::{Access, FileUse, Reach, STREAMS, ShellPath};
use super::folders::{Folders, is_absolute, joined};
use super::guesses::{self, Links};
use super::programs::lists;
use super::usage::{Named, Usage};
use super::words::{UNKNOWN, Word};
use super::wrappers::{HIDDEN, unfolded};
use super::{Line, Refusal};
use crate::reason::quoted;
use crate::rule::MAX_PATTERN_BYTES;

/// The most paths that one line may name.
const MAX_PATHS: usize = 4096;
const TOO_MANY: Refusal = "it names more than 4,096 paths";

/// The most names in those paths together, and in one of them. Each is looked up on the disk.
const MAX_NAMES: usize = 32_768;
const MAX_DEPTH: usize = 128;
const TOO_DEEP: Refusal = "its paths go through too many folders";

/// All that some lines do with files.
#[derive(Default)]
pub(crate) struct Touched {
    pub(crate) uses: BTreeSet<FileUse>,
    /// The first reason why they may read other files, and why they may write others, as clauses.
    pub(crate) unknown: Vec<(Access, String)>,
    best_effort: bool,
    /// Whether a program that we do not know is given a word that only the shell knows.
    passes_variable: bool,
    /// Under `best_effort`, the links and mounts that the line makes.
    links: Links,
    paths: usize,
    names: usize,
}

impl Touched {
    pub(crate) fn new(best_effort: bool) -> Touched {
        Touched { best_effort, ..Touched::default() }
    }

    /// Adds the files of `line`, which was read from `text`.
    pub(super) fn add_line(&mut self, line: Line, text: &str) -> Result<(), Refusal> {
        let line = unfolded(line, self.best_effort);
        if let Some(why) = line.hidden {
            // A line that is merely too deep to follow must not pass for that.
            if self.best_effort && why != HIDDEN {
                return Err(why);
            }
            self.give_up(Access::Read, || why.into());
            self.give_up(Access::Write, || why.into());
        }
        if self.best_effort {
            self.links = Links::made_by(&line)?;
        }
        let commands = line.line.commands.iter().chain(&line.wrappers);
        let changes = if self.best_effort { shows_hidden } else { changes_expansion };
        let is_default = !commands.flat_map(|command| &command.words).any(changes);
        for redirect in &line.line.redirects {
            let path = Argument::of(&redirect.target);
            if self.best_effort && ["/dev/fd/1", "/dev/fd/2"].contains(&path.text.as_str()) {
                continue;
            }
            // Unlike a program, the shell takes `-` for a name.
            let path = if path.text == "-" { Argument::literal("./-") } else { path };
            let named = Named::new(redirect.access, Reach::Itself, &path);
            if !self.add(&named, &redirect.folders, is_default)? {
                let target = quoted(&redirect.target.written);
                self.give_up(named.access, || {
                    format!("only the shell knows where {target} is: write the path out")
                });
            }
        }
        let mut usages = Vec::new();
        for command in &line.line.commands {
            let usage = Usage::of(command, self.best_effort);
            for (access, why) in &usage.unclear {
                if self.best_effort {
                    self.guess(*access, &guesses::paths_in_command(command), &usage.folders)?;
                } else {
                    self.give_up(*access, || {
                        format!("the files of {} cannot be told, as {why}", command.quoted())
                    });
                }
            }
            for named in &usage.files {
                if !self.add(named, &usage.folders, is_default)? {
                    self.give_up(named.access, || {
                        format!(
                            "only the shell knows the files of {}: write their paths out",
                            command.quoted()
                        )
                    });
                }
            }
            usages.push(usage);
        }
        if self.best_effort { self.add_guesses(&line, &usages, text) } else { Ok(()) }
    }

    fn give_up(&mut self, access: Access, why: impl FnOnce() -> String) {
        if self.unknown.iter().all(|(known, _)| *known != access) {
            self.unknown.push((access, why()));
        }
    }

    /// Adds the uses of `named`. False if they cannot be told.
    fn add(&mut self, named: &Named, folders: &Folders, is_default: bool) -> Result<bool, Refusal> {
        if named.access.is_guess() {
            let is_unknown = named.path.paths().is_none();
            self.passes_variable |= is_unknown;
            if self.best_effort {
                self.add_likely_names(named, folders)?;
            }
            for folder in folders.paths().unwrap_or(vec![""]) {
                for path in mentioned(&named.path) {
                    let into = named.into.as_ref().map(|into| joined(folder, &into.text));
                    self.insert(named, joined(folder, &path), into)?;
                }
            }
            if is_unknown && named.access == Access::MayWrite {
                self.give_up(Access::Write, String::new);
            }
            return Ok(true);
        }
        let into = named.into.as_ref().map(Argument::known);
        let place = named.into.as_ref().unwrap_or(&named.path);
        let by_name = || {
            let is_read = named.access == Access::Read;
            let access = if is_read { Access::MayRead } else { Access::MayWrite };
            Named::new(access, Reach::Itself, place)
        };
        if *folders == Folders::Container && place.text.starts_with('/') {
            return self.add(&by_name(), folders, is_default);
        }
        let (Some(paths), None | Some(Some(_))) = (named.path.paths(), into) else {
            if self.best_effort {
                // `$dir/.env` is excepted by its name, wherever it is.
                self.add(&by_name(), folders, is_default)?;
            }
            return Ok(false);
        };
        let into = into.flatten();
        for path in paths {
            let is_input =
                named.access == Access::Read && matches!(path.as_str(), "-" | "/dev/stdin");
            if is_input || STREAMS.contains(&into.unwrap_or(path)) {
                continue;
            }
            let is_fixed = is_absolute(path) && into.is_none_or(is_absolute);
            let starts = if is_fixed { Some(vec![""]) } else { folders.paths() };
            // After `cd "$top"`, the best guess is that the line is where it started.
            let Some(starts) = starts.or_else(|| self.best_effort.then(|| vec![""])) else {
                return Ok(false);
            };
            for start in starts {
                let expands = !is_fixed && !start.is_empty() || path.contains([UNKNOWN, ONE, HOME]);
                if self.best_effort
                    && !is_default
                    && let Some(hidden) = with_dot(path)
                {
                    self.insert(named, joined(start, &hidden), None)?;
                }
                // In zsh, `***/` follows links to any depth.
                if expands && !is_default && !self.best_effort
                    || path.contains("\0\0\0")
                    || path.len() > MAX_PATTERN_BYTES
                {
                    return Ok(false);
                }
                self.insert(named, joined(start, path), into.map(|into| joined(start, into)))?;
            }
        }
        Ok(true)
    }

    fn insert(&mut self, named: &Named, path: String, into: Option<String>) -> Result<(), Refusal> {
        if !self.best_effort {
            return self.insert_one(named, path, into);
        }
        let (path, into) = (guesses::from_start(path), into.map(guesses::from_start));
        for target in self.links.followed(&path) {
            self.insert_one(named, target, into.clone())?;
        }
        for target in into.as_ref().map(|into| self.links.followed(into)).unwrap_or_default() {
            self.insert_one(named, path.clone(), Some(target))?;
        }
        self.insert_one(named, path, into)
    }

    fn insert_one(
        &mut self,
        named: &Named,
        path: String,
        into: Option<String>,
    ) -> Result<(), Refusal> {
        self.paths += 1;
        if self.paths > MAX_PATHS {
            return Err(TOO_MANY);
        }
        for depth in [&path].into_iter().chain(&into).map(|path| path.split('/').count()) {
            self.names += depth;
            if depth > MAX_DEPTH || self.names > MAX_NAMES {
                return Err(TOO_DEEP);
            }
        }
        let (access, reach) = (named.access, named.reach);
        self.uses.insert(FileUse {
            access,
            reach,
            path: ShellPath(path),
            into: into.map(ShellPath),
            filter: named.filter.clone(),
            best_effort: self.best_effort,
        });
        Ok(())
    }
}

/// Whether a word may change what `~`, `cd` or a wildcard means for the rest of the line.
fn changes_expansion(word: &Word) -> bool {
    let name = word.text.split(['=', '+']).next().unwrap_or_default();
    matches!(name, "CDPATH" | "cdpath" | "GLOBIGNORE" | "shopt" | "setopt" | "unsetopt")
        || name == "HOME" && word.text.contains('=')
}

/// Whether a word makes wildcards match hidden names too.
fn shows_hidden(word: &Word) -> bool {
    let name = word.text.split('=').next().unwrap_or_default();
    lists("dotglob GLOBIGNORE globdots glob_dots GLOB_DOTS", name)
}

/// The hidden names that the first wildcard of `path` then matches.
fn with_dot(path: &str) -> Option<String> {
    let starts_name = |(at, _): &(usize, &str)| *at == 0 || path.split_at(*at).0.ends_with('/');
    let (folder, name) = path.split_at(path.match_indices([UNKNOWN, ONE]).find(starts_name)?.0);
    let is_any = name.split('/').next().is_some_and(|it| it.chars().all(|it| it == UNKNOWN));
    // Neither `.` nor `..` is among them.
    let start = if is_any { format!(".{ONE}{ONE}") } else { ".".into() };
    Some(format!("{folder}{start}{}", name.strip_prefix(ONE).unwrap_or(name)))
}

/// The paths that a program may find in a word, as in `--env-file=.env`, `@.env` and `-f.env`.
pub(super) fn mentioned(word: &Argument) -> Vec<String> {
    let filled = [word.text.replace(UNKNOWN, "_")];
    let mut found = Vec::new();
    for path in word.paths().unwrap_or(&filled) {
        let is_url = path.contains("://") && !path.contains("file://");
        if is_url || path.len() > MAX_PATTERN_BYTES || path.contains('\n') {
            continue;
        }
        let whole = if path.starts_with('-') {
            path.get(2..).filter(|_| !path.starts_with("--"))
        } else {
            Some(path.as_str())
        };
        let tails = ['=', '@', ':', '<'].map(|sign| path.rsplit_once(sign).map(|(_, tail)| tail));
        // A volume is written `~/.ssh:/root/keys`.
        let head = whole.and_then(|whole| whole.split_once(':')).map(|(head, _)| head);
        let head = head.filter(|head| head.contains('/'));
        // A mount is written `type=bind,source=.env,target=/a`.
        let source =
            path.split(',').find_map(|it| it.strip_prefix("source=").or(it.strip_prefix("src=")));
        for part in tails.into_iter().chain([whole, head, source]).flatten() {
            if part.is_empty() {
                continue;
            }
            found.push(
                part.strip_prefix("~/")
                    .map_or_else(|| part.into(), |rest| format!("{HOME}/{rest}")),
            );
        }
    }
    found
}
