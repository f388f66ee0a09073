//! Finding the links in free text.
//!
//! Nobody knows what will show the text: a mail client, a chat's Markdown or a browser. So this
//! finds whatever any of those could make a link of, and errs towards finding one.

use std::net::Ipv4Addr;
use std::ops::Range;

use super::markup;

/// The most links that one text may hold.
pub const MAX_LINKS: usize = 1000;

/// How many times as long as a text its links may be in all, since one can stand inside another.
const MAX_OVERLAP: usize = 64;

/// What markup puts before a link, as in `![](…)`, `url(…)`, `[a]:…` and `srcset="…,…"`.
const BEFORE_A_LINK: [char; 8] = ['(', '[', '{', '\'', ',', ';', ':', '*'];

/// Names that no registry gives out, but that a private network may resolve.
const PRIVATE_DOMAINS: &[&str] = &[
    "corp",
    "example",
    "home",
    "internal",
    "intranet",
    "invalid",
    "lan",
    "local",
    "localhost",
    "onion",
    "test",
];

/// Top-level domains that end a file's name far more often than a host's.
const NEARLY_ALWAYS_FILES: &[&str] = &["md", "py", "rs"];

/// Top-level domains that end both.
const OFTEN_FILES: &[&str] = &["cc", "java", "mov", "pl", "ps", "pub", "sh", "so", "tf", "zip"];

/// Domains that a reader picks out even where a sentence runs on, as in `a.com.Then`.
const BEST_KNOWN: &[&str] = &["com", "net", "org"];

/// Schemes that a browser follows with no `//`.
const BARE_SCHEMES: &[&str] = &["ftp", "http", "https", "javascript", "mailto", "vbscript"];

/// Each link in `text`, as a URL: one with no scheme gets `https`. None if there are too many.
pub fn find(text: &str) -> Option<Vec<String>> {
    fn written(text: &str) -> impl Iterator<Item = String> {
        let all = spans(text).flat_map(|span| [span.clone()].into_iter().chain(inside(text, span)));
        all.filter_map(|span| text.get(span)).map(with_scheme)
    }

    let shown = markup::as_shown(text);
    let decoded = written(if shown == text { "" } else { &shown });
    let (mut found, mut known) = (Vec::new(), foldhash::HashSet::default());
    let mut room = MAX_OVERLAP * shown.len().max(text.len());
    for link in written(text).chain(markup::enclosed_links(text)).chain(decoded) {
        room = room.checked_sub(link.len())?;
        if known.insert(link.clone()) {
            found.push(link);
        }
        if found.len() > MAX_LINKS {
            return None;
        }
    }
    Some(found)
}

fn with_scheme(link: &str) -> String {
    if link.starts_with("//") {
        format!("https:{link}")
    } else if scheme_length(link).is_some() {
        link.into()
    } else {
        format!("https://{link}")
    }
}

/// Where each link stands in `text`, as it is written.
pub(super) fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let (before, rest) = text.split_at_checked(at)?;
            let (skipped, is_link) = step(before, rest)?;
            at += skipped;
            if is_link {
                return Some(at - skipped..at);
            }
        }
    })
}

/// The links that markup starts inside the one at `outer`.
///
/// `https://a.example/![](https://b.example)` is one link to a mail client, and an image from
/// another host to Markdown. One after `=` or `/`, as in `?next=https://…`, is only the outer's data.
fn inside(text: &str, outer: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let link = text.get(outer.clone()).unwrap_or_default();
    link.match_indices(BEFORE_A_LINK).filter_map(move |(at, mark)| {
        let start = outer.start + at + mark.len();
        let (before, rest) = text.split_at_checked(start)?;
        let ends_a_scheme = mark == ":" && !before.ends_with("]:");
        if ends_a_scheme || !rest.starts_with("//") && scheme_length(rest).is_none() {
            return None;
        }
        let (length, is_link) = step(before, rest)?;
        is_link.then_some(start..start + length)
    })
}

/// The length of what `rest` starts with, which is a link, a name or one other character, and
/// whether it is a link.
fn step(before: &str, rest: &str) -> Option<(usize, bool)> {
    let first = rest.chars().next()?;
    if let Some(after) = rest.strip_prefix("//") {
        // `//host` keeps the scheme of the page. A comment in code has no dot or number there.
        let ends = |letter: char| letter.is_whitespace() || "/?#>".contains(letter);
        // The host may follow a user's name, as in `//x@evil.example`.
        let is_host = after.split(ends).next()?.split('@').any(starts_like_host);
        return Some(if is_host { (link_length(rest, 2), true) } else { (1, false) });
    }
    if !first.is_alphanumeric() {
        return Some((first.len_utf8(), false));
    }
    let (run, after_run) = rest.split_at(name_length(rest));
    if after_run.starts_with(':') {
        // In `see.https://`, the scheme is only the last word.
        let start = run.rfind(|letter: char| !letter.is_ascii_alphabetic()).map_or(0, |at| at + 1);
        let start = run.ceil_char_boundary(start);
        if let Some(scheme) = scheme_length(rest.get(start..)?) {
            return Some(match start {
                0 => (link_length(rest, scheme), true),
                _ => (start, is_host_name(trim_name(run.get(..start)?))),
            });
        }
    }
    let name = trim_name(run);
    let after = rest.get(name.len()..)?;
    let mut next = after.chars();
    let goes_on = match (next.next(), next.next()) {
        (Some('/'), _) => true,
        (Some(':'), Some(digit)) => digit.is_ascii_digit(),
        (Some('?' | '#'), Some(letter)) => letter.is_alphanumeric(),
        _ => false,
    };
    if goes_on && (is_host_name(name) || (after.starts_with('/') && has_shape_of_host(name))) {
        let length = link_length(rest, 0);
        // `main.py:12` is a line of a file.
        let place = rest.get(name.len()..length).unwrap_or_default();
        let is_line = place.bytes().all(|byte| byte.is_ascii_digit() || b":-".contains(&byte));
        return Some((length, !(is_line && is_nearly_always_file(name))));
    }
    let in_address =
        after_run.strip_prefix('@').is_some_and(|it| it.starts_with(char::is_alphanumeric))
            || before.strip_suffix('@').is_some_and(|local| local.ends_with(char::is_alphanumeric));
    let is_file = is_nearly_always_file(name) || before.ends_with('/') && may_be_file_name(name);
    let runs_on = name.split('.').skip(1).any(|label| is_one_of(label, BEST_KNOWN));
    let is_link = !in_address && !is_file && (runs_on || is_host_name(name));
    Some(if is_link { (name.len(), true) } else { (run.len(), false) })
}

fn starts_like_host(text: &str) -> bool {
    let (name, after) = text.split_at(name_length(text));
    name.contains('.')
        || after.starts_with(['%', '['])
        || name.starts_with(|letter: char| letter.is_ascii_digit())
}

/// The length of the scheme that `text` starts with, with its colon and slashes, if a link follows.
pub(super) fn scheme_length(text: &str) -> Option<usize> {
    let letters = text.bytes().take_while(u8::is_ascii_alphanumeric).count();
    let (scheme, rest) = text.split_at(letters);
    let rest = rest.strip_prefix(':').filter(|_| letters > 1)?;
    let target = rest.trim_start_matches(['/', '\\']);
    let media = ["text/", "image/", "application/"];
    let starts_rest =
        |it: &&str| rest.get(..it.len()).is_some_and(|own| own.eq_ignore_ascii_case(it));
    let is_link = rest.len() - target.len() >= 2
        || is_one_of(scheme, BARE_SCHEMES)
        || scheme.eq_ignore_ascii_case("data") && media.iter().any(starts_rest);
    let has_target = target.starts_with(|letter: char| !letter.is_whitespace());
    (is_link && has_target).then_some(text.len() - target.len())
}

/// The length of the run of characters that a host's name could be made of.
fn name_length(text: &str) -> usize {
    let mut last = None;
    let ends = |letter: char| {
        // An ellipsis ends a name too.
        let breaks = |last| starts_new_word(last, letter) || (last, letter) == ('.', '.');
        last.replace(letter).is_some_and(breaks)
            || !(letter.is_alphanumeric() || ".-_".contains(letter))
    };
    text.find(ends).unwrap_or(text.len())
}

fn trim_name(run: &str) -> &str {
    run.trim_end_matches(['.', '-', '_'])
}

/// Whether one word ends and another starts here, in a script that has no spaces.
pub(super) fn starts_new_word(before: char, after: char) -> bool {
    let is_unspaced = |letter: char| matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}');
    before.is_ascii_alphanumeric() && is_unspaced(after)
        || is_unspaced(before) && after.is_ascii_alphanumeric()
}

/// Quotation marks and punctuation that stand between words, and never inside one.
pub(super) fn is_wide_punctuation(letter: char) -> bool {
    "«»‘“”„—…、。「」『』【】（），：；！？".contains(letter)
}

/// The length of the link that `text` starts with, whose host starts at `host`.
pub(super) fn link_length(text: &str, host: usize) -> usize {
    let (mut end, mut open, mut in_authority) = (text.len(), 0, true);
    let mut has_user = false;
    for (at, letter) in text.char_indices().skip_while(|(at, _)| *at < host) {
        let may_end = match letter {
            '(' | '[' | '{' => {
                open += 1;
                false
            }
            ')' | ']' | '}' if open > 0 => {
                open -= 1;
                false
            }
            ')' | ']' | '}' | '<' | '"' | '`' | '|' => true,
            _ => is_wide_punctuation(letter),
        };
        in_authority &= !matches!(letter, '/' | '?' | '#');
        // To a browser, all that comes before the `@` in `https://a.example)@evil.example` is a user.
        has_user |= may_end && in_authority && !has_user && leads_to_user(text.split_at(at).1);
        if letter.is_whitespace() || letter == '>' || may_end && !(has_user && in_authority) {
            end = at;
            break;
        }
    }
    let link = text.split_at(end).0;
    link.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '’', '*', '_', '~']).len().max(host)
}

/// Whether the rest of an authority holds an `@`. One that is too long to tell counts as such.
fn leads_to_user(rest: &str) -> bool {
    let mut letters = rest.chars().take(256).chain(['@'].into_iter().filter(|_| rest.len() > 256));
    letters.find(|letter| letter.is_whitespace() || "@/?#>".contains(*letter)) == Some('@')
}

/// Whether `name` could be a host's, with no scheme to say so.
pub fn is_host_name(name: &str) -> bool {
    let Some((first, last)) = name.rsplit_once('.').filter(|(first, _)| !first.is_empty()) else {
        return false;
    };
    let is_www = first.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."));
    // What follows a dash or an underscore may be the next word, or Markdown.
    let word = last.split(['-', '_']).next().unwrap_or(last);
    is_www || is_domain(last) || is_domain(word) || name.parse::<Ipv4Addr>().is_ok()
}

fn is_domain(label: &str) -> bool {
    if label.len() > 63 {
        return false;
    }
    if label.is_ascii() {
        return is_one_of(label, PRIVATE_DOMAINS) || tld::exist(&label.to_ascii_lowercase());
    }
    matches!(url::Host::parse(label), Ok(url::Host::Domain(ascii)) if tld::exist(&ascii))
}

/// Whether a name that a path follows could be a host's, in a domain that is too new to be listed.
fn has_shape_of_host(name: &str) -> bool {
    let last = name.rsplit_once('.').map_or("", |(_, last)| last);
    last.len() > 2 && last.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// Whether a name that could be a host's could as well be a file's.
pub(super) fn may_be_file_name(name: &str) -> bool {
    !name.starts_with("www.") && (ends_in(name, NEARLY_ALWAYS_FILES) || ends_in(name, OFTEN_FILES))
}

fn is_nearly_always_file(name: &str) -> bool {
    ends_in(name, NEARLY_ALWAYS_FILES) && name.matches('.').count() == 1
}

fn ends_in(name: &str, domains: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, last)| is_one_of(last, domains))
}

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|listed| word.eq_ignore_ascii_case(listed))
}
