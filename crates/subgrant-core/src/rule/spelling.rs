//! The spellings that some file system takes for one name.
//!
//! What is forbidden is compared in these forms on every host, since the disk that a tool reaches
//! need not be like the one that subgrant sees.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// `text` in a form that all its cases and Unicode forms share: Unicode's canonical caseless match.
/// It is composed, so that a glob's `?` still stands for a letter with its accent.
pub(super) fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().filter(|letter| !is_skipped(*letter)).nfd().default_case_fold().nfc().collect()
}

/// The invisible characters that HFS+ leaves out when it compares names.
fn is_skipped(letter: char) -> bool {
    matches!(letter, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

/// `path` as Windows reads it, with `/` between its names.
pub(super) fn as_on_windows(path: &str) -> String {
    path.split(SEPARATORS).map(name_on_windows).collect::<Vec<_>>().join("/")
}

/// `name` without its stream, as in `a::$DATA`, and without dots and spaces at its end.
fn name_on_windows(name: &str) -> &str {
    let file = match name.split_once(':') {
        // With nothing after the colon, it is a drive.
        Some((file, stream)) if !stream.is_empty() => file,
        _ => name,
    };
    match file.trim_end_matches(['.', ' ']) {
        "" => name,
        trimmed => trimmed,
    }
}

/// Whether the two differ in nothing but Unicode form.
pub fn same_letters(one: &str, other: &str) -> bool {
    one.nfd().eq(other.nfd())
}

/// Whether some file system would open the file called `stored` when it is given `asked`.
pub fn may_name(asked: &str, stored: &str) -> bool {
    let alike = |asked: &str| match asked.is_ascii() && stored.is_ascii() {
        true => asked.eq_ignore_ascii_case(stored),
        false => folded(asked) == folded(stored),
    };
    asked == stored || alike(asked) || alike(name_on_windows(asked))
}

/// Whether some file system would take the real path `asked` for `stored`, or for a path below it.
pub fn may_lie_in(asked: &str, stored: &str) -> bool {
    let mut asked = names(asked);
    names(stored).all(|stored| asked.next().is_some_and(|asked| may_name(asked, stored)))
}

/// Whether some file system would take the real path `asked` for `stored`, or for a folder above it.
pub fn may_hold(asked: &str, stored: &str) -> bool {
    let mut stored = names(stored);
    names(asked).all(|asked| stored.next().is_some_and(|stored| may_name(asked, stored)))
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split(SEPARATORS).filter(|name| !name.is_empty())
}
