//! What a word or a variable holds: text, with marks for all that is not plain text.
//!
//! Beside the marks here, a value may hold `UNKNOWN`, `ONE`, `HOME` and `START`.

use super::{Refusal, Shell};
use crate::rule::shell::argument::{Argument, Form, HOME, ONE, START};
use crate::rule::shell::words::{UNKNOWN, Word};

/// A `*` that the shell will expand.
pub(super) const ANY: char = '\u{2}';
/// The gap between two words, or two items of an array.
pub(super) const GAP: char = '\u{3}';
/// The `{`, `,` and `}` that the shell will expand.
pub(super) const OPEN: char = '\u{4}';
pub(super) const COMMA: char = '\u{5}';
pub(super) const CLOSE: char = '\u{6}';

/// What is charged for a value beside its bytes.
const OVERHEAD: usize = 32;

/// Each value that something may have, as in the rounds of a loop.
pub(super) type Values = Vec<String>;

pub(super) fn unknown() -> Values {
    vec![UNKNOWN.into()]
}

pub(super) fn size(values: &[String]) -> usize {
    values.iter().map(|value| value.len() + OVERHEAD).sum()
}

/// The value for one round. A short list starts over.
pub(super) fn in_round(values: &[String], round: usize) -> Option<&str> {
    values.get(round.checked_rem(values.len())?).map(String::as_str)
}

/// `text` as a value, with nothing in it that could pass for a mark.
pub(super) fn literal(text: &str) -> String {
    text.replace(UNKNOWN, "\n").replace(|letter| letter <= CLOSE || letter == HOME, "_")
}

/// Whether it stands for one text, which is all there.
pub(super) fn is_exact(value: &str) -> bool {
    !value.contains([UNKNOWN, ANY, ONE])
}

/// The words of a value.
pub(super) fn fields(value: &str) -> impl Iterator<Item = &str> {
    value.split(GAP).filter(|field| !field.is_empty())
}

/// What becomes of a value that stands outside quotes.
pub(super) fn unquoted(value: &str) -> String {
    let mark = |letter| match letter {
        ' ' | '\t' | '\n' => GAP,
        '*' => ANY,
        '?' => ONE,
        other => other,
    };
    value.chars().map(mark).collect()
}

/// A value in a place where it is not split into words.
pub(super) fn as_text(value: &str) -> String {
    value.replace(GAP, " ")
}

/// A value as the text of a script, in which `start` stands for the folder that the line starts in.
pub(super) fn as_script(value: &str, start: &str) -> String {
    let text = as_text(value).replace(START, start).replace(HOME, "~");
    text.replace(ANY, "*").replace(ONE, "?")
}

/// The word that a program receives as `field`, where the line has `written`.
pub(super) fn word_of(field: &str, written: &Word) -> Word {
    let path = without_inner_folders(field).replace(ANY, "\0");
    let form = if field.contains(UNKNOWN) {
        if written.spreads { Form::Spread } else { Form::Variable }
    } else if is_exact(field) {
        Form::Literal
    } else {
        Form::Matches(vec![path.clone()])
    };
    let text = as_script(field, ".");
    Word {
        written: Word::exactly(&text.replace(UNKNOWN, "...")).written,
        text,
        spreads: form == Form::Spread,
        assigns: written.assigns,
        is_verbatim: false,
        value: Some(Argument { text: path.replace(ONE, "\0"), form }),
    }
}

/// In `/backup/$HOME`, the home folder is only some more names.
fn without_inner_folders(field: &str) -> String {
    let mut parts = field.split(HOME);
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let starts_path =
            path.is_empty() || path.ends_with(['=', ':', '@']) || path.ends_with("://");
        path.push(if starts_path { HOME } else { '_' });
        path.push_str(part);
    }
    path
}

impl Shell {
    /// Puts each of `ends` after each of `values`. Lists of one length most likely come from one
    /// loop, so those are paired.
    pub(super) fn append(&mut self, values: &mut Values, ends: &[String]) -> Result<(), Refusal> {
        if values.len().is_multiple_of(ends.len()) {
            let bytes: usize = ends.iter().map(|end| end.len() + 1).sum();
            self.spend(bytes.saturating_mul(values.len() / ends.len().max(1)))?;
            values.iter_mut().zip(ends.iter().cycle()).for_each(|(value, end)| *value += end);
        } else if !ends.is_empty() {
            self.spend(size(values).saturating_mul(ends.len()))?;
            self.spend(size(ends).saturating_mul(values.len()))?;
            let each =
                ends.iter().flat_map(|end| values.iter().map(move |it| format!("{it}{end}")));
            *values = each.collect();
        }
        Ok(())
    }

    /// `value` with a word for each choice of its braces.
    pub(super) fn without_braces(&mut self, value: &str) -> Result<String, Refusal> {
        let (mut waiting, mut chosen) = (Vec::from_iter(fields(value).map(String::from)), vec![]);
        waiting.reverse();
        while let Some(field) = waiting.pop() {
            // The first `}` closes a group that has no other inside it.
            let Some((start, after)) = field.split_once(CLOSE) else {
                chosen.push(field.replace(OPEN, "{").replace(COMMA, ","));
                continue;
            };
            let Some((before, group)) = start.rsplit_once(OPEN) else {
                self.spend(field.len())?;
                waiting.push(format!("{start}}}{after}"));
                continue;
            };
            for choice in choices(group).iter().rev() {
                self.spend(field.len() + OVERHEAD)?;
                waiting.push(format!("{before}{choice}{after}"));
            }
        }
        Ok(chosen.join(&GAP.to_string()))
    }
}

/// What `{group}` stands for. The ends of a range of numbers stand for all of it.
fn choices(group: &str) -> Vec<String> {
    let is_number = |text: &str| text.parse::<i64>().is_ok();
    match group.split_once("..") {
        _ if group.contains(COMMA) => group.split(COMMA).map(String::from).collect(),
        Some((from, to)) if is_number(from) && is_number(to) => vec![from.into(), to.into()],
        Some((from, to)) if from.len() == 1 && to.len() == 1 => vec![ONE.into()],
        _ => vec![format!("{{{group}}}")],
    }
}
