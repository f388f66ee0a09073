//! Characters that a reader would not see, or that move the text around them.
//!
//! A person who approves or audits a call must see all that the agent wrote, so every view writes
//! these as escapes. Joiners and selectors are left alone where a script or an emoji needs them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, HirKind};

const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const AS_TEXT: char = '\u{fe0e}';
const AS_EMOJI: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';

/// England, Scotland and Wales: the only emoji that are spelled with tag characters.
const FLAGS: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// Controls, format characters, separators and all else that is drawn as nothing or as a blank.
/// Left out are the spaces of ordinary prose, Arabic's number signs, and emoji newer than the tables.
static UNSEEN: LazyLock<Characters> = LazyLock::new(|| {
    Characters::matching(
        r"[\p{Other}\p{Separator}\p{Default_Ignorable_Code_Point}\x{2800}\x{fffc}\x{1d159}--[ \xa0\x{202f}\x{3000}\p{Prepended_Concatenation_Mark}\p{Extended_Pictographic}]]",
    )
});

static EMOJI: LazyLock<Characters> =
    LazyLock::new(|| Characters::matching(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}]"));

/// The letters and marks of the scripts in which a joiner is part of ordinary spelling.
static JOINING: LazyLock<Characters> = LazyLock::new(|| {
    Characters::matching(
        r"[\p{Arabic}\p{Syriac}\p{Nko}\p{Mongolian}\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Gujarati}\p{Oriya}\p{Tamil}\p{Telugu}\p{Kannada}\p{Malayalam}\p{Sinhala}\p{Myanmar}\p{Khmer}&&[\p{Letter}\p{Mark}--\p{Default_Ignorable_Code_Point}]]",
    )
});

static MARKS: LazyLock<Characters> = LazyLock::new(|| Characters::matching(r"\p{Mark}"));

/// Each invisible character of `text`, with its position in bytes. Line breaks and tabs count.
pub fn find(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices().filter(|&(at, c)| {
        if c.is_ascii() { c.is_ascii_control() } else { is_unseen(c) && !is_needed(text, at, c) }
    })
}

/// `text` with each invisible character replaced by what `spell` makes of it.
pub fn replace<S: AsRef<str>>(text: &str, spell: impl Fn(char) -> S) -> Cow<'_, str> {
    let (mut shown, mut done) = (String::new(), 0);
    for (at, c) in find(text) {
        shown.push_str(text.get(done..at).unwrap_or_default());
        shown.push_str(spell(c).as_ref());
        done = at + c.len_utf8();
    }
    if done == 0 {
        return Cow::Borrowed(text);
    }
    shown.push_str(text.get(done..).unwrap_or_default());
    Cow::Owned(shown)
}

/// Whether `c` is invisible when it stands alone.
pub fn is_unseen(c: char) -> bool {
    UNSEEN.contains(c)
}

/// Whether `c`, which is at `at`, shapes its visible neighbours in the way that it is meant to.
fn is_needed(text: &str, at: usize, c: char) -> bool {
    let (before, rest) = text.split_at(at);
    let (Some(previous), next) = (before.chars().next_back(), rest.chars().nth(1)) else {
        return false;
    };
    match c {
        AS_EMOJI if matches!(previous, '0'..='9' | '#' | '*') => next == Some(KEYCAP),
        AS_EMOJI | AS_TEXT => EMOJI.contains(previous),
        JOINER | NON_JOINER if JOINING.contains(previous) => {
            MARKS.contains(previous) || next.is_some_and(|next| JOINING.contains(next))
        }
        JOINER => {
            let base = before.strip_suffix(AS_EMOJI).unwrap_or(before).chars().next_back();
            base.zip(next).is_some_and(|(base, next)| EMOJI.contains(base) && EMOJI.contains(next))
        }
        // Every character of a flag takes four bytes, and a tag is one to six places from its start.
        '\u{e0020}'..='\u{e007f}' => (1..=6).any(|place| {
            let from = at.checked_sub(4 * place).and_then(|start| text.get(start..));
            from.is_some_and(|from| FLAGS.iter().any(|flag| from.starts_with(flag)))
        }),
        _ => false,
    }
}

/// A set of characters, from the Unicode tables of `regex-syntax`.
struct Characters(ClassUnicode);

impl Characters {
    #[expect(clippy::panic, reason = "the classes are constants, and the tests use each")]
    fn matching(class: &str) -> Characters {
        match regex_syntax::parse(class).map(|parsed| parsed.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => Characters(class),
            _ => panic!("{class} is not a class of characters"),
        }
    }

    fn contains(&self, c: char) -> bool {
        let ranges = self.0.ranges();
        let first_not_below = ranges.partition_point(|range| range.end() < c);
        ranges.get(first_not_below).is_some_and(|range| range.start() <= c)
    }
}
