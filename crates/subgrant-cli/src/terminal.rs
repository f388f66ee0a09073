//! Writing to a terminal: colour only where one is attached, and outside text kept inert.

use std::io::BufWriter;

use anstyle::{AnsiColor, Style};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Standard output, which drops styles unless it is a terminal. Flush it before returning.
pub(crate) fn stdout() -> BufWriter<anstream::AutoStream<std::io::StdoutLock<'static>>> {
    BufWriter::new(anstream::stdout().lock())
}

/// `text` with whatever could move the cursor, start a row or reorder one written as an escape.
pub(crate) fn inert(text: &str) -> String {
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// As [`inert`], for a message of our own that has several lines.
pub(crate) fn inert_lines(text: &str) -> String {
    text.lines().map(inert).collect::<Vec<_>>().join("\n")
}
