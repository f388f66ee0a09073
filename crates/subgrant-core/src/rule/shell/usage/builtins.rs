//! When `printf` and `test` evaluate none of their words.

use crate::rule::shell::argument::{Argument, Form};
use crate::rule::shell::programs::{self, lists};

/// Zsh evaluates the argument of `%d` as arithmetic, and `-v` and `%n` set a variable.
pub(super) fn prints_only_text(words: &[Argument]) -> bool {
    let Some(format) = words.first().and_then(Argument::known) else { return false };
    // An escape such as `\x25` could spell a `%`.
    let escapes = format.replace("\\\\", "");
    let has_plain_escapes =
        escapes.split('\\').skip(1).all(|rest| rest.starts_with(['n', 't', 'r']));
    let is_text = |rest: &str| {
        rest.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit()).starts_with('s')
    };
    !format.starts_with('-')
        && has_plain_escapes
        && format.replace("%%", "").split('%').skip(1).all(is_text)
}

pub(super) fn only_compares(name: &str, words: &[Argument]) -> bool {
    let words = match words.split_last() {
        Some((last, inside)) if name == "[" && last.known() == Some("]") => inside,
        _ => words,
    };
    let is_flag = |word: &Argument| word.known().is_some_and(|it| lists(programs::TEST_FLAGS, it));
    let has_one_each = words.iter().all(|word| matches!(word.form, Form::Literal | Form::Variable));
    has_one_each
        && match words {
            [flag, _] => is_flag(flag),
            [not, flag, _] if not.known() == Some("!") => is_flag(flag),
            [_, sign, _] => matches!(sign.known(), Some("=" | "!=")),
            _ => false,
        }
}
