//! What is wrong with a policy, and where.

use std::{fmt, io};

/// The most faults that are listed.
pub const MAX_FAULTS: usize = 100;

/// A policy cannot be read, or was refused. Its `Display` lists every fault with its place.
#[derive(Clone, Debug)]
pub struct PolicyError {
    faults: Vec<Fault>,
    io: Option<io::ErrorKind>,
}

impl PolicyError {
    /// Whether the file could not be read at all, as against read and refused.
    #[doc(hidden)]
    pub fn is_unreadable(&self) -> bool {
        self.io.is_some()
    }

    #[doc(hidden)]
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.io
    }

    #[doc(hidden)]
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    #[doc(hidden)]
    pub fn refused(faults: Vec<Fault>) -> PolicyError {
        PolicyError { faults, io: None }
    }

    /// A refusal that belongs to no one line.
    #[doc(hidden)]
    pub fn whole(file: &str, message: impl Into<String>) -> PolicyError {
        PolicyError::refused(vec![Fault::new(file, None, None, String::new(), message.into())])
    }

    #[doc(hidden)]
    pub fn unreadable(file: &str, error: &io::Error) -> PolicyError {
        let message = format!("the file cannot be read: {error}");
        PolicyError { io: Some(error.kind()), ..PolicyError::whole(file, message) }
    }
}

impl std::error::Error for PolicyError {}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<String> = self.faults.iter().map(Fault::to_string).collect();
        f.write_str(&faults.join("\n"))?;
        if self.faults.len() >= MAX_FAULTS {
            write!(f, "\nOnly {MAX_FAULTS} faults are listed.")?;
        }
        Ok(())
    }
}

/// A place in a document. Where there is no text, the line is 0 and the column counts values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
}

/// Something wrong at a place in a document.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// Where.
    pub at: Position,
    /// What.
    pub message: String,
}

impl Problem {
    /// A problem at this place.
    pub fn new(at: Position, message: impl Into<String>) -> Problem {
        Problem { at, message: message.into() }
    }
}

/// A [`Problem`] that is ready to show.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The file, as it was named.
    pub file: String,
    /// The line and column, if there was text.
    pub at: Option<Position>,
    /// What is wrong.
    pub message: String,
    /// The dotted path of the key, where there is no line to give.
    key: String,
    /// The part of the line around the column, and how far in the column is.
    excerpt: Option<(String, usize)>,
}

impl Fault {
    /// A fault in `file`, on the text `line` if there is one, and otherwise under `key`.
    pub fn new(
        file: &str,
        at: Option<Position>,
        line: Option<&str>,
        key: String,
        message: String,
    ) -> Fault {
        let excerpt = at.zip(line).map(|(at, line)| {
            let column = at.column.saturating_sub(1) as usize;
            let skipped = column.saturating_sub(100);
            (printable(line.chars().skip(skipped).take(160)), column - skipped)
        });
        let (message, key) = (printable(message.chars()), printable(key.chars()));
        Fault { file: printable(file.chars()), at, message, key, excerpt }
    }
}

/// One character for one, so that columns hold and no escape sequence reaches a terminal.
fn printable(text: impl Iterator<Item = char>) -> String {
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        _ if crate::invisible::is_unseen(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.map(shown).collect()
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { file, at, message, key, excerpt } = self;
        let Some(Position { line, column }) = at else {
            let colon = if key.is_empty() { "" } else { ": " };
            return write!(f, "{file}: {key}{colon}{message}");
        };
        write!(f, "{file}:{line}:{column}: {message}")?;
        let Some((text, indent)) = excerpt else { return Ok(()) };
        write!(f, "\n{line:>5} | {text}\n      | {:indent$}^", "")
    }
}
