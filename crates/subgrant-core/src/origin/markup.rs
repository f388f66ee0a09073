//! What HTML and Markdown make of a text, where that can hide a link.

use unicode_normalization::UnicodeNormalization;

use super::links::{scheme_length, with_scheme};
use crate::invisible;

/// `text` as a reader or a browser takes it: with entities and escapes decoded, no invisible
/// characters, and wide letters and dots as plain ones.
pub(super) fn as_shown(text: &str) -> String {
    let mut shown = htmlize::unescape_attribute(text).into_owned();
    if !shown.is_ascii() {
        let is_seen = |letter: &char| letter.is_whitespace() || !invisible::is_unseen(*letter);
        let mut letters = shown.chars().filter(is_seen).peekable();
        let mut plain = String::with_capacity(shown.len());
        while let Some(letter) = letters.next() {
            match letter {
                // Before another script, it is only the end of a sentence.
                '。' | '｡'
                    if letters
                        .peek()
                        .is_some_and(|next| next.nfkc().all(|it| it.is_ascii_alphanumeric())) =>
                {
                    plain.push('.');
                }
                _ if super::links::is_wide_punctuation(letter) => plain.push(letter),
                _ => plain.extend(letter.nfkc()),
            }
        }
        shown = plain;
    }
    for (escaped, plain) in [("\\.", "."), ("\\:", ":"), ("\\/", "/"), ("[.]", ".")] {
        if shown.contains(escaped) {
            shown = shown.replace(escaped, plain);
        }
    }
    shown
}

/// The links that markup encloses, as in `href="…"` and `[a](<…>)`. Spaces and line breaks do not
/// end those, so `https://a.example x@evil.example` leads to the second host.
pub(super) fn enclosed_links(text: &str) -> impl Iterator<Item = String> {
    let in_markdown = text.split("](<").skip(1).filter_map(|rest| rest.split('>').next());
    attributes(text).chain(in_markdown).filter_map(|enclosed| {
        let link = htmlize::unescape_attribute(enclosed).replace(['\t', '\n', '\r'], "");
        let link = link.trim_matches(|letter: char| letter <= ' ');
        let target = link.trim_start_matches(['/', '\\']);
        if link.len() - target.len() >= 2 {
            return Some(format!("https://{target}"));
        }
        scheme_length(link).map(|_| with_scheme(link))
    })
}

/// The values inside tags that are quoted, or that may start with slashes.
fn attributes(mut rest: &str) -> impl Iterator<Item = &str> {
    let mut in_tag = false;
    std::iter::from_fn(move || {
        loop {
            let (mark, after) = rest.get(rest.find(['<', '>', '='])?..)?.split_at(1);
            rest = after;
            match mark {
                "<" => in_tag |= after.starts_with(|letter: char| letter.is_ascii_alphabetic()),
                ">" => in_tag = false,
                "=" if in_tag => {
                    let written = after.trim_start();
                    if let Some(quote @ ('"' | '\'')) = written.chars().next() {
                        let inside = written.split_at(1).1;
                        let (value, after) = inside.split_once(quote).unwrap_or((inside, ""));
                        rest = after;
                        return Some(value);
                    }
                    if written.starts_with(['/', '\\', '&']) {
                        let end = written.find([' ', '\t', '\n', '\r', '\u{c}', '>']);
                        let (value, after) = written.split_at(end.unwrap_or(written.len()));
                        rest = after;
                        return Some(value);
                    }
                }
                _ => {}
            }
        }
    })
}
