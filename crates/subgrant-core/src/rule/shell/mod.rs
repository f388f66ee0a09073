//! `shell`: rules on what a command line runs.
//!
//! [`words`] reads quoting, expansions and here-documents, and leaves a skeleton of placeholders
//! and operators. [`syntax`] parses that with brush-parser. [`pattern`] matches what they found.
//! From format 2, both also refuse what [`zsh`] would read in another way, and a command is judged
//! through its [`wrappers`].
//!
//! [`except`] is the deny-list. [`usage`] says, from the table of [`programs`], whether a command
//! only reads and which [`files`] are [`touched`]. A search's [`filter`] narrows those.
//!
//! Under `best_effort`, a line gets a [`rough`] reading where it cannot be judged or has values to
//! follow, and [`guesses`] stand in for the files that cannot be told.

mod argument;
mod doubts;
mod except;
mod files;
mod filter;
mod folders;
mod guesses;
mod latest;
mod line;
mod options;
mod pattern;
mod programs;
mod rough;
mod sed;
mod syntax;
mod touched;
mod usage;
mod words;
mod wrappers;
mod zsh;

use std::rc::Rc;

pub use self::files::{Access, FileUse, NamePattern, PathStep, Reach, ShellPath};
pub use self::filter::{Filter, NameGlob, Ripgrep, Searcher};
pub(crate) use self::touched::Touched;

use self::except::Exception;
use self::latest::{Latest, recall};
use self::line::{Command, Line, Room};
use self::pattern::CommandPattern;
use self::usage::Usage;
use self::wrappers::Inside;
use super::path::BASE_KEY;
use super::test::all_covered;
use super::{Cause, Key, Miss, RuleError, listed, patterns, texts};
use crate::json::{Object, Value};
use crate::reason::{quoted, shown};
use crate::scope::Scope;
use crate::{Format, Text};

/// The item of `shell` that stands for the commands which change nothing.
pub const READ_ONLY: &str = "@read-only";

/// The arguments in which a list is one command's words. In any other, each item is a line.
const ARGV_NAMES: &[&str] = &["command", "cmd", "argv", "args"];

/// Why a line cannot be judged, as a clause.
type Refusal = &'static str;

/// The commands that a line may run, and the scopes that judge its files.
#[derive(Debug)]
pub struct ShellCommands {
    limit: Value,
    written: Vec<Text>,
    patterns: Vec<CommandPattern>,
    admits_read_only: bool,
    except: Vec<Exception>,
    /// Whether `except` is also a path rule's, which is all that format 1 took it for.
    shares_except: bool,
    reads: Option<Scope>,
    writes: Option<Scope>,
    /// Whether a line is refused only for what it shows.
    best_effort: bool,
}

/// What a list of strings is, where a command is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lists {
    Lines,
    Argv,
}

impl Lists {
    pub(super) fn in_argument(name: &str) -> Lists {
        let field = name.rsplit('.').next().unwrap_or_default();
        if ARGV_NAMES.contains(&field) { Lists::Argv } else { Lists::Lines }
    }
}

impl PartialEq for ShellCommands {
    fn eq(&self, other: &ShellCommands) -> bool {
        (&self.limit, &self.reads, &self.writes) == (&other.limit, &other.reads, &other.writes)
            && self.best_effort == other.best_effort
            && self.excepted().eq(other.excepted())
    }
}

impl Eq for ShellCommands {}

impl ShellCommands {
    /// Reads `shell` and the keys beside it. `has_path` says whether they make a path rule too.
    pub(super) fn read(
        members: &Object,
        has_path: bool,
    ) -> Result<Option<ShellCommands>, RuleError> {
        let (reads, writes) = (scope(members, Key::Reads)?, scope(members, Key::Writes)?);
        let best_effort = best_effort(members)?;
        let Some(limit) = members.get(Key::Shell.as_str()) else { return Ok(None) };
        // The first release pinned an item with a `/` in it as a path below the policy's folder.
        let base = members.get(BASE_KEY).and_then(Value::as_str).map(|base| format!("{base}/"));
        let exception = |text: &str| match text.trim() {
            "" => Err("is not a command".into()),
            item => {
                let unpinned = base.as_ref().and_then(|base| item.strip_prefix(base));
                Ok(Exception::read(text, unpinned.unwrap_or(item)))
            }
        };
        let except =
            members.get(Key::Except.as_str()).map(|it| patterns(Key::Except, it, exception));
        let written = texts(limit);
        Ok(Some(ShellCommands {
            limit: limit.clone(),
            patterns: patterns(Key::Shell, limit, CommandPattern::read)?,
            admits_read_only: written.iter().any(|pattern| pattern == READ_ONLY),
            written,
            except: except.transpose()?.unwrap_or_default(),
            shares_except: has_path,
            reads,
            writes,
            best_effort,
        }))
    }

    pub(super) fn write(&self, members: &mut Object) {
        members.insert(Key::Shell.as_str(), self.limit.clone());
        if !self.except.is_empty() {
            members.insert(Key::Except.as_str(), self.excepted().collect::<Value>());
        }
        for (key, scope) in self.file_scopes() {
            members.insert(key.as_str(), scope.as_str());
        }
        if self.best_effort {
            members.insert(Key::BestEffort.as_str(), true);
        }
    }

    /// Whether a line is refused only for what it shows, and not for what it may hide.
    pub fn is_best_effort(&self) -> bool {
        self.best_effort
    }

    /// Its patterns, as they were written.
    pub fn written(&self) -> &[Text] {
        &self.written
    }

    /// The commands that never pass, as they were written.
    pub fn excepted(&self) -> impl Iterator<Item = &str> {
        self.except.iter().map(|exception| exception.written.as_str())
    }

    /// The scope of `reads` and that of `writes`, where they are given.
    pub fn file_scopes(&self) -> impl Iterator<Item = (Key, &Scope)> {
        let both = [(Key::Reads, &self.reads), (Key::Writes, &self.writes)];
        both.into_iter().filter_map(|(key, scope)| Some((key, scope.as_ref()?)))
    }

    /// Whether it is only a list of patterns.
    pub(super) fn is_plain(&self) -> bool {
        self.except.is_empty() && !self.judges_files() && !self.best_effort
    }

    pub(crate) fn judges_files(&self) -> bool {
        self.reads.is_some() || self.writes.is_some()
    }

    /// The rule's main key, its bound, and what it asks for.
    pub(super) fn demand(&self) -> (Key, Value, String) {
        (Key::Shell, self.limit.clone(), format!("may run only {}", listed(&self.limit)))
    }

    /// Judges what `value` runs. Its files are judged by the authority, which knows their rules.
    pub(super) fn check(&self, format: Format, lists: Lists, value: &Value) -> Result<(), Miss> {
        let items = match value {
            Value::String(text) if self.best_effort && self.admits_any_command() => {
                let line = Line::read_somehow(text).map_err(|why| self.unlisted(why))?;
                return self.check_excepted(format, text, line);
            }
            Value::String(text) => {
                let line = Line::read(format, text).map_err(|why| self.unlisted(why))?;
                self.check_listed(format, &line, &mut Room::default(), 0)
                    .map_err(|why| self.unlisted(&why))?;
                return self.check_excepted(format, text, line);
            }
            Value::Array(items) if !items.is_empty() => items,
            Value::Opaque => return Err(self.unlisted("it is not a plain value")),
            other => return Err(self.unlisted(&format!("it is {}", shown(other)))),
        };
        let as_lines = || items.iter().try_for_each(|item| self.check(format, lists, item));
        if format == Format::One {
            return as_lines();
        }
        self.check_size(value)?;
        let Some(argv) = Line::of_argv(items) else { return as_lines() };
        let argv = argv.map_err(|why| self.unlisted(why))?;
        let is_listed = self.check_listed(format, &argv, &mut Room::default(), 0);
        let text: Vec<&str> = items.iter().filter_map(Value::as_str).collect();
        self.check_excepted(format, &text.join(" "), argv)?;
        match (lists, is_listed) {
            (Lists::Lines, _) => as_lines(),
            (Lists::Argv, Ok(())) => Ok(()),
            // `[pwd, ls]` is more likely two lines, and has always passed as that.
            (Lists::Argv, Err(_)) if !self.judges_files() && as_lines().is_ok() => Ok(()),
            (Lists::Argv, Err(why)) => Err(self.unlisted(&why)),
        }
    }

    fn admits_any_command(&self) -> bool {
        self.written.iter().any(|pattern| pattern == "*")
    }

    /// The lines of a list share one line's room, where more than patterns is asked of them.
    fn check_size(&self, list: &Value) -> Result<(), Miss> {
        fn size(value: &Value) -> usize {
            let items = value.as_array().unwrap_or_default();
            value.as_str().map_or(0, |text| text.len() + 1) + items.iter().map(size).sum::<usize>()
        }
        if self.is_plain() {
            return Ok(());
        }
        let bytes = size(list);
        if bytes > line::MAX_BYTES {
            return Err(self.unlisted(line::TOO_LONG));
        }
        let is_too_many = (bytes / 2).saturating_mul(self.except.len()) > except::MAX_PAIRS;
        if is_too_many { Err(self.unlisted(words::TOO_COMPLEX)) } else { Ok(()) }
    }

    #[cold]
    fn unlisted(&self, why: &str) -> Miss {
        let (key, limit, demand) = self.demand();
        Miss::new(Cause::Key(key), &limit, format!("{demand}, but {why}"))
    }

    fn check_listed(
        &self,
        format: Format,
        line: &Line,
        room: &mut Room,
        depth: usize,
    ) -> Result<(), String> {
        for redirect in &line.redirects {
            let scope = if redirect.access == Access::Read { &self.reads } else { &self.writes };
            if scope.is_none() {
                let target = quoted(&redirect.target.written);
                return Err(format!("it redirects to or from a file, {target}"));
            }
        }
        line.commands
            .iter()
            .try_for_each(|command| self.check_command(format, command, room, depth))
    }

    fn check_command(
        &self,
        format: Format,
        command: &Command,
        room: &mut Room,
        depth: usize,
    ) -> Result<(), String> {
        if self.patterns.iter().any(|pattern| pattern.matches(command)) {
            return Ok(());
        }
        let unlisted = || format!("it runs {}", command.quoted());
        if format == Format::One {
            return Err(unlisted());
        }
        match wrappers::inside(command) {
            Some(_) if depth == wrappers::MAX_DEPTH => Err(words::TOO_COMPLEX.into()),
            Some(Inside::Script(script)) => {
                let line = Line::of_script(&script, &command.folders, room)?;
                self.check_listed(format, &line, room, depth + 1)
            }
            // `uv run` installs packages first, so only a pattern can admit what it runs.
            Some(Inside::Command(inner))
                if command.name().is_some_and(|name| name.ends_with("uv")) =>
            {
                let is_listed = self.patterns.iter().any(|pattern| pattern.matches(&inner));
                if is_listed { Ok(()) } else { Err(unlisted()) }
            }
            Some(Inside::Command(inner)) => self.check_command(format, &inner, room, depth + 1),
            None if self.admits_read_only => match Usage::of(command, false).acts {
                None => Ok(()),
                Some(why) => Err(format!("{}, which is not read-only: {why}", unlisted())),
            },
            None => Err(unlisted()),
        }
    }

    fn check_excepted(&self, format: Format, text: &str, line: Line) -> Result<(), Miss> {
        if self.except.is_empty() || format == Format::One && self.shares_except {
            return Ok(());
        }
        let line = wrappers::unfolded(line, self.best_effort);
        let Some(why) = except::first_match(&self.except, text, &line, self.best_effort) else {
            return Ok(());
        };
        let message = format!("must not run an excepted command, but {why}");
        Err(Miss::new(Cause::Key(Key::Except), &self.excepted().collect(), message))
    }

    /// What `value` does with files.
    pub(super) fn files(&self, lists: Lists, value: &Value) -> Result<Rc<Touched>, Refusal> {
        thread_local! {
            static SHOWN: Latest<Result<Rc<Touched>, Refusal>> = const { Latest::new(None) };
            static ALL: Latest<Result<Rc<Touched>, Refusal>> = const { Latest::new(None) };
        }
        let find = || {
            let mut touched = Touched::new(self.best_effort);
            self.add_files(lists, value, &mut touched).map(|()| Rc::new(touched))
        };
        match value {
            Value::String(text) if self.best_effort => recall(&SHOWN, text, find),
            Value::String(text) => recall(&ALL, text, find),
            _ => find(),
        }
    }

    fn add_files(&self, lists: Lists, value: &Value, touched: &mut Touched) -> Result<(), Refusal> {
        match value {
            Value::String(text) if self.best_effort => {
                let text = guesses::with_guarded_copies(text);
                touched.add_line(Line::read_somehow(&text)?, &text)
            }
            Value::String(text) => touched.add_line(Line::read(Format::LATEST, text)?, text),
            Value::Array(items) => {
                if let Some(argv) = Line::of_argv(items) {
                    let words: Vec<&str> = items.iter().filter_map(Value::as_str).collect();
                    touched.add_line(argv?, &words.join(" "))?;
                    if lists == Lists::Argv {
                        return Ok(());
                    }
                }
                // One shell may run all the lines, so a `cd` in one may bear on the next.
                let lines: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
                if let Some(lines) = lines.filter(|lines| lines.len() > 1) {
                    self.add_files(lists, &lines.join("\n").into(), touched)?;
                }
                items.iter().try_for_each(|item| self.add_files(lists, item, touched))
            }
            _ => Ok(()),
        }
    }

    /// Whether all that passes this passes `other`, under the same rules on files. Never wrongly true.
    pub(super) fn implies(&self, other: &ShellCommands) -> bool {
        let keeps_read_only =
            !self.admits_read_only || other.admits_read_only || other.admits_any_command();
        // A scope for files also lets redirects in, so neither way is it simply narrower.
        (&self.reads, &self.writes) == (&other.reads, &other.writes)
            && self.best_effort == other.best_effort
            && keeps_read_only
            && all_covered(&self.patterns, &other.patterns, CommandPattern::covers)
            && other.excepted().all(|theirs| self.excepted().any(|own| own == theirs))
    }

    pub(super) fn never_passes(&self) -> bool {
        self.patterns.is_empty() || self.excepted().any(|pattern| pattern == "*")
    }
}

fn best_effort(members: &Object) -> Result<bool, RuleError> {
    let key = Key::BestEffort;
    match members.get(key.as_str()) {
        None => Ok(false),
        Some(_) if members.get(Key::Shell.as_str()).is_none() => {
            Err(RuleError::new(&[key.as_str()], format!("`{key}` stands only beside `shell`")))
        }
        Some(Value::Bool(flag)) => Ok(*flag),
        Some(other) => Err(RuleError::takes(key, "`true` or `false`", other)),
    }
}

fn scope(members: &Object, key: Key) -> Result<Option<Scope>, RuleError> {
    let Some(value) = members.get(key.as_str()) else { return Ok(None) };
    if members.get(Key::Shell.as_str()).is_none() {
        return Err(RuleError::new(&[key.as_str()], format!("`{key}` stands only beside `shell`")));
    }
    let scope =
        value.as_str().filter(|text| !text.contains('*')).and_then(|text| Scope::new(text).ok());
    scope.map(Some).ok_or_else(|| RuleError::takes(key, "a scope with no wildcard", value))
}

/// The words, as written, of each simple command in `line`, if patterns alone can admit it.
pub fn shell_commands(line: &str) -> Option<Vec<Vec<String>>> {
    let written = |command: Command| command.words.into_iter().map(|word| word.written).collect();
    let line = Line::read(Format::LATEST, line).ok().filter(|line| line.redirects.is_empty())?;
    Some(line.commands.into_iter().map(written).collect())
}

/// As [`shell_commands`], for a line with redirects too, and with the paths that it writes.
pub fn shell_effects(text: &str) -> Option<(Vec<Vec<String>>, Vec<ShellPath>)> {
    let line = Line::read(Format::LATEST, text).ok()?;
    let written =
        |command: &Command| command.words.iter().map(|word| word.written.clone()).collect();
    let commands = line.commands.iter().map(written).collect();
    let mut touched = Touched::default();
    touched.add_line(line, text).ok()?;
    let writes = touched.uses.into_iter().filter(|file| file.access == Access::Write);
    Some((commands, writes.map(|file| file.into.unwrap_or(file.path)).collect()))
}

/// The line that `value` stands for, if in the argument `name` it is one command's words.
pub fn argv_line(name: &str, value: &Value) -> Option<String> {
    let items = value.as_array().filter(|_| Lists::in_argument(name) == Lists::Argv)?;
    let command = Line::of_argv(items)?.ok()?.commands.pop()?;
    let words: Vec<String> = command.words.into_iter().map(|word| word.written).collect();
    Some(words.join(" "))
}
