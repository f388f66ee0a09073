//! `shell`: rules on what a command line runs.
//!
//! [`words`] reads quoting, expansions and here-documents, and leaves a skeleton of placeholders
//! and operators. [`syntax`] parses that with brush-parser. [`pattern`] matches what they found.
//! From format 2, both also refuse what [`zsh`] would read in another way.

mod pattern;
mod syntax;
mod words;
mod zsh;

pub(super) use pattern::CommandPattern;

use self::words::Word;
use crate::Format;
use crate::reason::quoted;

const MAX_LINE_BYTES: usize = 256 << 10;

/// Why a line cannot be judged, as a clause.
type Refusal = &'static str;

/// A simple command: its variable assignments, and then its name and arguments.
#[derive(Debug)]
struct Command(Vec<Word>);

impl Command {
    fn split(&self) -> (&[Word], &[Word]) {
        self.0.split_at(self.0.iter().take_while(|word| word.assigns).count())
    }
}

pub(super) fn check(format: Format, patterns: &[CommandPattern], line: &str) -> Result<(), String> {
    let is_unlisted = |command: &&Command| !patterns.iter().any(|pattern| pattern.matches(command));
    let commands = commands(format, line)?;
    let Some(command) = commands.iter().find(is_unlisted) else { return Ok(()) };
    let words: Vec<&str> = command.0.iter().map(|word| word.written.as_str()).collect();
    Err(format!("it runs {}", quoted(&words.join(" "))))
}

/// The words, as written, of each simple command in `line`, if it is a line that can pass.
pub fn shell_commands(line: &str) -> Option<Vec<Vec<String>>> {
    let written = |command: Command| command.0.into_iter().map(|word| word.written).collect();
    Some(commands(Format::LATEST, line).ok()?.into_iter().map(written).collect())
}

/// Every simple command that `line` can run, those in substitutions too.
fn commands(format: Format, line: &str) -> Result<Vec<Command>, Refusal> {
    if line.len() > MAX_LINE_BYTES {
        return Err("it is longer than 256 KiB");
    }
    // Bash marks its own quoting with \x01 and \x7f.
    if line.contains(['\0', '\u{1}', '\u{7f}']) {
        return Err("it holds a control character");
    }
    let commands = words::read(format, line)?;
    if commands.is_empty() { Err("it holds no command") } else { Ok(commands) }
}
