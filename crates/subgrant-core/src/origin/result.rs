//! Reading a tool's result. What comes out is fingerprints, and never the result's text.

use std::collections::{BTreeMap, BTreeSet};

use super::echo::Echoes;
use super::normal::{self, Form, Normal};
use super::{Fingerprint, ResultField, words};
use crate::Text;
use crate::json::Value;

/// The most values that the vouching fields of one result may hold. With more, it vouches for none.
pub const MAX_VALUES_IN_A_RESULT: usize = 100_000;

/// The longest JSON text that is parsed.
const MAX_JSON_BYTES: usize = 16 << 20;

/// The most bytes that looking for echoes may read: the arguments, once for each value.
const MAX_ECHO_WORK: usize = 100 << 20;

/// How much of a result is searched for addresses, links and account numbers, and how many are kept.
const MAX_SEARCHED_BYTES: usize = 256 << 10;
const MAX_SEEN: usize = 256;

/// What observing keeps of one result: fields, values in all, and the bytes in a short value.
const MAX_FIELDS: usize = 128;
const MAX_FIELD_VALUES: usize = 2000;
const MAX_SHORT_BYTES: usize = 256;

/// What a run wants to know of one tool's results.
#[derive(Clone, Copy, Debug)]
pub struct Interest<'a> {
    /// The fields that vouch, by source.
    pub vouches: Option<&'a BTreeMap<Text, Vec<ResultField>>>,
    /// Whether a hold may have to say where a value was seen.
    pub explains: bool,
    /// Whether `learn` may read the run.
    pub observes: bool,
}

/// What a result held. Each list is sorted, and has no repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The values that it vouches for, by source.
    pub vouched: BTreeMap<Text, Vec<Fingerprint>>,
    /// Other addresses, links and account numbers in it. These only explain a hold.
    pub seen: Vec<Fingerprint>,
    /// In observe mode, the short values of each field.
    pub fields: BTreeMap<Text, Vec<Fingerprint>>,
    /// The paths at or below which `fields` left something out, so that a replay need not guess.
    pub fields_cut: Vec<Text>,
}

impl Findings {
    /// Reads the `result` of a call with these `args`, in the run with this salt.
    pub fn of(result: &Value, args: &Value, interest: Interest<'_>, salt: &[u8; 16]) -> Findings {
        let json = result.as_str().filter(|text| text.len() <= MAX_JSON_BYTES);
        // Text such as `1.50` stays text, since as a number it would be spelled in another way.
        let json = json.filter(|text| text.trim_start().starts_with(['{', '[', '"']));
        let parsed = json.and_then(|text| Value::parse(text.as_bytes()).ok());
        let result = parsed.as_ref().unwrap_or(result);
        let reader = Reader { salt, echoes: Echoes::of(args) };

        let mut findings = Findings::default();
        let mut vouching = Vec::new();
        // What an argument that is not plain holds is unknown, so any value could be its echo.
        if let Some(vouches) = interest.vouches.filter(|_| args.is_plain()) {
            findings.vouched = reader.vouched(result, vouches, &mut vouching).unwrap_or_default();
        }
        if interest.explains {
            findings.seen = reader.seen(result, vouching);
        }
        if interest.observes && args.is_plain() {
            reader.add_fields(result, &mut findings);
        }
        findings
    }

    /// Whether there is nothing to record.
    pub fn is_empty(&self) -> bool {
        self.vouched.is_empty()
            && self.seen.is_empty()
            && self.fields.is_empty()
            && self.fields_cut.is_empty()
    }
}

struct Reader<'a> {
    salt: &'a [u8; 16],
    echoes: Echoes,
}

impl Reader<'_> {
    /// None if the result is past a bound. `all` gets the values of the vouching fields.
    fn vouched<'v>(
        &self,
        result: &'v Value,
        vouches: &BTreeMap<Text, Vec<ResultField>>,
        all: &mut Vec<&'v Value>,
    ) -> Option<BTreeMap<Text, Vec<Fingerprint>>> {
        let mut vouched = BTreeMap::new();
        for (source, fields) in vouches {
            let first = all.len();
            for field in fields {
                field.collect(result, all);
                if all.len() > MAX_VALUES_IN_A_RESULT || !self.can_afford(all.len()) {
                    all.clear();
                    return None;
                }
            }
            let prints = self.fingerprints(all.get(first..)?);
            if !prints.is_empty() {
                vouched.insert(source.clone(), prints);
            }
        }
        Some(vouched)
    }

    fn can_afford(&self, values: usize) -> bool {
        values.saturating_mul(self.echoes.size()) <= MAX_ECHO_WORK
    }

    /// The fingerprints of those `values` that are no echo.
    fn fingerprints(&self, values: &[&Value]) -> Vec<Fingerprint> {
        let mut prints = Vec::with_capacity(values.len());
        for text in values.iter().filter_map(|value| normal::text_of(value)) {
            let given: Vec<Normal<'_>> = Normal::given_by(&text).collect();
            if !given.first().is_some_and(|normal| self.echoes.include(normal)) {
                prints.extend(given.iter().map(|normal| Fingerprint::of(self.salt, normal)));
            }
        }
        sorted(prints)
    }

    /// The addresses, links and account numbers in `result`, apart from those in `vouching` fields.
    fn seen(&self, result: &Value, vouching: Vec<&Value>) -> Vec<Fingerprint> {
        let vouching: foldhash::HashSet<*const Value> =
            vouching.into_iter().map(std::ptr::from_ref).collect();
        let (mut prints, mut room, mut waiting) = (Vec::new(), MAX_SEARCHED_BYTES, vec![result]);
        let mut tried = 0;
        while let Some(value) = waiting.pop().filter(|_| room > 0 && prints.len() < MAX_SEEN) {
            room -= 1;
            match value {
                Value::Array(items) => waiting.extend(items.iter().rev()),
                Value::Object(members) => waiting.extend(members.values()),
                Value::String(text) if !vouching.contains(&std::ptr::from_ref(value)) => {
                    let text = text.split_at(text.floor_char_boundary(room)).0;
                    room -= text.len();
                    words::each_word(text, may_have_form, |word| {
                        for value in Normal::given_by(word).filter(|it| it.form != Form::Text) {
                            // An echo is not kept, but looking for it reads the arguments.
                            tried += 1;
                            let has_room = prints.len() < MAX_SEEN && self.can_afford(tried);
                            if has_room && !self.echoes.include(&value) {
                                prints.push(Fingerprint::of(self.salt, &value));
                            }
                        }
                    });
                }
                _ => {}
            }
        }
        sorted(prints)
    }

    /// Adds the values of each field of `result` that holds only short ones.
    fn add_fields(&self, result: &Value, findings: &mut Findings) {
        if !self.can_afford(MAX_FIELD_VALUES) {
            return findings.fields_cut.push(".".into());
        }
        let mut found = Fields::default();
        gather_fields(result, &mut String::new(), &mut found);
        let Fields { mut values, is_cut } = found;
        let is_short = |value: &&Value| {
            value.as_str().is_none_or(|text| text.len() <= MAX_SHORT_BYTES && !text.contains('\n'))
        };
        let long = values.extract_if(.., |_, values| !values.iter().all(is_short));
        let mut cut: BTreeSet<Text> = long.map(|(field, _)| field).collect();
        cut.extend(is_cut.then(|| ".".into()));
        // Each field gets a like share, so that a long list does not hide the others.
        let share = MAX_FIELD_VALUES / values.len().max(1);
        for (field, mut values) in values {
            if values.len() > share {
                values.truncate(share);
                cut.insert(field.clone());
            }
            findings.fields.insert(field, self.fingerprints(&values));
        }
        findings.fields_cut = cut.into_iter().collect();
    }
}

/// The texts and numbers of a result, by their field.
#[derive(Default)]
struct Fields<'a> {
    values: BTreeMap<Text, Vec<&'a Value>>,
    /// Whether a field was left out, for being too deep or one too many.
    is_cut: bool,
}

/// A quick test that nearly all ordinary words fail.
fn may_have_form(word: &str) -> bool {
    let inner = word.as_bytes().split_last().map_or(&[][..], |(_, inner)| inner);
    let is_dot_in_name = |pair: &[u8; 2]| pair[0] == b'.' && pair[1].is_ascii_alphabetic();
    let has_long_number = || {
        let mut runs = inner.split(|byte| !byte.is_ascii_alphanumeric());
        runs.any(|run| run.len() >= 10 && run.iter().any(u8::is_ascii_digit))
    };
    word.len() > 3
        && (inner.array_windows().any(is_dot_in_name) || word.len() > 10 && has_long_number())
}

/// Adds each text and number in `value` to `found`, under the path that `vouches` would give it.
fn gather_fields<'a>(value: &'a Value, path: &mut String, found: &mut Fields<'a>) {
    let length = path.len();
    match value {
        Value::Array(items) => {
            path.push_str("[]");
            items.iter().for_each(|item| gather_fields(item, path, found));
        }
        Value::Object(members) => {
            for (name, member) in members.iter() {
                // A name such as an address is data, and no field's name.
                let is_letter = |letter: char| letter.is_alphanumeric() || "_-$".contains(letter);
                let is_name = (1..=64).contains(&name.len()) && name.chars().all(is_letter);
                path.extend([if length == 0 { "" } else { "." }, if is_name { name } else { "*" }]);
                if path.matches('.').count() < 8 {
                    gather_fields(member, path, found);
                } else {
                    found.is_cut = true;
                }
                path.truncate(length);
            }
        }
        Value::String(_) | Value::Number(_) => {
            let field = if path.is_empty() { "." } else { path.as_str() };
            if let Some(values) = found.values.get_mut(field) {
                values.push(value);
            } else if found.values.len() < MAX_FIELDS {
                found.values.insert(field.into(), vec![value]);
            } else {
                found.is_cut = true;
            }
        }
        Value::Null | Value::Bool(_) | Value::Opaque => {}
    }
    path.truncate(length);
}

fn sorted(mut prints: Vec<Fingerprint>) -> Vec<Fingerprint> {
    prints.sort_unstable();
    prints.dedup();
    prints
}
