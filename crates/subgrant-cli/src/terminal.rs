//! Writing to a terminal: colour only where one is attached, and outside text kept inert.

use std::io::BufWriter;

use anstyle::{AnsiColor, Style};
pub(crate) use subgrant_core::reason::inert;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Standard output, which drops styles unless it is a terminal. Flush it before returning.
pub(crate) fn stdout() -> BufWriter<anstream::AutoStream<std::io::StdoutLock<'static>>> {
    BufWriter::new(anstream::stdout().lock())
}

/// As [`inert`], for a message of our own that has several lines.
pub(crate) fn inert_lines(text: &str) -> String {
    text.lines().map(inert).collect::<Vec<_>>().join("\n")
}

/// JSON text that means the same, with whatever could act on a terminal written as an escape.
pub(crate) fn inert_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        match subgrant_core::reason::acts_on_a_terminal(c) {
            true => shown.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => shown.push(c),
        }
    }
    shown
}
