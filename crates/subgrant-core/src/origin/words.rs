//! What the user said, and which values stand in it as whole words.
//!
//! Dots, dashes, slashes and `@` do not part words. So `bo@example.net` gives neither `example.net`
//! nor `bo`, and `1234-5678` does not give `1234`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Fingerprint;
use super::links::{self, is_wide_punctuation, starts_new_word};
use super::normal::{Form, MAX_ACCOUNT_BYTES, MAX_VALUE_BYTES, Normal};
use crate::Text;
use crate::credential::mask_text;

/// The most of one message that is kept. The rest gives nothing.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;

/// The most values that the credentials of one message may give.
const MAX_MASKED: usize = 256;

/// The most punctuation at either end of a word that a value may leave out.
const MAX_TRIMMED: usize = 4;

/// One thing that the user said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    text: String,
    /// Made when it is first asked for, since most runs and most readers never ask.
    #[serde(skip)]
    index: OnceLock<Index>,
}

#[derive(Clone, Debug, Default)]
struct Index {
    /// The addresses, links and account numbers, in their normal forms.
    forms: HashSet<Text>,
    /// The places where a value may start, in the order of the text that follows each.
    starts: Vec<usize>,
    /// The places where one may end.
    ends: HashSet<usize>,
}

impl Message {
    /// A message of this text.
    pub fn new(text: String) -> Message {
        Message { text, index: OnceLock::new() }
    }

    /// As much of `text` as is kept. It is cut between words, since part of an address is another.
    pub fn kept_part(text: &str) -> &str {
        if text.len() <= MAX_MESSAGE_BYTES {
            return text;
        }
        let start = text.split_at(text.floor_char_boundary(MAX_MESSAGE_BYTES)).0;
        start.rsplit_once(char::is_whitespace).map_or("", |(words, _)| words)
    }

    /// `text` with its credentials masked, and the fingerprints of the values that this hides.
    pub fn without_credentials<'a>(
        text: &'a str,
        salt: &[u8; 16],
    ) -> (Cow<'a, str>, Vec<Fingerprint>) {
        let Cow::Owned(masked) = mask_text(text) else { return (text.into(), Vec::new()) };
        let (kept, mut hidden) =
            (Message::new(Message::kept_part(&masked).into()), BTreeSet::new());
        each_word(
            text,
            |_| true,
            |word| {
                for value in
                    Normal::given_by(word).filter(|it| can_be_said(word) && !kept.gives(it))
                {
                    if hidden.len() < MAX_MASKED {
                        hidden.insert(Fingerprint::of(salt, &value));
                    }
                }
            },
        );
        (kept.text.into(), hidden.into_iter().collect())
    }

    /// What was said.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether `value` stands in it as whole words.
    pub fn gives(&self, value: &Normal<'_>) -> bool {
        let index = self.index.get_or_init(|| Index::of(&self.text));
        if value.form != Form::Text {
            return index.forms.contains(&*value.text);
        }
        let (wanted, text_at) =
            (value.text.as_bytes(), |start: &usize| longest_at(&self.text, *start));
        let first = index.starts.partition_point(|start| text_at(start) < wanted);
        let later = index.starts.iter().skip(first);
        let mut starts = later.take_while(|start| text_at(start).starts_with(wanted));
        can_be_said(&value.text) && starts.any(|start| index.ends.contains(&(start + wanted.len())))
    }
}

/// Small numbers and punctuation stand in nearly any text, by chance.
fn can_be_said(value: &str) -> bool {
    value.contains(char::is_alphabetic) || value.chars().filter(|it| it.is_numeric()).count() > 3
}

/// The most that a value which starts at `start` could take of `text`.
fn longest_at(text: &str, start: usize) -> &[u8] {
    let rest = text.as_bytes().get(start..).unwrap_or_default();
    rest.get(..MAX_VALUE_BYTES).unwrap_or(rest)
}

impl Index {
    fn of(text: &str) -> Index {
        let mut index = Index::default();
        let mut starts = Vec::new();
        for chunk in chunks(text) {
            // A password may start or end in any character.
            starts.push(chunk.start);
            index.ends.insert(chunk.end);
            for word in words_in(text, chunk) {
                let (first, last) = (starts_of(text, word.clone()), ends_of(text, word));
                for value in values_between(text, &first, &last) {
                    index.add_forms(value);
                }
                starts.extend(first);
                index.ends.extend(last);
            }
        }
        starts.dedup();
        let mut covered = 0;
        for &start in &starts {
            let rest = text.get(start..).unwrap_or_default();
            if start >= covered {
                covered = start + index.add_spaced_account(rest, start).unwrap_or(0);
            }
        }
        starts.sort_unstable_by_key(|start| longest_at(text, *start));
        Index { starts, ..index }
    }

    fn add_forms(&mut self, value: &str) {
        let formed = Normal::given_by(value).filter(|normal| normal.form != Form::Text);
        self.forms.extend(formed.map(|normal| Text::from(normal.text)));
    }

    /// Adds the longest account number that `rest` starts with, and gives its length.
    fn add_spaced_account(&mut self, rest: &str, start: usize) -> Option<usize> {
        // Each word of a table of small numbers would otherwise be tried at every length.
        let is_in_phone_number = |byte: &u8| byte.is_ascii_digit() || b" -()".contains(byte);
        let most = match rest.as_bytes() {
            [b'+', number @ ..] => {
                1 + number
                    .iter()
                    .take(MAX_ACCOUNT_BYTES)
                    .take_while(|it| is_in_phone_number(it))
                    .count()
            }
            [a, b, b'0'..=b'9', b'0'..=b'9', ..]
                if a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() =>
            {
                MAX_ACCOUNT_BYTES
            }
            _ => return None,
        };
        let lengths = (1..=most).rev().filter(|it| self.ends.contains(&(start + it)));
        let mut written = lengths.filter_map(|length| rest.get(..length));
        let account = written.find(|text| Normal::of(text).form == Form::Account)?;
        self.add_forms(account);
        Some(account.len())
    }
}

/// Calls `visit` with each word of `text` that `may_matter`, with and without its punctuation.
pub(super) fn each_word<'a>(
    text: &'a str,
    may_matter: impl Fn(&str) -> bool,
    mut visit: impl FnMut(&'a str),
) {
    for chunk in text.split_ascii_whitespace().filter(|chunk| may_matter(chunk)) {
        for word in words_in(chunk, 0..chunk.len()) {
            let (first, last) = (starts_of(chunk, word.clone()), ends_of(chunk, word));
            values_between(chunk, &first, &last).for_each(&mut visit);
        }
    }
}

fn values_between<'a>(
    text: &'a str,
    starts: &[usize],
    ends: &[usize],
) -> impl Iterator<Item = &'a str> {
    let spans = starts.iter().flat_map(move |start| ends.iter().map(move |end| *start..*end));
    let values = spans.filter_map(|span| text.get(span));
    values.filter(|value| (1..=MAX_VALUE_BYTES).contains(&value.len()))
}

/// Where each run of characters between spaces stands.
fn chunks(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split_inclusive(char::is_whitespace).filter_map(move |piece| {
        let chunk = start..start + piece.trim_end().len();
        start += piece.len();
        (!chunk.is_empty()).then_some(chunk)
    })
}

/// Where each word of one chunk stands. A link with a path is one word, whatever it holds.
fn words_in(text: &str, chunk: Range<usize>) -> Vec<Range<usize>> {
    let (offset, chunk) = (chunk.start, text.get(chunk).unwrap_or_default());
    let has_path = |span: &Range<usize>| chunk.get(span.clone()).is_some_and(|it| it.contains('/'));
    let mut links = links::spans(if chunk.contains('/') { chunk } else { "" }).filter(has_path);
    let mut link = links.next();

    let (mut words, mut start, mut last) = (Vec::new(), 0, ' ');
    let mut letters = chunk.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        if link.as_ref().is_some_and(|link| at >= link.end) {
            link = links.next();
        }
        let next = letters.peek().map_or(' ', |(_, next)| *next);
        let in_link = link.as_ref().is_some_and(|link| at > link.start);
        let in_number = letter == ',' && last.is_ascii_digit() && next.is_ascii_digit();
        let parts_words = ",;()[]{}<>\"`|".contains(letter) || is_wide_punctuation(letter);
        if !in_link && !in_number && (parts_words || starts_new_word(last, letter)) {
            words.push(offset + start..offset + at);
            start = if parts_words { at + letter.len_utf8() } else { at };
        }
        last = letter;
    }
    words.push(offset + start..offset + chunk.len());
    words.retain(|word| !word.is_empty());
    words
}

/// Where a value may start in a word: at its start, and after a quote or a sign such as `#`.
fn starts_of(text: &str, word: Range<usize>) -> Vec<usize> {
    let written = text.get(word.clone()).unwrap_or_default();
    let marks =
        written.char_indices().take(MAX_TRIMMED).take_while(|(_, it)| "'*#@$€£".contains(*it));
    let mut starts = vec![word.start];
    starts.extend(marks.map(|(at, mark)| word.start + at + mark.len_utf8()));
    // A label may be written with no space after it, as in `IBAN:GB29…` and `mailto:bo@…`.
    if let Some((label, value)) = written.split_once(':')
        && label.chars().all(char::is_alphabetic)
        && Normal::of(value.trim_end_matches('.')).form != Form::Text
    {
        starts.push(word.start + label.len() + 1);
    }
    starts
}

/// Where a value may end in a word: at its end, and before a full stop, a quote or an `'s`.
fn ends_of(text: &str, word: Range<usize>) -> Vec<usize> {
    let mut written = text.get(word.clone()).unwrap_or_default();
    let mut ends = vec![word.end];
    for _ in 0..MAX_TRIMMED {
        let owner = written.strip_suffix("'s").or(written.strip_suffix("’s"));
        let Some(shorter) = owner.or(written.strip_suffix(['.', ':', '!', '?', '\'', '’', '*']))
        else {
            break;
        };
        written = shorter;
        ends.push(word.start + written.len());
    }
    ends
}
