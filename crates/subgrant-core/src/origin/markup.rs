//! What HTML and Markdown make of a text, where that can hide a link.

use unicode_normalization::UnicodeNormalization;

use super::links::{link_length, scheme_length};
use crate::invisible;

/// How the names end of the attributes whose value a browser opens.
const TARGETS: [&str; 3] = ["action", "href", "src"];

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
    let in_brackets = text.split("](<").skip(1).filter_map(|rest| rest.split('>').next());
    let in_markdown = in_brackets.chain(bare_targets(text)).map(|target| (target, Place::Target));
    attributes(text).chain(in_markdown).filter_map(|(enclosed, place)| {
        let link = htmlize::unescape_attribute(enclosed).replace(['\t', '\n', '\r'], "");
        let link = link.trim_matches(|letter: char| letter <= ' ');
        let target = link.trim_start_matches(['/', '\\']);
        if link.len() - target.len() >= 2 {
            return Some(format!("https://{target}"));
        }
        let is_link = scheme_length(link).is_some() || place == Place::Target && has_scheme(link);
        is_link.then(|| link.into())
    })
}

/// What some enclosed text is for.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It is what a click opens, so any scheme makes it a link, as in `sms:…`.
    Target,
    /// It may be anything, as in `style="color:red"`.
    Other,
}

/// Leaves out a drive, as in `C:\a`, and a line of a file, as in `main.py:12`.
fn has_scheme(link: &str) -> bool {
    let Some((scheme, rest)) = link.split_once(':') else { return false };
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || b"+-".contains(&byte);
    scheme.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && scheme.bytes().all(is_letter)
        && (scheme.len() > 1 && !rest.is_empty() || rest.starts_with("//"))
}

/// The targets of `[a](…)` that would not be taken for links if they stood in prose.
fn bare_targets(text: &str) -> impl Iterator<Item = &str> {
    let rests = text.split("](").skip(1).map(str::trim_start);
    let unusual = rests.filter(|rest| !rest.starts_with("//") && scheme_length(rest).is_none());
    unusual.filter_map(|rest| rest.get(..link_length(rest, 0)))
}

/// The values inside tags that are quoted, are targets, or may start with slashes.
fn attributes(mut rest: &str) -> impl Iterator<Item = (&str, Place)> {
    let mut in_tag = false;
    std::iter::from_fn(move || {
        loop {
            let (before, marked) = rest.split_at(rest.find(['<', '>', '='])?);
            let (mark, after) = marked.split_at(1);
            rest = after;
            match mark {
                "<" => in_tag |= after.starts_with(|letter: char| letter.is_ascii_alphabetic()),
                ">" => in_tag = false,
                "=" if in_tag => {
                    let name = before.trim_end().to_ascii_lowercase();
                    let is_target = TARGETS.iter().any(|target| name.ends_with(target));
                    let place = if is_target { Place::Target } else { Place::Other };
                    let written = after.trim_start();
                    if let Some(quote @ ('"' | '\'')) = written.chars().next() {
                        let inside = written.split_at(1).1;
                        let (value, after) = inside.split_once(quote).unwrap_or((inside, ""));
                        rest = after;
                        return Some((value, place));
                    }
                    if is_target || written.starts_with(['/', '\\', '&']) {
                        let end = written.find([' ', '\t', '\n', '\r', '\u{c}', '>']);
                        let (value, after) = written.split_at(end.unwrap_or(written.len()));
                        rest = after;
                        return Some((value, place));
                    }
                }
                _ => {}
            }
        }
    })
}
