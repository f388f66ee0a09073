//! Changes a YAML or JSON text so that it says a larger value, and keeps the bytes that it has.

use std::ops::Range;

use subgrant::{Object, Text, Value};
use subgrant_core::rule::Key;

use super::Attempt;
use super::layout::{Layout, Part, Shape, from};
use super::version::items_of;
use crate::learn::write::scalar;

pub(super) const UNWRITABLE: &str =
    "the edit cannot be written into this file without changing more: make it by hand";

/// The longest line that is made.
const WIDTH: usize = 120;

struct Patch<'a> {
    text: &'a str,
    layout: &'a Layout,
    is_json: bool,
    newline: &'static str,
    changes: Vec<(Range<usize>, String)>,
}

/// `text`, which says `old`, edited to say `new`. The caller must check that it does.
pub(super) fn apply(text: &str, old: &Value, new: &Value) -> Attempt<String> {
    let body = text.trim_start_matches('\u{feff}');
    let layout = Layout::of(body).ok_or(UNWRITABLE)?;
    let newline = ["\r\n", "\n", "\r"].into_iter().find(|it| body.contains(it)).unwrap_or("\n");
    let is_json = Value::parse(body.as_bytes()).is_ok();
    let mut patch = Patch { text: body, layout: &layout, is_json, newline, changes: Vec::new() };
    patch.change(&layout.top, old, new)?;

    // The sort is stable, so an addition to an inner value stays before one to the outer.
    patch.changes.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut kept) = (text.strip_suffix(body).unwrap_or_default().to_owned(), 0);
    for (range, new) in &patch.changes {
        edited.extend([body.get(kept..range.start).ok_or(UNWRITABLE)?, new]);
        kept = range.end;
    }
    Ok(edited + from(body, kept))
}

impl Patch<'_> {
    fn change(&mut self, part: &Part, old: &Value, new: &Value) -> Attempt<()> {
        if old == new {
            return Ok(());
        }
        if self.layout.shared.contains(&part.anchor) {
            return Err(
                "its rule is inside an anchor, and an edit there would widen every alias of it \
                        too: make it by hand"
                    .into(),
            );
        }
        let alternatives = new.get(Key::AnyOf.as_str()).and_then(Value::as_array);
        if let Some([_, added]) = alternatives.filter(|it| it.first() == Some(old)) {
            self.wrap_in_any_of(part, added);
            return Ok(());
        }
        match (&part.shape, new) {
            (Shape::Map(members), Value::Object(new)) => {
                self.change_map(part, members, old, new)?
            }
            (Shape::List(items), Value::Array(new)) => {
                let old = items_of(old);
                for ((item, old), new) in items.iter().zip(old).zip(new) {
                    self.change(item, old, new)?;
                }
                let added = new.get(old.len()..).unwrap_or_default();
                let added: Vec<String> = added.iter().map(|item| self.flow(item)).collect();
                self.add_items(part, items, &added);
            }
            // Only this use of the anchor changes, and it still takes the other keys from there.
            (Shape::Alias, Value::Object(new)) => {
                let changed = new.iter().filter(|(key, value)| old.get(key) != Some(*value));
                let changed: Vec<String> = changed.map(|member| self.flow_member(member)).collect();
                self.insert(part.start, "{<<: ".into());
                self.insert(part.end, format!(", {}}}", changed.join(", ")));
            }
            (Shape::Empty, _) => {
                let has_colon = self.text.get(..part.start).is_some_and(|it| it.ends_with(':'));
                let colon = if has_colon { "" } else { ":" };
                self.insert(part.start, format!("{colon} {}", self.flow(new)));
            }
            (Shape::Alias | Shape::Scalar(_), _) => {
                self.changes.push((part.start..part.end, self.flow(new)));
            }
            (Shape::Map(_) | Shape::List(_), _) => return Err(UNWRITABLE.into()),
        }
        Ok(())
    }

    fn change_map(
        &mut self,
        part: &Part,
        members: &[(Part, Part)],
        old: &Value,
        new: &Object,
    ) -> Attempt<()> {
        let is_named =
            |key: &Part, name: &str| matches!(&key.shape, Shape::Scalar(it) if it == name);
        let mut added = Vec::new();
        for (name, value) in new.iter().filter(|(name, value)| old.get(name) != Some(*value)) {
            match members.iter().find(|(key, _)| is_named(key, name)) {
                Some((_, part)) => {
                    self.change(part, old.get(name).unwrap_or(&Value::Null), value)?
                }
                // It is new, or it came through `<<` and is now overridden.
                None => added.push((name, value)),
            }
        }
        if added.is_empty() {
            return Ok(());
        }
        // `"*"` reads as "all others", so it stays last.
        let last = members.iter().rfind(|(key, _)| !is_named(key, "*")).or(members.last());
        let last = last.map(|(key, value)| key.start..value.end);
        if part.is_bracketed {
            let added: Vec<String> = added.into_iter().map(|it| self.flow_member(it)).collect();
            self.add_in_brackets(part, last, &added);
            return Ok(());
        }
        let last = last.filter(|_| !part.is_in_flow).ok_or(UNWRITABLE)?;
        let indent = " ".repeat(self.column(last.start));
        let lines: String = added.into_iter().map(|it| self.block_member(it, &indent)).collect();
        self.insert(self.line_end(last.end), lines);
        Ok(())
    }

    fn add_items(&mut self, list: &Part, items: &[Part], added: &[String]) {
        let last = items.last().map(|last| last.start..last.end);
        if added.is_empty() {
            return;
        }
        if list.is_bracketed {
            return self.add_in_brackets(list, last, added);
        }
        let first = items.first().map_or(list.start, |first| first.start);
        let dash = self.text.get(..first).and_then(|before| before.rfind("- "));
        let indent = " ".repeat(self.column(dash.unwrap_or(list.start)));
        let lines = added.iter().map(|item| format!("{}{indent}- {item}", self.newline));
        self.insert(self.line_end(list.end), lines.collect());
    }

    /// Adds items or members after the one at `last`, laid out as that one is.
    fn add_in_brackets(&mut self, part: &Part, last: Option<Range<usize>>, added: &[String]) {
        let inline = added.join(", ");
        let Some(last) = last else { return self.insert(part.start + 1, inline) };
        let line = from(self.text, self.line_start(last.start));
        let indent = line.strip_suffix(line.trim_start_matches([' ', '\t'])).unwrap_or_default();
        let lines: Vec<String> =
            added.iter().map(|item| format!("{}{indent}{item}", self.newline)).collect();
        let lines = lines.join(",");

        let line_end = self.line_end(last.end);
        let rest = self.text.get(last.end..line_end).unwrap_or_default().trim_start();
        let after_comma = rest.strip_prefix(',').map(str::trim_start);
        let ends_line = after_comma.unwrap_or(rest).chars().next().is_none_or(|it| it == '#');
        let is_on_first_line = self.line_start(last.start) <= part.start;
        if is_on_first_line || !ends_line && self.column(last.end) + inline.len() < WIDTH - 10 {
            self.insert(last.end, format!(", {inline}"));
        } else if !ends_line {
            self.insert(last.end, format!(",{lines}"));
        } else if after_comma.is_some() {
            self.insert(line_end, format!("{lines},"));
        } else {
            // A comment stays with the item that it is about.
            self.insert(last.end, ",".into());
            self.insert(line_end, lines);
        }
    }

    /// Makes the rule at `part` the first of two alternatives.
    fn wrap_in_any_of(&mut self, part: &Part, added: &Value) {
        let (key, added) = (self.flow(&Key::AnyOf.as_str().into()), self.flow(added));
        let first_key = match &part.shape {
            Shape::Map(members) if !part.is_bracketed && !part.is_in_flow => members.first(),
            _ => None,
        };
        let Some((first_key, _)) = first_key else {
            self.insert(part.start, format!("{{{key}: ["));
            return self.insert(part.end, format!(", {added}]}}"));
        };
        let (lines, newline) = (first_key.start..self.line_end(part.end), self.newline);
        let item = format!("{newline}{}  - ", " ".repeat(self.column(lines.start)));
        let rule = self.text.get(lines.clone()).unwrap_or_default();
        // A file may mix CRLF with LF, and both end in the same byte.
        let end = if newline == "\r" { '\r' } else { '\n' };
        let rule = rule.replace(end, &format!("{end}    "));
        self.changes.push((lines, format!("{key}:{item}{rule}{item}{added}")));
    }

    /// A new line with one member, or several where one would be too long.
    fn block_member(&self, (key, value): (&Text, &Value), indent: &str) -> String {
        let line = format!("{}{indent}{}", self.newline, self.flow_member((key, value)));
        let Some(members) = value.as_object().filter(|_| line.len() > WIDTH) else { return line };
        let deeper = format!("{indent}  ");
        let lines: String = in_order(members).map(|it| self.block_member(it, &deeper)).collect();
        format!("{}{indent}{}:{lines}", self.newline, scalar(key))
    }

    fn flow_member(&self, (key, value): (&Text, &Value)) -> String {
        format!("{}: {}", self.flow(&key.into()), self.flow(value))
    }

    fn flow(&self, value: &Value) -> String {
        match value {
            Value::Array(items) => {
                let items: Vec<String> = items.iter().map(|item| self.flow(item)).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Object(members) => {
                let members: Vec<String> =
                    in_order(members).map(|it| self.flow_member(it)).collect();
                format!("{{{}}}", members.join(", "))
            }
            Value::String(text) if !self.is_json => scalar(text),
            other => other.to_string(),
        }
    }

    fn insert(&mut self, at: usize, text: String) {
        self.changes.push((at..at, text));
    }

    fn line_start(&self, at: usize) -> usize {
        self.text.get(..at).and_then(|before| before.rfind(['\n', '\r'])).map_or(0, |end| end + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        from(self.text, at).find(['\n', '\r']).map_or(self.text.len(), |length| at + length)
    }

    fn column(&self, at: usize) -> usize {
        at - self.line_start(at)
    }
}

/// The members as people write them, with `after` and `"*"` last.
fn in_order(members: &Object) -> impl Iterator<Item = (&Text, &Value)> {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|(key, _)| ["*", "after"].contains(&key.as_str()));
    members.into_iter()
}
