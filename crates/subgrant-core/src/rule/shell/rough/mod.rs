//! A rough reading of any line, for a rule with `best_effort`.
//!
//! It finds the commands and redirects as bash most likely would, also where [`super::words`] gives
//! up: functions, `case`, `[[`, arrays and assignments. It also follows the values that the line
//! itself spells out, so `d=.; grep -r a $d` is read as `grep -r a .` too. It proves nothing, so no
//! allow-list uses it.
//!
//! This file finds the commands, and [`word`] the [`value`]s of their words. [`run`] follows what a
//! command does to the [`variables`] and the folder, [`output`] what it prints, and [`made`] the
//! commands that come of that.

mod case;
mod made;
mod output;
mod run;
mod value;
mod variables;
mod word;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use self::case::Cases;
pub(super) use self::output::unescaped;
use self::value::{Values, literal, unknown};
use self::word::{Piece, Source};
use super::argument::START;
use super::files::{Access, STREAMS};
use super::folders::Folders;
use super::line::Redirect;
use super::programs::lists;
use super::words::{TOO_COMPLEX, Word};
use super::{Line, Refusal};

const MAX_DEPTH: usize = 16;
const MAX_WORDS: usize = 20_000;

/// The most bytes that are copied or compared in order to follow a line's values.
const MAX_WORK: usize = 4 << 20;

/// What the text of a line must hold to have a value that a plain reading misses.
const SIGNS: [&str; 9] = ["$", "`", "<<", "{", "[:", "~+", "~-", "~:", "|| exit"];

/// The commands whose words may become those of another.
const GIVERS: &str = "alias echo parallel printf";

/// The name under which the output of a `<(...)` is kept.
const PIPE: &str = "/dev/fd/63";

/// What a line seems to hold.
#[derive(Default)]
pub(super) struct Rough {
    pub(super) line: Line,
    /// Every word in its order, also those of loops, assignments and here-strings.
    pub(super) words: Vec<Word>,
    /// Whether it has followed a value or a `cd`, and so may know more than a plain reading.
    pub(super) knows_more: bool,
    /// How much of [`MAX_WORK`] it took.
    pub(super) work: usize,
}

/// Whose text is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Text {
    /// A whole line's.
    Line,
    /// That of a script in a line, which may start in another folder than the line.
    Script,
}

/// Whether a rough reading of `text` may find more than `line`, its plain reading.
pub(super) fn may_know_more(text: &str, line: &Line) -> bool {
    SIGNS.iter().any(|sign| text.contains(sign))
        || text.split('~').skip(1).any(|rest| rest.starts_with(char::is_alphabetic))
        || line.redirects.iter().any(|redirect| redirect.folders == Folders::Unknown)
        || line.commands.iter().any(|command| {
            command.folders == Folders::Unknown
                || command.name().is_some_and(|it| lists(GIVERS, it))
        })
}

/// Reads `text`, and counts its work on from `work`.
pub(super) fn read(text: &str, kind: Text, work: usize) -> Result<Rough, Refusal> {
    let start = if kind == Text::Line { START } else { "." };
    let mut shell = Shell::new(start, work);
    match shell.read_line(text) {
        // A script that is too long to follow counts as one that an earlier line wrote, which is
        // never followed. Refusing it would only make the agent take two calls.
        Err(_) if shell.files.keys().any(|file| file != PIPE) => {
            shell = Shell { forgets_files: true, ..Shell::new(start, work + MAX_WORK / 4) };
            shell.read_line(text)?;
        }
        read => read?,
    }
    Ok(shell.found)
}

/// What is known of the shell, at the place in the line that has been reached.
#[derive(Default)]
struct Shell {
    found: Rough,
    depth: usize,
    /// What stands for the folder that the text starts in.
    start: &'static str,
    /// Where it is if the last command succeeded, and where it was before the last `cd`.
    here: Folders,
    before: Folders,
    variables: BTreeMap<String, Values>,
    /// Whether a condition or a loop has been met, so that an assignment may not have run.
    has_branched: bool,
    functions: BTreeSet<String>,
    aliases: BTreeMap<String, String>,
    /// What the line has written to each file.
    files: BTreeMap<String, Values>,
    forgets_files: bool,
    /// What this reading has found, and what the one before it found.
    later: Later,
    earlier: Later,
}

/// The values that a line gives only after the commands that use them.
#[derive(Default, PartialEq)]
struct Later {
    /// The arguments of each call of a function.
    calls: BTreeMap<String, Values>,
    loop_input: Values,
}

impl Shell {
    fn new(start: &'static str, work: usize) -> Shell {
        Shell { start, found: Rough { work, ..Rough::default() }, ..Shell::default() }
    }

    fn read_line(&mut self, text: &str) -> Result<(), Refusal> {
        self.read(text)?;
        // A function stands before its calls, and a loop before its input. So those are read again.
        if self.later != Later::default() {
            let (earlier, forgets_files) = (take(&mut self.later), self.forgets_files);
            *self = Shell { earlier, forgets_files, ..Shell::new(self.start, self.found.work) };
            self.read(text)?;
        }
        Ok(())
    }

    /// Reads the commands of `text`, and gives what they print.
    fn read(&mut self, text: &str) -> Result<Values, Refusal> {
        Reader { rest: text, awaited: Vec::new(), shell: self }.commands(None)
    }

    fn spend(&mut self, work: usize) -> Result<(), Refusal> {
        self.found.work = self.found.work.saturating_add(work);
        if self.found.work > MAX_WORK { Err(TOO_COMPLEX) } else { Ok(()) }
    }

    /// A copy of `values`, which is paid for.
    fn copy(&mut self, values: &[String]) -> Result<Values, Refusal> {
        self.spend(value::size(values))?;
        Ok(values.to_vec())
    }

    fn descend(&mut self) -> Result<(), Refusal> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(TOO_COMPLEX) } else { Ok(()) }
    }
}

/// A simple command, as far as it has been read.
#[derive(Default)]
struct Simple {
    pieces: Vec<Piece>,
    is_piped: bool,
    /// What its input may be. Empty if it is given none.
    input: Values,
    /// The file that its output goes to.
    saved_as: Option<String>,
}

/// Where the shell may be after some of the commands of an `a && b || c`.
#[derive(Default)]
struct Chain {
    passed: Option<Folders>,
    failed: Option<Folders>,
}

impl Chain {
    /// Takes in a command that ran in `before` and, unless it left the shell, ended in `after`.
    fn add(&mut self, before: Folders, after: Option<Folders>) {
        if let Some(after) = after {
            self.passed = either(self.passed.take(), Some(after));
            self.failed = either(self.failed.take(), Some(before));
        }
    }

    /// Where the command after `operator` runs.
    fn next(&mut self, operator: &str) -> Option<Folders> {
        match operator {
            "&&" => self.passed.take(),
            "||" => self.failed.take(),
            _ => either(self.passed.take(), self.failed.take()),
        }
    }
}

fn either(one: Option<Folders>, other: Option<Folders>) -> Option<Folders> {
    one.into_iter().chain(other).reduce(|one, other| one.or(&other))
}

struct Reader<'a> {
    rest: &'a str,
    /// The delimiters of the here-documents that start on the next line.
    awaited: Vec<Word>,
    shell: &'a mut Shell,
}

impl<'a> Reader<'a> {
    /// Reads to the end of the text, or through `closer`, and gives what the commands print.
    fn commands(&mut self, closer: Option<char>) -> Result<Values, Refusal> {
        let (mut simple, mut chain) = (Simple::default(), Chain::default());
        // What all the commands print, and what the last one did.
        let (mut printed, mut last) = (vec![String::new()], unknown());
        let (mut subshell, mut cases) = (None, Cases::default());
        loop {
            if self.add_to(&mut simple, closer)? {
                continue;
            }
            if self.eat("(") {
                cases.take(&simple.pieces, "(", self.rest);
                subshell = self.parenthesis(take(&mut simple))?;
                continue;
            }
            let operator = self.operator();
            if operator == "\n" {
                self.skip_bodies()?;
                // The line may break after `&&` or `|`.
                if simple.pieces.is_empty() && subshell.is_none() {
                    continue;
                }
            }
            if cases.take(&simple.pieces, operator, self.rest) {
                self.shell.has_branched = true;
                // A pattern names no file either.
                let pattern = take(&mut simple).pieces.pop().map(|piece| piece.word.written);
                self.shell.found.words.pop_if(|word| Some(&word.written) == pattern.as_ref());
                continue;
            }
            let before = self.shell.here.clone();
            let name = simple.pieces.first().map_or("", |piece| &piece.word.text);
            let leaves = lists("continue exit return", name) && !simple.is_piped;
            if let Some(output) = self.shell.finish(take(&mut simple))?.or(subshell.take()) {
                last = output;
                if self.shell.depth > 0 && !matches!(operator, "|" | "|&") {
                    self.shell.append(&mut printed, &last)?;
                }
            }
            match operator {
                "|" | "|&" => {
                    self.shell.here = before;
                    (simple.is_piped, simple.input) = (true, self.shell.copy(&last)?);
                    continue;
                }
                "&" => chain.add(before, Some(self.shell.here.clone())),
                _ => chain.add(before, (!leaves).then(|| self.shell.here.clone())),
            }
            self.shell.has_branched |= operator == "||";
            if let Some(next) = chain.next(operator) {
                self.shell.here = next;
            }
            if operator.is_empty() || operator.chars().next() == closer {
                return Ok(printed);
            }
        }
    }

    /// Reads one more part of a simple command. False if the command ends here.
    fn add_to(&mut self, simple: &mut Simple, closer: Option<char>) -> Result<bool, Refusal> {
        let Some(next) = self.rest.chars().next() else { return Ok(false) };
        if self.eat(" ") || self.eat("\t") || self.eat("\\\n") {
            return Ok(true);
        }
        if next == '#' {
            self.take_while(|letter| letter != '\n');
        } else if self.eat("<(") || self.eat(">(") {
            let output = self.nested(')')?;
            self.shell.files.insert(PIPE.into(), output);
            let word = Word { spreads: true, ..Word::plain(Word::PIPE) };
            simple.pieces.push(Piece::of(word, PIPE));
        } else if self.starts_redirect() {
            self.redirect(simple, closer)?;
        } else if "\n;&|()".contains(next) || Some(next) == closer {
            return Ok(false);
        } else {
            let piece = self.word(closer, simple.pieces.last().is_none_or(Piece::is_prefix))?;
            simple.pieces.push(piece);
        }
        Ok(true)
    }

    /// Takes what ends a command. It is empty at the end of the text.
    fn operator(&mut self) -> &'a str {
        let is_long = ["&&", "||", "|&"].iter().any(|it| self.rest.starts_with(it));
        let length = if is_long { 2 } else { 1 };
        let (operator, rest) = self.rest.split_at_checked(length).unwrap_or_default();
        self.rest = rest;
        operator
    }

    /// Reads what follows a `(` that stands after the words of `simple`, and gives what it prints.
    fn parenthesis(&mut self, simple: Simple) -> Result<Option<Values>, Refusal> {
        if let Some(name) = simple.pieces.last().filter(|_| self.rest.starts_with(')')) {
            self.take();
            self.shell.define(&name.word.text)?;
            return Ok(None);
        }
        self.shell.finish(simple)?;
        self.nested(')').map(Some)
    }

    /// Reads a subshell through `closer`, and gives what it prints.
    fn nested(&mut self, closer: char) -> Result<Values, Refusal> {
        self.shell.descend()?;
        let outside = self.shell.here.clone();
        // In arithmetic, `*` is no wildcard and `>` no redirect. Only its substitutions matter.
        let sum = self.rest.strip_prefix('(').filter(|_| closer == ')');
        let after_sum = sum.and_then(|sum| {
            sum.trim_start_matches(|letter| !"()`".contains(letter)).strip_prefix("))")
        });
        let printed = match after_sum {
            Some(after) => {
                self.rest = after;
                unknown()
            }
            None => self.commands(Some(closer))?,
        };
        self.shell.depth -= 1;
        self.shell.here = outside;
        Ok(printed)
    }

    fn starts_redirect(&self) -> bool {
        let after_number = self.rest.strip_prefix(|letter: char| letter.is_ascii_digit());
        after_number.unwrap_or(self.rest).starts_with(['<', '>']) || self.rest.starts_with("&>")
    }

    fn redirect(&mut self, simple: &mut Simple, closer: Option<char>) -> Result<(), Refusal> {
        let number = self.take_while(|letter| letter.is_ascii_digit());
        let operator = self.take_while(|letter| "<>&|!".contains(letter));
        if operator == "<<" {
            self.eat("-");
        }
        self.take_while(|letter| letter == ' ' || letter == '\t');
        if operator == "<" && self.eat("<(") {
            simple.input = self.nested(')')?;
            return Ok(());
        }
        let target = self.word(closer, false)?;
        let is_descriptor = operator.ends_with('&')
            && target.word.text.chars().all(|letter| letter.is_ascii_digit() || letter == '-');
        match operator {
            "<<" => {
                simple.input = vec![self.coming_body(&target.word)?];
                self.awaited.push(target.word);
            }
            "<<<" => simple.input = target.values.iter().map(|it| value::as_text(it)).collect(),
            _ if is_descriptor || target.word.text.is_empty() => {}
            _ => {
                let name = target.values.first().cloned().unwrap_or_default();
                if operator == "<" {
                    simple.input = self.shell.contents(&name)?;
                } else if matches!(number, "" | "1") {
                    simple.saved_as = Some(name);
                }
                self.open(operator, &target)?;
            }
        }
        Ok(())
    }

    fn open(&mut self, operator: &str, target: &Piece) -> Result<(), Refusal> {
        let mut targets = Vec::new();
        if target.source != Source::Expansion {
            targets.push(target.word.clone());
        }
        if target.source != Source::Text {
            for round in 0..target.values.len() {
                targets.extend(self.shell.words_of(target, round)?);
            }
        }
        let signs = [('<', Access::Read), ('>', Access::Write)];
        for target in targets.iter().filter(|target| !STREAMS.contains(&target.text.as_str())) {
            for (_, access) in signs.into_iter().filter(|(sign, _)| operator.contains(*sign)) {
                let (target, folders) = (target.clone(), self.shell.here.clone());
                self.shell.found.line.redirects.push(Redirect { access, target, folders });
            }
        }
        Ok(())
    }

    /// The text of the here-document that starts on the next line, with its expansions as written.
    fn coming_body(&mut self, delimiter: &Word) -> Result<String, Refusal> {
        let (line, next) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
        let (body, _) = split_body(next, delimiter);
        self.shell.spend(line.len() + body.len())?;
        let expands = delimiter.written == delimiter.text;
        Ok(if expands { literal(&body.replace("\\$", "$")) } else { literal(body) })
    }

    /// A body is data, apart from the substitutions in one whose delimiter has no quotes.
    fn skip_bodies(&mut self) -> Result<(), Refusal> {
        for delimiter in take(&mut self.awaited) {
            let (body, after) = split_body(self.rest, &delimiter);
            if delimiter.written == delimiter.text {
                self.rest = body;
                self.quoted(&mut Piece::empty(), None)?;
            }
            self.rest = after;
            self.take_while(|letter| letter != '\n');
            self.eat("\n");
        }
        Ok(())
    }

    fn take(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let next = letters.next();
        self.rest = letters.as_str();
        next
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, keeps: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|letter| !keeps(letter)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }
}

/// The lines of `text` before `delimiter`, and the rest.
fn split_body<'a>(text: &'a str, delimiter: &Word) -> (&'a str, &'a str) {
    let body = text.split_inclusive('\n').take_while(|line| line.trim() != delimiter.text);
    text.split_at(body.map(str::len).sum())
}
