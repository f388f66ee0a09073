//! From the YAML parser's events to nodes: scalars' types, aliases, merge keys and the limits.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};
use subgrant_core::Text;
use subgrant_core::error::policy::{MAX_FAULTS, Position, Problem};
use subgrant_core::json::Value;
use subgrant_core::reason::quoted;

use super::document::{Kind, MAX_BYTES, MAX_NESTING, MAX_VALUES, Member, Node};

pub(super) fn parse(text: &str) -> Result<Node, Vec<Problem>> {
    let joined = join_surrogates(text);
    let mut builder = Builder {
        events: Parser::new_from_str(joined.as_deref().unwrap_or(text)),
        anchors: HashMap::new(),
        size: Size::default(),
        problems: Vec::new(),
    };
    match builder.stream() {
        Ok(top) if builder.problems.is_empty() => return Ok(top),
        Ok(_) => {}
        Err(mut problem) => {
            // The parser notices such a slip on its line, or on the next.
            let near = text.lines().skip((problem.at.line as usize).saturating_sub(2)).take(2);
            let mut words = near.flat_map(|line| line.split(' '));
            if let Some(cause) = words.clone().find_map(slip).or_else(|| words.find_map(unquoted)) {
                problem.message = format!("{} ({cause})", problem.message);
            }
            builder.problems.push(problem);
        }
    }
    Err(builder.problems)
}

/// JSON escapes a character beyond U+FFFF in two halves, which YAML does not allow.
fn join_surrogates(text: &str) -> Option<String> {
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return None;
    }
    serde_json::from_str::<serde::de::IgnoredAny>(text).ok()?;
    let (mut joined, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let pair = escape
            .get(..12)
            .and_then(|pair| serde_json::from_str::<char>(&format!("\"{pair}\"")).ok());
        let (written, after) = escape.split_at_checked(if pair.is_some() { 12 } else { 2 })?;
        joined.push_str(before);
        joined
            .push_str(&pair.map_or_else(|| written.into(), |c| format!("\\U{:08X}", u32::from(c))));
        rest = after;
    }
    Some(joined + rest)
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Node, Size)>,
    size: Size,
    /// Those that parsing can continue past.
    problems: Vec<Problem>,
}

/// How much there is, with aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl<'a> Builder<'a> {
    fn stream(&mut self) -> Result<Node, Problem> {
        let mut top = Node::null(Position { line: 1, column: 1 });
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(top),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, at) => match self.node(event, at, 0)? {
                    empty if empty.is_null() => {}
                    first if top.is_null() => top = first,
                    _ => return Err(Problem::new(at, "a second document starts here: keep one")),
                },
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Position), Problem> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(error)) => {
                let hint = if error.info().contains("anchor") {
                    " (text that starts with `*` or `&` needs quotes)"
                } else {
                    ""
                };
                let message = format!("this is not valid YAML or JSON: {}{hint}", error.info());
                Err(Problem::new(position(error.marker()), message))
            }
            None => Err(Problem::new(Position::default(), "the file ends too soon")),
        }
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Node, Problem> {
        let before = self.size;
        self.size.depth = 0;
        self.grow(Size { values: 1, bytes: 0, depth }, at)?;
        let (anchor, kind) = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (node, size) = known.ok_or(Problem::new(at, "an alias cannot hold itself"))?;
                self.grow(Size { depth: depth + size.depth, ..size }, at)?;
                (0, node.kind)
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.grow(Size { values: 0, bytes: text.len(), depth }, at)?;
                let is_text =
                    self.is_tagged(tag.as_deref(), "str", at) || style != ScalarStyle::Plain;
                if let Some(cause) = slip(&text).filter(|_| !is_text) {
                    self.note(at, format!("{cause}: fix it, or put the text in quotes"));
                }
                (anchor, if is_text { string(&text) } else { plain(&text) })
            }
            Event::SequenceStart(anchor, tag) => {
                self.is_tagged(tag.as_deref(), "seq", at);
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => break (anchor, Kind::List(items.into())),
                        (event, at) => items.push(self.value(event, at, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(anchor, tag) => {
                self.is_tagged(tag.as_deref(), "map", at);
                (anchor, Kind::Map(self.mapping(depth + 1)?.into()))
            }
            _ => return Err(Problem::new(at, "expected a value")),
        };
        let node = Node { at, kind };
        if anchor != 0 {
            let size = Size {
                values: self.size.values - before.values,
                bytes: self.size.bytes - before.bytes,
                depth: self.size.depth - depth,
            };
            self.anchors.insert(anchor, (node.clone(), size));
        }
        self.size.depth = self.size.depth.max(before.depth);
        Ok(node)
    }

    /// A node that is not a key, so that its type matters.
    fn value(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Node, Problem> {
        let node = self.node(event, at, depth)?;
        if node.scalar() == Some(&Value::Opaque) {
            self.note(
                at,
                "this number is too large to hold exactly: put it in quotes if it is an id",
            );
        }
        Ok(node)
    }

    fn mapping(&mut self, depth: usize) -> Result<Vec<Member>, Problem> {
        let (mut members, mut merged) = (Vec::new(), Vec::new());
        let mut lines: HashMap<Text, u32> = HashMap::new();
        loop {
            let (event, at) = self.next()?;
            if event == Event::MappingEnd {
                break;
            }
            let is_merge =
                matches!(&event, Event::Scalar(key, ScalarStyle::Plain, ..) if key == "<<");
            let key = match self.node(event, at, depth)?.kind {
                Kind::Scalar(Value::String(key), _) | Kind::Scalar(_, key) => key,
                _ => return Err(Problem::new(at, "a key must be text, not a list or a mapping")),
            };
            let (event, value_at) = self.next()?;
            let mut value = self.value(event, value_at, depth)?;
            if value.is_null() {
                // The parser places an empty value at whatever follows it.
                value.at = at;
            }
            if let Some(first) = lines.insert(key.clone(), at.line) {
                self.note(
                    at,
                    format!("the key {} is repeated: it is on line {first} too", quoted(&key)),
                );
            } else if !is_merge {
                members.push(Member { key, at, value });
            } else if !value.is_null()
                && value.items().iter().all(|n| matches!(n.kind, Kind::Map(_)))
            {
                merged.extend(value.items().iter().flat_map(Node::members).cloned());
            } else {
                self.note(at, "`<<` takes a mapping, or a list of mappings");
            }
        }
        let mut taken = HashSet::new();
        merged
            .retain(|member| !lines.contains_key(&member.key) && taken.insert(member.key.clone()));
        members.append(&mut merged);
        Ok(members)
    }

    fn grow(&mut self, by: Size, at: Position) -> Result<(), Problem> {
        self.size.values += by.values;
        self.size.bytes += by.bytes;
        self.size.depth = self.size.depth.max(by.depth);
        let limit = if self.size.depth > MAX_NESTING {
            format!("{MAX_NESTING} levels of nesting")
        } else if self.size.values > MAX_VALUES {
            format!("{MAX_VALUES} values, with aliases expanded")
        } else if self.size.bytes > MAX_BYTES {
            format!("{} MiB of text, with aliases expanded", MAX_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Problem::new(at, format!("the file passes the limit of {limit}")))
    }

    /// Whether there is a tag. Any but the one that restates the node's kind is refused.
    fn is_tagged(&mut self, tag: Option<&Tag>, kind: &str, at: Position) -> bool {
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema() || tag.suffix != kind) {
            self.note(at, "YAML tags are not supported (text that starts with `!` needs quotes)");
        }
        tag.is_some()
    }

    fn note(&mut self, at: Position, message: impl Into<String>) {
        if self.problems.len() < MAX_FAULTS {
            self.problems.push(Problem::new(at, message));
        }
    }
}

/// The type of an unquoted scalar. Only an ordinary decimal is a number, so `no`, `on`, `010`,
/// `0x1F`, `+15550100` and `12:30` stay the text that was written.
fn plain(text: &str) -> Kind {
    let value = match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ if !text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => return string(text),
        _ => match text.parse::<serde_json::Number>() {
            Ok(number) => serde_json::Value::Number(number).into(),
            Err(_) => return string(text),
        },
    };
    Kind::Scalar(value, text.into())
}

/// What YAML would take for part of an unquoted text, though its author meant it as syntax.
fn slip(text: &str) -> Option<&'static str> {
    if text.starts_with("//") || text.starts_with("/* ") {
        Some("a comment starts with `#`")
    } else if text.starts_with(['“', '”', '„', '‘', '’']) {
        Some("a curly quote is not a quote")
    } else {
        text.contains('\u{a0}').then_some("a no-break space is not a space")
    }
}

/// Inside `[...]` or `{...}`, YAML takes a variable's braces for its own.
fn unquoted(word: &str) -> Option<&'static str> {
    let (before, _) = word.split_once("${")?;
    (!before.contains(['"', '\''])).then_some("text with a variable in it needs quotes")
}

fn string(text: &str) -> Kind {
    Kind::Scalar(Value::String(text.into()), Text::default())
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line() as u32, column: marker.col() as u32 + 1 }
}
