//! A command line, once it has been read.

use super::Refusal;
use super::files::Access;
use super::folders::Folders;
use super::latest::{Latest, recall};
use super::rough::{self, Text};
use super::words::{self, TOO_COMPLEX, Word};
use crate::Format;
use crate::json::Value;
use crate::reason::quoted;

pub(super) const MAX_BYTES: usize = 256 << 10;
pub(super) const TOO_LONG: Refusal = "it is longer than 256 KiB";

/// Every simple command that a line can run, those in substitutions too, and the files it opens.
#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub(super) commands: Vec<Command>,
    pub(super) redirects: Vec<Redirect>,
}

/// A simple command.
#[derive(Clone, Debug, Default)]
pub(super) struct Command {
    /// Its variable assignments, and then its name and arguments.
    pub(super) words: Vec<Word>,
    pub(super) folders: Folders,
    /// Whether its input is surely another command's output.
    pub(super) is_piped: bool,
    /// Whether it calls a function of the line's own, whose use of its words is followed.
    pub(super) calls_function: bool,
}

/// A redirect to or from a file.
#[derive(Clone, Debug)]
pub(super) struct Redirect {
    pub(super) access: Access,
    pub(super) target: Word,
    pub(super) folders: Folders,
}

/// What the scripts inside one line have used of the room that they share.
#[derive(Default)]
pub(super) struct Room {
    tokens: usize,
    bytes: usize,
    work: usize,
    /// Whether a rough reading has run out of room, so that no other need be tried.
    is_spent: bool,
    /// Whether a script that cannot be judged is read roughly.
    pub(super) best_effort: bool,
}

impl Room {
    pub(super) fn new(best_effort: bool) -> Room {
        Room { best_effort, ..Room::default() }
    }
}

impl Line {
    pub(super) fn read(format: Format, text: &str) -> Result<Line, Refusal> {
        thread_local!(static READ: Latest<Result<Line, Refusal>> = const { Latest::new(None) });
        let read = || Line::read_within(format, text, &mut 0);
        if format == Format::LATEST { recall(&READ, text, read) } else { read() }
    }

    /// As [`Line::read`], and roughly where that fails or knows less.
    pub(super) fn read_somehow(text: &str) -> Result<Line, Refusal> {
        thread_local!(static READ: Latest<Result<Line, Refusal>> = const { Latest::new(None) });
        recall(&READ, text, || {
            Line::or_rough(Line::read(Format::LATEST, text).ok(), text, Text::Line, &mut 0)
        })
    }

    fn or_rough(
        plain: Option<Line>,
        text: &str,
        kind: Text,
        work: &mut usize,
    ) -> Result<Line, Refusal> {
        check_text(text)?;
        let plain = match plain {
            Some(line) if !rough::may_know_more(text, &line) => return Ok(line),
            plain => plain,
        };
        let rough = rough::read(text, kind, *work)?;
        *work = rough.work;
        Ok(plain.filter(|_| !rough.knows_more).unwrap_or(rough.line))
    }

    fn read_within(format: Format, text: &str, tokens: &mut usize) -> Result<Line, Refusal> {
        check_text(text)?;
        let line = words::read(format, text, tokens)?;
        if line.commands.is_empty() { Err("it holds no command") } else { Ok(line) }
    }

    /// The script that a shell is given in one of `folders`.
    pub(super) fn of_script(
        text: &str,
        folders: &Folders,
        room: &mut Room,
    ) -> Result<Line, Refusal> {
        room.bytes += text.len();
        if room.bytes > 2 * MAX_BYTES || room.is_spent {
            return Err(TOO_COMPLEX);
        }
        let mut line = match Line::read_within(Format::LATEST, text, &mut room.tokens) {
            read if room.best_effort => {
                let line = Line::or_rough(read.ok(), text, Text::Script, &mut room.work);
                room.is_spent = line.is_err();
                line?
            }
            read => read?,
        };
        line.start_in(folders, (0, 0), (usize::MAX, usize::MAX));
        Ok(line)
    }

    /// The one command that `items` are the words of. None unless they start with a program's name.
    pub(super) fn of_argv(items: &[Value]) -> Option<Result<Line, Refusal>> {
        let texts: Vec<&str> = items.iter().map(Value::as_str).collect::<Option<_>>()?;
        let is_name = |letter: char| letter.is_alphanumeric() || "/._-+".contains(letter);
        texts.first().filter(|name| !name.is_empty() && name.chars().all(is_name))?;
        Some(check_text(&texts.concat()).map(|()| {
            let command = Command {
                words: texts.into_iter().map(Word::exactly).collect(),
                ..Command::default()
            };
            Line { commands: vec![command], redirects: Vec::new() }
        }))
    }

    /// How many commands and redirects it has so far.
    pub(super) fn mark(&self) -> (usize, usize) {
        (self.commands.len(), self.redirects.len())
    }

    /// Notes that what was found between two marks starts in one of `folders`.
    pub(super) fn start_in(&mut self, folders: &Folders, from: (usize, usize), to: (usize, usize)) {
        let commands = self.commands.iter_mut().take(to.0).skip(from.0).map(|it| &mut it.folders);
        let redirects = self.redirects.iter_mut().take(to.1).skip(from.1).map(|it| &mut it.folders);
        for own in commands.chain(redirects) {
            *own = folders.then(own);
        }
    }
}

fn check_text(text: &str) -> Result<(), Refusal> {
    if text.len() > MAX_BYTES {
        return Err(TOO_LONG);
    }
    // Bash marks its own quoting with \x01 and \x7f.
    if text.contains(['\0', '\u{1}', '\u{7f}']) {
        Err("it holds a control character")
    } else {
        Ok(())
    }
}

impl Command {
    /// Its assignments, and its other words.
    pub(super) fn split(&self) -> (&[Word], &[Word]) {
        self.words.split_at(self.words.iter().take_while(|word| word.assigns).count())
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.split().1.first().map(|word| word.text.as_str())
    }

    /// A command in the same place, with no words yet.
    pub(super) fn emptied(&self) -> Command {
        Command { folders: self.folders.clone(), ..Command::default() }
    }

    /// Its words as they were written, for a message.
    pub(super) fn quoted(&self) -> String {
        let words: Vec<&str> = self.words.iter().map(|word| word.written.as_str()).collect();
        quoted(&words.join(" "))
    }
}
