//! The patterns of `shell`, such as `git status` and `ls *`.

use super::Command;
use super::words::{self, UNKNOWN, Word};

/// A command in which `*` alone stands for any words, and within a word for any characters.
#[derive(Debug)]
pub(in crate::rule) struct CommandPattern(Command);

impl CommandPattern {
    pub(in crate::rule) fn read(text: &str) -> Result<CommandPattern, String> {
        let words = words::read_pattern(text).filter(|words| !words.is_empty());
        let why =
            "is not one plain command: list each command of a line apart, without `$` or redirects";
        words
            .map(|words| CommandPattern(Command { words, ..Command::default() }))
            .ok_or_else(|| why.into())
    }

    pub(super) fn matches(&self, command: &Command) -> bool {
        if matches!(self.0.words.as_slice(), [only] if is_rest(only)) {
            return true;
        }
        // Kept apart, so that `ls* *` does not take `ls_x=1 rm` for a command.
        let ((set, run), (sets, runs)) = (self.0.split(), command.split());
        let matches = |pattern, words| wildcard(pattern, words, is_rest, matches_word);
        matches(set, sets) && matches(run, runs)
    }

    /// Whether this matches all that `other` does. Never wrongly true.
    pub(in crate::rule) fn covers(&self, other: &CommandPattern) -> bool {
        let spread = |word: &Word| Word { spreads: word.spreads || is_rest(word), ..word.clone() };
        self.matches(&Command {
            words: other.0.words.iter().map(spread).collect(),
            ..Command::default()
        })
    }
}

fn is_rest(word: &Word) -> bool {
    word.written == "*"
}

/// What is not known of a word can be matched only by a wildcard.
fn matches_word(pattern: &Word, word: &Word) -> bool {
    if pattern.is_verbatim {
        return pattern.written == word.written;
    }
    let is_wild = |byte: &u8| char::from(*byte) == UNKNOWN;
    !word.spreads && wildcard(pattern.text.as_bytes(), word.text.as_bytes(), is_wild, u8::eq)
}

/// Whether `items` match `pattern`, in which a wild part stands for any run of items.
pub(super) fn wildcard<T>(
    pattern: &[T],
    items: &[T],
    is_wild: impl Fn(&T) -> bool,
    same: impl Fn(&T, &T) -> bool,
) -> bool {
    let (mut part, mut item, mut retry) = (0, 0, None);
    while let Some(next) = items.get(item) {
        (part, item) = match (pattern.get(part), retry) {
            (Some(wild), _) if is_wild(wild) => *retry.insert((part + 1, item)),
            (Some(wanted), _) if same(wanted, next) => (part + 1, item + 1),
            (_, Some((after, from))) => *retry.insert((after, from + 1)),
            (_, None) => return false,
        };
    }
    pattern.iter().skip(part).all(is_wild)
}
