//! The variables that a line sets, and what `${name%.*}` and its kin make of them.

use super::value::{self, GAP, Values, fields, is_exact, unknown};
use super::word::{Piece, Source};
use super::{Refusal, Shell};
use crate::rule::shell::argument::HOME;
use crate::rule::shell::folders::{Folders, joined};
use crate::rule::shell::pattern::wildcard;
use crate::rule::shell::programs::lists;
use crate::rule::shell::words::UNKNOWN;

/// The variable that holds the arguments of a script or a function, as an array.
pub(super) const ARGUMENTS: &str = "@";

/// A longer value is no path, and is not trimmed.
const MAX_TRIMMED_BYTES: usize = 256;

impl Shell {
    pub(super) fn variable(&mut self, name: &str) -> Result<(Values, Source), Refusal> {
        let place = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let name = if place.is_some() || name == "*" { ARGUMENTS } else { name };
        if let Some(values) = self.variables.get(name).cloned() {
            self.spend(value::size(&values))?;
            let picked = place.map(|at| values.iter().map(|all| item(all, at)).collect());
            return Ok((picked.unwrap_or(values), Source::Variable));
        }
        let values = match name {
            "HOME" => vec![HOME.into()],
            "IFS" => vec![" ".into()],
            "PWD" => self.paths_of(&self.here),
            "OLDPWD" => self.paths_of(&self.before),
            "CLAUDE_PROJECT_DIR" => vec![self.start.into()],
            _ => return Ok((unknown(), Source::Text)),
        };
        Ok((values, Source::Expansion))
    }

    pub(super) fn paths_of(&self, folders: &Folders) -> Values {
        let paths = folders.paths().unwrap_or(vec![""]).into_iter();
        paths
            .map(|it| if it.is_empty() { self.start.into() } else { joined(self.start, it) })
            .collect()
    }

    /// Follows a `name=value`. Unless it `is_sure` to hold from here on, the old values stay too.
    pub(super) fn assign(&mut self, piece: &Piece, is_sure: bool) -> Result<(), Refusal> {
        let (target, written) = piece.word.written.split_once('=').unwrap_or_default();
        let name = target.trim_end_matches('+');
        let after_sign = |all: &String| all.split_once('=').unwrap_or_default().1.to_owned();
        let mut values: Values = piece.values.iter().map(after_sign).collect();
        // Arithmetic and prompts expand the text that a variable holds.
        for code in values.iter().filter(|value| written.starts_with('\'') && value.contains("$("))
        {
            self.script(code)?;
        }
        if name != target {
            let mut old = self.variable(name)?.0;
            self.append(&mut old, &values)?;
            values = old;
        }
        // A value that is built on the old one has taken that in.
        let grows = name != target || written.contains('$') && written.contains(name);
        if grows || is_sure && !self.has_branched && self.depth == 0 {
            self.set(name, values)
        } else {
            self.add(name, values)
        }
    }

    pub(super) fn set(&mut self, name: &str, values: Values) -> Result<(), Refusal> {
        self.spend(value::size(&values))?;
        self.variables.insert(name.into(), if values.is_empty() { unknown() } else { values });
        Ok(())
    }

    fn add(&mut self, name: &str, mut values: Values) -> Result<(), Refusal> {
        let (old, source) = self.variable(name)?;
        if source != Source::Text {
            values.extend(old);
            values.sort();
            values.dedup();
        }
        self.set(name, values)
    }

    /// Follows `read` or `mapfile`, which split `input` at `separators` or else at blanks.
    pub(super) fn read_into(
        &mut self,
        words: &[&str],
        input: &[String],
        separators: Option<&str>,
    ) -> Result<(), Refusal> {
        let Some((command, rest)) = words.split_first() else { return Ok(()) };
        let takes_value =
            |option: &str| option.starts_with('-') && option.ends_with(['d', 'n', 'p', 'u']);
        let before = words.iter().zip(rest);
        let names = before.filter(|(before, word)| !word.starts_with('-') && !takes_value(before));
        let mut names: Vec<&str> = names.map(|(_, word)| *word).collect();
        if names.is_empty() {
            names.push(if *command == "read" { "REPLY" } else { "MAPFILE" });
        }
        let is_gap = |letter: char| separators.unwrap_or(" \t").contains(letter);
        let is_array = rest.iter().any(|word| word.starts_with('-') && word.ends_with('a'));
        for (at, name) in names.iter().enumerate() {
            self.spend(value::size(input))?;
            let lines = input.iter().flat_map(|text| text.lines());
            let values = if lists("mapfile readarray", command) {
                input.iter().map(|text| text.replace('\n', &GAP.to_string())).collect()
            } else if is_array {
                lines.map(|line| line.replace(is_gap, &GAP.to_string())).collect()
            } else {
                let part =
                    |line: &str| line.trim().splitn(names.len(), is_gap).nth(at).map(String::from);
                lines.map(|line| part(line).unwrap_or(UNKNOWN.into())).collect()
            };
            self.set(name, values)?;
        }
        Ok(())
    }

    /// What `${name<operator>}` gives, where `name` has `values`.
    pub(super) fn operate(
        &mut self,
        name: &str,
        values: &[String],
        operator: &str,
    ) -> Result<Values, Refusal> {
        let mut values = self.copy(values)?;
        let mut operator = operator;
        if let Some((index, rest)) = operator.strip_prefix('[').and_then(|it| it.split_once(']')) {
            operator = rest;
            values = match index.parse() {
                Ok(at) => values.iter().map(|all| item(all, at)).collect(),
                Err(_) if lists("@ *", index) => values,
                Err(_) => values.iter().flat_map(|all| fields(all)).map(String::from).collect(),
            };
        }
        let (sign, word) = operator.trim_start_matches(':').split_at_checked(1).unwrap_or_default();
        let word = word.strip_prefix('~').map_or(word.into(), |rest| format!("{HOME}{rest}"));
        match sign {
            _ if operator.is_empty() => {}
            "?" => {}
            "+" => values = vec![word],
            "-" | "=" => {
                if values.iter().any(|value| value.is_empty() || value.starts_with(UNKNOWN)) {
                    values.retain(|value| !value.is_empty());
                    values.push(word);
                }
                if sign == "=" {
                    self.set(name, values.clone())?;
                }
            }
            _ => {
                for value in &mut values {
                    // With a wildcard, the result is not what the changed wildcard would match.
                    let is_plain = is_exact(value) && value.len() <= MAX_TRIMMED_BYTES;
                    self.spend(operator.len() * if is_plain { value.len().pow(2) / 8 } else { 1 })?;
                    let changed = is_plain.then(|| edited(value, operator)).flatten();
                    *value = changed.unwrap_or(UNKNOWN.into());
                }
            }
        }
        Ok(if values.is_empty() { unknown() } else { values })
    }
}

fn item(array: &str, at: usize) -> String {
    let is_unknown = array.starts_with(UNKNOWN);
    fields(array).nth(at).filter(|_| at == 0 || !is_unknown).unwrap_or("\0").into()
}

/// `value` after an operator such as `%.js`, `/a/b` or `:0:4`.
fn edited(value: &str, operator: &str) -> Option<String> {
    let (sign, rest) = operator.split_at_checked(1).filter(|_| !operator.contains(UNKNOWN))?;
    let (is_doubled, pattern) = rest.strip_prefix(sign).map_or((false, rest), |it| (true, it));
    let fits = |text: &str| {
        let same = |wanted: &u8, byte: &u8| wanted == byte || *wanted == b'?';
        wildcard(pattern.as_bytes(), text.as_bytes(), |byte| *byte == b'*', same)
    };
    let mut cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    Some(match (sign, is_doubled) {
        ("#", false) => cuts.find(|(start, _)| fits(start)).map_or(value, |cut| cut.1).into(),
        ("#", true) => cuts.rfind(|(start, _)| fits(start)).map_or(value, |cut| cut.1).into(),
        ("%", false) => cuts.rfind(|(_, end)| fits(end)).map_or(value, |cut| cut.0).into(),
        ("%", true) => cuts.find(|(_, end)| fits(end)).map_or(value, |cut| cut.0).into(),
        (",", _) => value.to_lowercase(),
        ("^", _) => value.to_uppercase(),
        ("/", _) => {
            let (old, new) = pattern.split_once('/').unwrap_or((pattern, ""));
            if old.is_empty() || old.contains(['*', '?', '[', '#', '%']) {
                return None;
            }
            value.replacen(old, new, if is_doubled { usize::MAX } else { 1 })
        }
        (":", _) => {
            let (from, length) = rest.split_once(':').unzip();
            let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
            value.chars().skip(from.unwrap_or(rest).parse().ok()?).take(length).collect()
        }
        _ => return None,
    })
}
