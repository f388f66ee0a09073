//! Values in a result that only repeat the call's own arguments.
//!
//! A model chooses the arguments. Were an echo to count, it could have any address vouched for by
//! searching for it. A tool may tidy what it repeats, so only letters and digits are compared.

use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use crate::json::Value;

/// A shorter value is found inside longer words by chance, so it must be a whole one.
const SHORTEST_PART: usize = 6;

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
        let unescaped = htmlize::unescape(text);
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
    pub(super) fn include(&self, value: &str) -> bool {
        if self.letters.is_empty() {
            return false;
        }
        let letters = letters_of(value);
        if letters.len() < SHORTEST_PART {
            return self.short.contains(&letters);
        }
        self.letters.contains(&letters)
    }
}

fn letters_of(text: &str) -> String {
    if text.is_ascii() {
        let letters = text.chars().filter(char::is_ascii_alphanumeric);
        return letters.map(|letter| letter.to_ascii_lowercase()).collect();
    }
    text.nfkd().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
