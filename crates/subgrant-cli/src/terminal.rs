//! Writing to a terminal: colour only where one is attached, and outside text kept inert.

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use subgrant_core::invisible;
pub(crate) use subgrant_core::reason::inert;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Standard output, which drops styles unless it is a terminal. Flush it before returning.
pub(crate) fn stdout() -> impl Write {
    Escaping(BufWriter::new(anstream::stdout().lock()))
}

/// As [`inert`], for a message of our own that has several lines.
pub(crate) fn inert_lines(text: &str) -> String {
    text.lines().map(inert).collect::<Vec<_>>().join("\n")
}

/// Writes invisible characters as JSON's escapes, so that no command's `--json` can miss one.
///
/// Text for people has been through [`inert`] already. Line breaks and styles pass as they are,
/// and within a string JSON has escaped those itself.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for chunk in bytes.utf8_chunks() {
            self.0.write_all(invisible::replace(chunk.valid(), json_escape).as_bytes())?;
            self.0.write_all(chunk.invalid())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn json_escape(c: char) -> String {
    if c < ' ' {
        return c.into();
    }
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}
