//! Values in a result that only repeat the call's own arguments.
//!
//! A model chooses the arguments. Were an echo to count, it could have any address vouched for by
//! searching for it. A tool may tidy what it repeats, so only letters and digits are compared.

use std::borrow::Cow;

use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::normal::{Form, Normal};
use crate::json::Value;

/// A shorter value is found inside longer words by chance, so it must be a whole one.
const SHORTEST_PART: usize = 6;

/// How many of a phone number's last digits are the same however it is written.
const LOCAL_DIGITS: usize = 7;

/// The letters and digits of one call's arguments.
#[derive(Default)]
pub(super) struct Echoes {
    letters: String,
    /// Each short word, and each short argument.
    short: HashSet<String>,
}

impl Echoes {
    pub(super) fn of(args: &Value) -> Echoes {
        let mut echoes = Echoes::default();
        match args {
            // The names of the arguments are the tool's. Those further in may be the model's.
            Value::Object(named) => named.values().for_each(|value| echoes.add(value)),
            other => echoes.add(other),
        }
        echoes
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(text),
            Value::Number(_) => self.add_text(&value.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(members) => {
                members.keys().for_each(|name| self.add_text(name));
                members.values().for_each(|member| self.add(member));
            }
            Value::Null | Value::Bool(_) | Value::Opaque => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        let unescaped = htmlize::unescape(without_json_escapes(text));
        let decoded = percent_decode_str(&unescaped).decode_utf8_lossy();
        for reading in [text].into_iter().chain((decoded != text).then_some(&*decoded)) {
            self.letters.push_str(&letters_of(reading));
            let parts = reading.split(|letter: char| !letter.is_alphanumeric());
            let words = parts.chain(reading.split_whitespace()).chain([reading]).map(letters_of);
            self.short.extend(words.filter(|word| word.len() < SHORTEST_PART));
        }
    }

    /// How many bytes each call of [`Echoes::include`] reads.
    pub(super) fn size(&self) -> usize {
        self.letters.len()
    }

    /// Whether `value` stands in the arguments.
    pub(super) fn include(&self, value: &Normal<'_>) -> bool {
        if self.letters.is_empty() && self.short.is_empty() {
            return false;
        }
        let holds = |part: &str| self.letters.contains(&letters_of(part));
        match value.form {
            // A tool may add the country's code, and drop the 0 that stood in its place.
            Form::Account if value.text.starts_with('+') => {
                let local = value.text.len().saturating_sub(LOCAL_DIGITS);
                holds(value.text.get(local..).unwrap_or_default())
            }
            Form::Address | Form::Account => holds(&value.text),
            // A tool may add or drop the scheme, `www.` or the port, so only the rest is compared.
            Form::Link => {
                let rest = value.text.split_once("://").map_or("", |(_, rest)| rest);
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                let host = authority.split(':').next().unwrap_or(authority);
                holds(host.trim_start_matches("www.")) && holds(path)
            }
            Form::Text => match letters_of(&value.text) {
                letters if letters.len() < SHORTEST_PART => self.short.contains(&letters),
                letters => self.letters.contains(&letters),
            },
        }
    }
}

/// The letters that `text` has once it is read as JSON, as a result that repeats it would be.
///
/// It may be only a piece of some JSON, which no parser would take.
fn without_json_escapes(text: &str) -> Cow<'_, str> {
    let Some((start, rest)) = text.split_once('\\') else { return text.into() };
    let mut units: Vec<u16> = start.encode_utf16().collect();
    for piece in rest.split('\\') {
        let digits = piece.strip_prefix('u').and_then(|digits| digits.get(..4));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let after = match unit {
            Some(_) => piece.get(5..),
            None => piece.strip_prefix(['b', 'f', 'n', 'r', 't']),
        };
        units.push(unit.unwrap_or(b' '.into()));
        units.extend(after.unwrap_or(piece).encode_utf16());
    }
    String::from_utf16_lossy(&units).into()
}

fn letters_of(text: &str) -> String {
    if text.is_ascii() {
        let letters = text.chars().filter(char::is_ascii_alphanumeric);
        return letters.map(|letter| letter.to_ascii_lowercase()).collect();
    }
    text.nfkd().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
