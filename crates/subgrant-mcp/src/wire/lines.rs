//! Reading lines whose length is limited.

use std::io::{self, BufRead, Read};

/// The next line without its ending, or None at the end. One over `limit` is `FileTooLarge`.
pub(crate) fn read_line(reader: &mut impl BufRead, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if reader.take(limit as u64 + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    line.pop_if(|last| *last == b'\n');
    if line.len() > limit {
        return Err(too_large(limit));
    }
    line.pop_if(|last| *last == b'\r');
    Ok(Some(line))
}

pub(crate) fn too_large(limit: usize) -> io::Error {
    let message = format!("a message is larger than the limit of {} MiB", limit >> 20);
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}
