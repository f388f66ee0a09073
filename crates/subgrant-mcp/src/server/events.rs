//! Reading server-sent events.

use std::io::{self, BufRead};
use std::time::Duration;

use crate::wire::lines::{read_line, too_large};
use crate::wire::message::MAX_SERVER_BYTES;

/// Where a stream can be taken up again, and how soon.
pub(super) struct Cursor {
    pub(super) last_id: Option<String>,
    pub(super) retry: Duration,
}

impl Cursor {
    pub(super) fn new() -> Cursor {
        Cursor { last_id: None, retry: Duration::from_secs(1) }
    }

    /// The data of the next message, or None at the stream's end.
    pub(super) fn next(&mut self, stream: &mut impl BufRead) -> io::Result<Option<String>> {
        let (mut data, mut id, mut is_message) = (String::new(), None, true);
        while let Some(line) = read_line(stream, MAX_SERVER_BYTES)? {
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_start_matches('\u{feff}');
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                _ if line.is_empty() => {
                    self.last_id = id.take().or(self.last_id.take());
                    if is_message && !data.trim().is_empty() {
                        return Ok(Some(data));
                    }
                    (data, is_message) = (String::new(), true);
                }
                "data" if data.len() + value.len() > MAX_SERVER_BYTES => {
                    return Err(too_large(MAX_SERVER_BYTES));
                }
                "data" => data.extend([value, "\n"]),
                "event" => is_message = matches!(value, "" | "message"),
                "id" => id = Some(value.to_owned()),
                "retry" => {
                    let asked =
                        value.parse().map(|ms: u64| Duration::from_millis(ms.clamp(10, 60_000)));
                    self.retry = asked.unwrap_or(self.retry);
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
