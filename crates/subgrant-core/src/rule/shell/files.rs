//! The files that a line reads and writes, as far as its text tells.
//!
//! The runtime looks for each [`FileUse`] on the disk, and records what it found under the use's
//! `Display` form, which several may share. The verdict is then reached from that record alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::argument::{Argument, HOME, ONE};
use super::filter::Filter;
use super::folders::{Folders, is_absolute, joined};
use super::guesses::{self, Code};
use super::pattern::wildcard;
use super::usage::{Named, Usage};
use super::words::{UNKNOWN, Word};
use super::wrappers::{HIDDEN, Unfolded, program_name, unfolded};
use super::{Line, Refusal, rough};
use crate::reason::quoted;
use crate::rule::MAX_PATTERN_BYTES;

/// The most paths that one line may name.
const MAX_PATHS: usize = 4096;
const TOO_MANY: Refusal = "it names more than 4,096 paths";

/// The most names in those paths together, and in one of them. Each is looked up on the disk.
const MAX_NAMES: usize = 32_768;
const MAX_DEPTH: usize = 128;
const TOO_DEEP: Refusal = "its paths go through too many folders";

/// The most paths that are guessed from one piece of text.
const MAX_GUESSES: usize = 200;

/// What is no file, though it is named as one.
pub(super) const STREAMS: &[&str] = &["/dev/null", "/dev/stdout", "/dev/stderr"];

/// What a line does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It reads or lists it.
    Read,
    /// It makes, changes or removes it.
    Write,
    /// It gives it to a program that we do not know.
    Mention,
    /// It seems to read it. Only `best_effort` guesses so.
    MayRead,
    /// It seems to change it.
    MayWrite,
}

impl Access {
    /// Whether the word need not be a path at all, so that it fails only where it is excepted.
    pub fn is_guess(self) -> bool {
        !matches!(self, Access::Read | Access::Write)
    }
}

/// How far a program goes from a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// No further.
    Itself,
    /// No further, and the word is taken for a path only if the disk bears that out.
    IfThere,
    /// To all that a folder holds.
    Below,
    /// To that, and on through the links there.
    ThroughLinks,
    /// To the files below it that git tracks.
    Tracked,
    /// To all that git tracks in the repository around it.
    Repository,
    /// To the files near its top that git neither tracks nor ignores.
    Untracked,
    /// It is a patch, and the program goes to the files that it names, from the folder `into`.
    Patched,
}

/// One way in which a line touches one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileUse {
    /// What it does there.
    pub access: Access,
    /// How far it goes from there.
    pub reach: Reach,
    /// The path, from the folder that the line starts in.
    pub path: ShellPath,
    /// Where `path` is copied or moved to. The use is then of that place.
    pub into: Option<ShellPath>,
    /// Which of the files below `path` it picks.
    pub filter: Filter,
    /// Whether a look that is too long, or that fails, is no reason to refuse it.
    pub best_effort: bool,
}

/// A path that may start in the home folder, and may hold wildcards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShellPath(String);

/// One step of a [`ShellPath`].
#[derive(Clone, Copy, Debug)]
pub enum PathStep<'a> {
    /// The home folder.
    Home,
    /// A name, or the root.
    Name(&'a str),
    /// Each name that matches.
    Matching(NamePattern<'a>),
}

/// A name with wildcards.
#[derive(Clone, Copy, Debug)]
pub struct NamePattern<'a>(&'a str);

impl ShellPath {
    /// Its steps, from the first.
    pub fn steps(&self) -> impl Iterator<Item = PathStep<'_>> {
        let root = self.0.starts_with('/').then_some(PathStep::Name("/"));
        root.into_iter().chain(self.0.split('/').filter(|name| !name.is_empty()).map(|name| {
            if name.starts_with(HOME) {
                PathStep::Home
            } else if name.contains([UNKNOWN, ONE]) {
                PathStep::Matching(NamePattern(name))
            } else {
                PathStep::Name(name)
            }
        }))
    }

    /// Its text, if it needs neither the disk nor the home folder.
    pub fn literal(&self) -> Option<&str> {
        (!self.0.contains([UNKNOWN, ONE, HOME])).then_some(&self.0)
    }
}

impl NamePattern<'_> {
    /// Whether some shell, in some locale, may match `name` with it.
    pub fn matches(self, name: &str) -> bool {
        // Beyond ASCII, one character may be several bytes.
        let is_wild = |byte: &u8| {
            char::from(*byte) == UNKNOWN || char::from(*byte) == ONE && !name.is_ascii()
        };
        let same = |wanted: &u8, byte: &u8| wanted == byte || char::from(*wanted) == ONE;
        (self.0.starts_with('.') || !name.starts_with('.'))
            && wildcard(self.0.as_bytes(), name.as_bytes(), is_wild, same)
    }

    /// Whether zsh takes it for any number of folders.
    pub fn is_any_folders(self) -> bool {
        self.0 == "\0\0"
    }

    /// What a shell leaves where nothing matches.
    pub fn unmatched(self) -> String {
        self.0.replace(UNKNOWN, "*").replace(ONE, "?")
    }
}

impl fmt::Display for ShellPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for letter in self.0.chars() {
            match letter {
                UNKNOWN => f.write_str("*")?,
                ONE => f.write_str("?")?,
                HOME => f.write_str("~")?,
                '*' | '?' | '~' | '>' | '\\' => write!(f, "\\{letter}")?,
                _ => write!(f, "{letter}")?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for FileUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let access = match self.access {
            Access::Read => "read",
            Access::Write => "write",
            Access::Mention => "mention",
            Access::MayRead => "may-read",
            Access::MayWrite => "may-write",
        };
        let reach = match self.reach {
            Reach::Itself => "",
            Reach::IfThere => "-if-there",
            Reach::Below => "-below",
            Reach::ThroughLinks => "-through-links",
            Reach::Tracked => "-tracked",
            Reach::Repository => "-repository",
            Reach::Untracked => "-untracked",
            Reach::Patched => "-patched",
        };
        let effort = if self.best_effort { "?" } else { "" };
        write!(f, "{access}{reach}{effort} {}", self.path)?;
        self.into.as_ref().map_or(Ok(()), |into| write!(f, " > {into}"))
    }
}

/// All that some lines do with files.
#[derive(Default)]
pub(crate) struct Touched {
    pub(crate) uses: BTreeSet<FileUse>,
    /// The first reason why they may read other files, and why they may write others, as clauses.
    pub(crate) unknown: Vec<(Access, String)>,
    best_effort: bool,
    /// Whether a program that we do not know is given a word that only the shell knows.
    passes_variable: bool,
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
        let commands = line.line.commands.iter().chain(&line.wrappers);
        let is_default = !commands.flat_map(|command| &command.words).any(changes_expansion);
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
                    let words: Vec<&str> =
                        command.words.iter().map(|it| it.text.as_str()).collect();
                    let paths = guesses::paths_in_code(&words.join(" "), Code::Bare);
                    self.guess(*access, &paths, &usage.folders)?;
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

    /// Puts what the line shows in place of the files that cannot be told.
    fn add_guesses(
        &mut self,
        line: &Unfolded,
        usages: &[Usage],
        text: &str,
    ) -> Result<(), Refusal> {
        let mut unknown: Vec<Access> = self.unknown.drain(..).map(|(access, _)| access).collect();
        // What `find` or `ls -a` prints may be what `xargs` or a loop works on.
        let mut by_program: BTreeMap<String, Vec<&Usage>> = BTreeMap::new();
        for (command, usage) in line.line.commands.iter().zip(usages) {
            if let Some(name) = command.name().filter(|_| !usage.printed.is_empty()) {
                by_program.entry(program_name(name)).or_default().push(usage);
            }
        }
        by_program.retain(|name, _| guesses::hands_on_output(name, line, text));
        for access in unknown.clone() {
            for usage in by_program.values().flatten() {
                for listed in &usage.printed {
                    let takes_folders = access == Access::Write;
                    let filter = Filter { takes_folders, ..listed.filter.clone() };
                    self.add(&Named { access, filter, ..listed.clone() }, &usage.folders, true)?;
                }
            }
        }
        self.unknown.clear();
        if self.passes_variable {
            unknown.push(Access::Read);
        }
        let anywhere = usages.iter().fold(Folders::Start, |all, usage| all.or(&usage.folders));
        for (patch, command) in guesses::patches(line) {
            self.add(&patch, &command.folders, true)?;
        }
        let shown = [guesses::unignored(line), guesses::paths_in_here_strings(text)].concat();
        self.guess(Access::Read, &shown, &anywhere)?;
        if !unknown.is_empty() {
            let paths = guesses::paths_in_words(&rough::read(text)?.words);
            for access in unknown {
                self.guess(access, &paths, &anywhere)?;
            }
        }
        let code = match guesses::runs_inline_code(line) {
            _ if line.hidden.is_some() => Code::Bare,
            true => Code::Quoted,
            false => return Ok(()),
        };
        let paths = guesses::paths_in_code(text, code);
        self.guess(Access::Read, &paths, &anywhere)?;
        self.guess(Access::Write, &paths, &anywhere)
    }

    /// Adds those of `paths` that are there. Past the limit on guesses, the rest are left out.
    fn guess(
        &mut self,
        access: Access,
        paths: &[String],
        folders: &Folders,
    ) -> Result<(), Refusal> {
        let access = if access == Access::Write { Access::MayWrite } else { Access::MayRead };
        // A name with a dot in front is the likeliest to be excepted, so those go first.
        let is_plain = |path: &str| !path.starts_with('.') && !path.contains("/.");
        let paths: BTreeSet<(bool, &String)> = paths.iter().map(|it| (is_plain(it), it)).collect();
        for folder in folders.paths().unwrap_or(vec![""]) {
            let short = paths.iter().filter(|(_, path)| path.split('/').count() < MAX_DEPTH / 4);
            for (_, path) in short.take(MAX_GUESSES) {
                self.uses.insert(FileUse {
                    access,
                    reach: Reach::IfThere,
                    path: ShellPath(joined(folder, path)),
                    into: None,
                    filter: Filter::default(),
                    best_effort: true,
                });
            }
        }
        if self.uses.len() > MAX_PATHS { Err(TOO_MANY) } else { Ok(()) }
    }

    fn give_up(&mut self, access: Access, why: impl FnOnce() -> String) {
        if self.unknown.iter().all(|(known, _)| *known != access) {
            self.unknown.push((access, why()));
        }
    }

    /// Adds the uses of `named`. False if they cannot be told.
    fn add(&mut self, named: &Named, folders: &Folders, is_default: bool) -> Result<bool, Refusal> {
        if named.access.is_guess() {
            self.passes_variable |= named.path.paths().is_none();
            for folder in folders.paths().unwrap_or(vec![""]) {
                for path in mentioned(&named.path) {
                    let into = named.into.as_ref().map(|into| joined(folder, &into.text));
                    self.insert(named, joined(folder, &path), into)?;
                }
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
                // In zsh, `***/` follows links to any depth.
                // With `dotglob`, a wildcard also matches what starts with a dot.
                if self.best_effort && !is_default && path.starts_with([UNKNOWN, ONE]) {
                    self.insert(named, joined(start, &format!(".{ONE}{ONE}{UNKNOWN}")), None)?;
                }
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
