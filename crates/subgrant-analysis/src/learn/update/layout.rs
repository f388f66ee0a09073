//! Where each value of a YAML or JSON text starts and ends, and the style that it is written in.

use std::collections::HashSet;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span};

pub(super) struct Layout {
    pub(super) top: Part,
    /// The anchors that some alias refers to.
    pub(super) shared: HashSet<usize>,
}

/// One value. Its bytes leave out its anchor, and any comment after it.
pub(super) struct Part {
    pub(super) start: usize,
    pub(super) end: usize,
    /// The parser's number for its anchor, or zero.
    pub(super) anchor: usize,
    /// Whether it has brackets of its own.
    pub(super) is_bracketed: bool,
    /// Whether it stands inside another's brackets.
    pub(super) is_in_flow: bool,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    /// Nothing is written.
    Empty,
    Alias,
    Scalar(String),
    List(Vec<Part>),
    /// Each key with its value.
    Map(Vec<(Part, Part)>),
}

struct Locator<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    shared: HashSet<usize>,
}

impl Layout {
    /// The layout of `text`, which has loaded as a policy and has no byte-order mark.
    pub(super) fn of(text: &str) -> Option<Layout> {
        // YAML refuses JSON's surrogate pairs. Only places matter here, so others of that length serve.
        let text = &text.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
        let events: Vec<_> = Parser::new_from_str(text).collect::<Result<_, _>>().ok()?;
        let ends = text.match_indices(['\n', '\r']).map(|(at, _)| at);
        let ends = ends.filter(|at| !from(text, *at).starts_with("\r\n"));
        let line_starts = [0].into_iter().chain(ends.map(|at| at + 1)).collect();
        let mut locator =
            Locator { text, line_starts, events: events.into_iter(), shared: HashSet::new() };
        let first = locator.events.find(|(event, _)| matches!(event, Event::MappingStart(..)))?;
        let top = locator.part(first, false)?;
        Some(Layout { top, shared: locator.shared })
    }
}

impl<'a> Locator<'a> {
    /// The parser's ends take in the comments that follow, so most ends are found from the text.
    fn part(&mut self, (event, span): (Event<'a>, Span), is_in_flow: bool) -> Option<Part> {
        let start = self.past_properties(self.offset(&span.start)?);
        let opens = |bracket| from(self.text, start).starts_with(bracket);
        let (is_list, is_map) = (opens('['), opens('{'));
        let mut part = Part {
            start,
            end: start,
            anchor: 0,
            is_bracketed: false,
            is_in_flow,
            shape: Shape::Empty,
        };
        match event {
            Event::Alias(anchor) => {
                self.shared.insert(anchor);
                (part.end, part.shape) = (self.offset(&span.end)?, Shape::Alias);
            }
            Event::Scalar(text, ScalarStyle::Plain, ..) if text.is_empty() => {}
            Event::Scalar(text, ScalarStyle::Plain, ..)
                if text == "~" && !from(self.text, start).starts_with('~') => {}
            Event::Scalar(text, style, anchor, _) => {
                part.end = match style {
                    ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => {
                        self.past_quotes(start)?
                    }
                    _ => self.text.get(..self.offset(&span.end)?)?.trim_end().len(),
                };
                (part.anchor, part.shape) = (anchor, Shape::Scalar(text.to_string()));
            }
            Event::SequenceStart(anchor, _) => {
                let items = self.children(is_in_flow || is_list)?;
                part.end = items.last().map_or(start + 1, |last| last.end);
                (part.anchor, part.is_bracketed, part.shape) =
                    (anchor, is_list, Shape::List(items));
            }
            Event::MappingStart(anchor, _) => {
                let mut children = self.children(is_in_flow || is_map)?.into_iter();
                let mut members = Vec::new();
                while let (Some(key), Some(value)) = (children.next(), children.next()) {
                    members.push((key, value));
                }
                part.end = members.last().map_or(start + 1, |(_, last)| last.end);
                (part.anchor, part.is_bracketed, part.shape) =
                    (anchor, is_map, Shape::Map(members));
            }
            _ => return None,
        }
        if part.is_bracketed {
            part.end = self.past_blanks(part.end, &[',']) + 1;
        }
        Some(part)
    }

    fn children(&mut self, is_in_flow: bool) -> Option<Vec<Part>> {
        let mut children: Vec<Part> = Vec::new();
        loop {
            let next = self.events.next()?;
            if matches!(next.0, Event::SequenceEnd | Event::MappingEnd) {
                return Some(children);
            }
            let mut child = self.part(next, is_in_flow)?;
            // The parser places an empty value at whatever follows it. It belongs after its colon.
            if let (Shape::Empty, Some(key)) = (&child.shape, children.last()) {
                let colon = self.past_blanks(key.end, &[]);
                let has_colon = from(self.text, colon).starts_with(':');
                child.start = if has_colon { colon + 1 } else { key.end };
                child.end = child.start;
            }
            children.push(child);
        }
    }

    fn offset(&self, marker: &Marker) -> Option<usize> {
        let Some(start) = self.line_starts.get(marker.line().checked_sub(1)?) else {
            return Some(self.text.len());
        };
        let mut letters = from(self.text, *start).char_indices();
        Some(letters.nth(marker.col()).map_or(self.text.len(), |(at, _)| start + at))
    }

    /// The place after any anchor and tag at `at`.
    fn past_properties(&self, mut at: usize) -> usize {
        while from(self.text, at).starts_with(['&', '!']) {
            let rest = from(self.text, at);
            at = self.past_blanks(at + rest.find(char::is_whitespace).unwrap_or(rest.len()), &[]);
        }
        at
    }

    /// The place after any white space, comments and `others` at `at`.
    fn past_blanks(&self, at: usize, others: &[char]) -> usize {
        let mut rest = from(self.text, at);
        loop {
            rest = rest.trim_start_matches(|it: char| it.is_whitespace() || others.contains(&it));
            if !rest.starts_with('#') {
                return self.text.len() - rest.len();
            }
            rest = rest.trim_start_matches(|it| it != '\n' && it != '\r');
        }
    }

    fn past_quotes(&self, start: usize) -> Option<usize> {
        let mut letters = from(self.text, start).char_indices().peekable();
        let (_, quote) = letters.next()?;
        while let Some((at, letter)) = letters.next() {
            let is_doubled = letter == '\'' && letters.peek().is_some_and(|(_, it)| *it == '\'');
            if quote == '"' && letter == '\\' || quote == '\'' && is_doubled {
                letters.next();
            } else if letter == quote {
                return Some(start + at + 1);
            }
        }
        None
    }
}

/// The text from `at` to its end.
pub(super) fn from(text: &str, at: usize) -> &str {
    text.get(at..).unwrap_or_default()
}
