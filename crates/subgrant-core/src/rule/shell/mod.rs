//! `shell`: rules on what a command line runs.
//!
//! [`words`] reads quoting, expansions and here-documents, and leaves a skeleton of placeholders
//! and operators. [`syntax`] parses that with brush-parser. [`pattern`] matches what they found.
//! From format 2, both also refuse what [`zsh`] would read in another way.

mod pattern;
mod syntax;
mod words;
mod zsh;

use self::pattern::CommandPattern;
use self::words::Word;
use super::test::{Kind, Test, Unmet, all_covered, text_of};
use super::{Condition, Key, RuleError, patterns, texts};
use crate::json::Value;
use crate::reason::quoted;
use crate::{Format, Text};

const MAX_LINE_BYTES: usize = 256 << 10;

/// The commands that a line may run.
#[derive(Debug)]
pub struct ShellCommands {
    written: Vec<Text>,
    patterns: Vec<CommandPattern>,
}

impl ShellCommands {
    pub(super) fn read(value: &Value) -> Result<ShellCommands, RuleError> {
        let patterns = patterns(Key::Shell, value, CommandPattern::read)?;
        Ok(ShellCommands { written: texts(value), patterns })
    }

    /// Its patterns, as they were written.
    pub fn written(&self) -> &[Text] {
        &self.written
    }
}

impl Kind for ShellCommands {
    fn condition(&self) -> Condition<'_> {
        Condition::Shell(self)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        check(format, &self.patterns, text_of(value)?).map_err(Unmet::Because)
    }

    fn demand(&self, bound: &str) -> String {
        format!("may run only {bound}")
    }

    fn implies(&self, other: &Test) -> bool {
        let Condition::Shell(theirs) = other.condition() else { return false };
        all_covered(&self.patterns, &theirs.patterns, CommandPattern::covers)
    }

    fn excludes(&self, _: &Test) -> bool {
        self.patterns.is_empty()
    }
}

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

fn check(format: Format, patterns: &[CommandPattern], line: &str) -> Result<(), String> {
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
