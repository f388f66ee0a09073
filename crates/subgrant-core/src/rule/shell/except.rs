//! `except` beside `shell`: commands that never pass. Where it is unsure, it matches.

use std::sync::OnceLock;

use super::Command;
use super::argument::{Argument, Form, HOME};
use super::guesses::is_rehearsal;
use super::pattern::wildcard;
use super::programs::lists;
use super::words::{self, UNKNOWN};
use super::wrappers::{HIDDEN, Unfolded, program_name};
use crate::Text;
use crate::reason::quoted;

/// The most pairs of an exception and a word that one line is put through.
pub(super) const MAX_PAIRS: usize = 2_000_000;

/// The options whose value is prose, whatever it turns out to be.
pub(super) const PROSE_OPTIONS: &[&str] =
    &["-m", "-am", "-qm", "-sm", "--message", "--body", "--title"];

/// One item of `except`.
#[derive(Debug)]
pub(super) struct Exception {
    pub(super) written: Text,
    command: Text,
    /// Worked out on first use, since most of a hook's events hold no command line.
    shape: OnceLock<Shape>,
}

#[derive(Debug)]
pub(super) enum Shape {
    /// A program, with options that may stand anywhere, and operands in their order.
    Command { name: String, options: Vec<String>, operands: Vec<String> },
    /// A file's glob, such as `**/.env*`, which matches any word.
    Word(String),
    /// What is not one plain command, and is looked for in the line's text.
    Text(String),
}

impl Shape {
    fn of(command: &str) -> Shape {
        let words = words::read_plain(command).unwrap_or_default();
        let mut words = words.iter().skip_while(|word| word.assigns).map(|word| &word.text);
        match words.next() {
            None => Shape::Text(format!("*{command}*").replace('*', "\0")),
            Some(only) if !command.contains(' ') && is_file_glob(command) => {
                Shape::Word(only.trim_start_matches("\0\0/").into())
            }
            Some(name) => {
                let rest = words.filter(|word| *word != "\0").cloned();
                let (options, operands) = rest.partition(|word| word.starts_with('-'));
                Shape::Command { name: program_name(name), options, operands }
            }
        }
    }
}

impl Exception {
    /// Any text loads, since the first release took it for a glob.
    pub(super) fn read(written: &str, command: &str) -> Exception {
        Exception { written: written.into(), command: command.into(), shape: OnceLock::new() }
    }

    pub(super) fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| Shape::of(&self.command))
    }

    /// An exception that names the option of a rehearsal is meant to stop that too.
    fn is_only_rehearsed(&self, command: &Candidate<'_>) -> bool {
        let Shape::Command { options, operands, .. } = self.shape() else { return false };
        let is_named = |it: &String| lists("-h -n -S --dry-run --help --staged", it);
        !options.iter().any(is_named) && is_rehearsal(&command.words, operands)
    }

    fn matches(&self, command: &Candidate<'_>) -> bool {
        match self.shape() {
            Shape::Text(_) => false,
            Shape::Word(glob) => command.words.iter().any(|word| {
                fits(glob, &word.text) || word.text.split('/').any(|name| fits(glob, name))
            }),
            Shape::Command { name, options, operands } => {
                let mut starts = command.names.iter().zip(&command.words);
                let is_start = |(own, word): (&String, &Argument)| {
                    word.form == Form::Spread && !word.text.contains('/') || may_be(name, own)
                };
                let Some(at) = starts.position(is_start) else { return false };
                let rest = command.words.get(at + 1..).unwrap_or_default();
                // Among a wrapper's words, the first `git` may be a user's name and not the program.
                let is_git = name == "git" && command.names.len() == 1;
                let is_open =
                    |word: &Argument| word.form == Form::Spread && !word.text.contains('/');
                command.words.get(at).is_some_and(is_open)
                    || options.iter().all(|option| has_option(rest, option))
                        && has_operands(rest, operands)
                        && (!is_git || operands.first().is_none_or(|first| is_verb(rest, first)))
            }
        }
    }
}

fn is_file_glob(text: &str) -> bool {
    let is_program = text.starts_with("./") || text.starts_with('/') && !text.contains('*');
    text != "*" && !is_program && (text.starts_with(['*', '.']) || text.contains('/'))
}

/// A command, ready to be put to each exception.
struct Candidate<'a> {
    command: &'a Command,
    words: Vec<Argument>,
    /// The programs that its first words would name. Only these may start it.
    names: Vec<String>,
}

impl Candidate<'_> {
    fn of(command: &Command, starts: usize, best_effort: bool) -> Candidate<'_> {
        let mut words: Vec<Argument> = Vec::new();
        for word in command.split().1 {
            let mut argument = Argument::of(word);
            let is_prose = words.last().is_some_and(|last| PROSE_OPTIONS.contains(&&*last.text));
            if is_prose && argument.form == Form::Variable {
                argument = Argument::literal("");
            }
            // `git {push,origin}` is two words.
            if matches!(&argument.form, Form::Matches(_)) && word.spreads {
                argument.form = Form::Spread;
            }
            // What only the shell knows is then taken to be none of an exception's words.
            if best_effort && argument.known().is_none() {
                argument = Argument::literal(&argument.text.replace(UNKNOWN, "_"));
            }
            argument.text = argument.text.replace(HOME, "~");
            words.push(argument);
        }
        let names = words.iter().take(starts).map(|word| program_name(&word.text)).collect();
        Candidate { command, words, names }
    }
}

/// Why `line` is excepted, as a clause, if it is.
pub(super) fn first_match(
    exceptions: &[Exception],
    text: &str,
    line: &Unfolded,
    best_effort: bool,
) -> Option<String> {
    let exact =
        line.line.commands.iter().chain(&line.wrappers).map(|it| Candidate::of(it, 1, best_effort));
    let loose = line.loose.iter().map(|command| Candidate::of(command, usize::MAX, best_effort));
    let candidates: Vec<Candidate<'_>> = exact.chain(loose).collect();
    let size: usize =
        candidates.iter().flat_map(|it| &it.words).map(|w| 1 + w.text.len() / 16).sum();
    if size.saturating_mul(exceptions.len()) > MAX_PAIRS {
        return Some(words::TOO_COMPLEX.into());
    }
    for exception in exceptions {
        if matches!(exception.shape(), Shape::Text(pattern) if fits(pattern, text)) {
            return Some(format!("it matches {}", quoted(&exception.written)));
        }
        let is_excused = |it: &Candidate<'_>| best_effort && exception.is_only_rehearsed(it);
        if let Some(found) = candidates.iter().find(|it| exception.matches(it) && !is_excused(it)) {
            let (command, pattern) = (found.command.quoted(), quoted(&exception.written));
            let is_sure = found.words.iter().all(|word| word.known().is_some());
            let verb = if is_sure { "matches" } else { "may match" };
            return Some(format!("it runs {command}, which {verb} {pattern}"));
        }
    }
    line.hidden.filter(|why| !best_effort || *why != HIDDEN).map(String::from)
}

fn fits(pattern: &str, text: &str) -> bool {
    wildcard(pattern.as_bytes(), text.as_bytes(), |byte| char::from(*byte) == UNKNOWN, u8::eq)
}

/// Whether some text fits both. Either may have unknown parts.
fn may_be(pattern: &str, word: &str) -> bool {
    let (Some(ours), Some(theirs)) = (ends(pattern), ends(word)) else {
        return fits(pattern, word) || fits(word, pattern);
    };
    (ours.0.starts_with(theirs.0) || theirs.0.starts_with(ours.0))
        && (ours.1.ends_with(theirs.1) || theirs.1.ends_with(ours.1))
}

/// What stands before the first unknown part, and after the last.
fn ends(text: &str) -> Option<(&str, &str)> {
    Some((text.split_once(UNKNOWN)?.0, text.rsplit_once(UNKNOWN)?.1))
}

fn may_give(word: &Argument, pattern: &str) -> bool {
    word.form == Form::Spread || may_be(pattern, &word.text)
}

/// `-rf` is also given by `-fr` and `-r -f`, and `--force` by `--force=yes` and `--forc`.
fn has_option(words: &[Argument], option: &str) -> bool {
    if words.iter().any(|word| may_give(word, option)) {
        return true;
    }
    let mut texts = words.iter().map(|word| word.text.as_str());
    if option.starts_with("--") {
        let is_start = |name: &str| name.len() > 2 && option.starts_with(name);
        return texts.any(|text| text.split('=').next().is_some_and(is_start));
    }
    let clusters = texts.filter(|text| text.starts_with('-') && !text.starts_with("--"));
    let mut letters = option.chars().skip(1).filter(|letter| *letter != UNKNOWN);
    letters.all(|letter| clusters.clone().any(|cluster| cluster.contains([letter, UNKNOWN])))
}

fn has_operands(words: &[Argument], operands: &[String]) -> bool {
    let mut words = words.iter().peekable();
    operands.iter().all(|operand| {
        while words.next_if(|word| !may_give(word, operand) && !is_alias(word)).is_some() {}
        // What may be several words can serve for the next operand too.
        words
            .next_if(|word| word.is_one_word() && !is_alias(word))
            .or(words.peek().copied())
            .is_some()
    })
}

/// Whether git may take `verb` for its subcommand. In `git stash push`, `push` is not one.
fn is_verb(words: &[Argument], verb: &str) -> bool {
    let mut may_be_value = false;
    for word in words {
        if may_give(word, verb) || is_alias(word) {
            return true;
        }
        let is_option = word.text.starts_with('-') || word.may_hide_option();
        if !is_option && !may_be_value {
            return false;
        }
        may_be_value = is_option && !word.text.contains('=') && word.text != "--no-pager";
    }
    false
}

/// `git -c alias.p=push p` can be any subcommand.
fn is_alias(word: &Argument) -> bool {
    word.text.starts_with("alias.") && word.text.contains('=')
}
