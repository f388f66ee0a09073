//! Finds where lines and JSON values end in a stream, holding one of them at a time.
//!
//! It only splits. Whatever it hands on is parsed in full by its reader.

use std::io::{self, ErrorKind, Read};

use subgrant_core::entry::MAX_LINE_BYTES;

const CHUNK: usize = 1 << 16;

pub(crate) struct Scanner<R> {
    source: R,
    buffer: Vec<u8>,
    /// `buffer[start..end]` has been read and not yet taken.
    start: usize,
    end: usize,
}

/// Why a line or a value has no end.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The input ends inside it.
    Cut,
    /// It is longer than [`MAX_LINE_BYTES`].
    TooLong,
    Io(io::Error),
}

impl<R: Read> Scanner<R> {
    pub(crate) fn new(source: R) -> Scanner<R> {
        Scanner { source, buffer: vec![0; CHUNK], start: 0, end: 0 }
    }

    /// What has been read and not taken, from `offset` on. Every offset counts from its start.
    #[inline]
    pub(crate) fn ahead(&self, offset: usize) -> &[u8] {
        self.buffer.get(self.start + offset..self.end).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> &[u8] {
        self.start += length;
        self.buffer.get(self.start - length..self.start).unwrap_or_default()
    }

    /// Reads until at least `length` bytes lie ahead.
    #[inline]
    pub(crate) fn need(&mut self, length: usize) -> Result<(), Stop> {
        while self.end - self.start < length {
            self.read_more()?;
        }
        Ok(())
    }

    /// The first byte from `offset` on that is not white space, and where it is.
    #[inline]
    pub(crate) fn token(&mut self, mut offset: usize) -> Result<(u8, usize), Stop> {
        loop {
            match self.ahead(offset).first() {
                Some(byte) if byte.is_ascii_whitespace() => offset += 1,
                Some(byte) => return Ok((*byte, offset)),
                None => self.read_more()?,
            }
        }
    }

    /// Drops white space, and gives the byte that follows it.
    #[inline]
    pub(crate) fn skip_space(&mut self) -> Result<u8, Stop> {
        let (byte, offset) = self.token(0)?;
        self.start += offset;
        Ok(byte)
    }

    /// The offset of the next line's end.
    #[inline]
    pub(crate) fn line_end(&mut self) -> Result<usize, Stop> {
        self.find(0, |bytes| memchr::memchr2(b'\n', b'\r', bytes))
    }

    /// The offset just past the value that starts at `offset`.
    pub(crate) fn value_end(&mut self, mut offset: usize) -> Result<usize, Stop> {
        if !matches!(self.ahead(offset).first(), Some(b'"' | b'[' | b'{')) {
            return self.find(offset, |bytes| bytes.iter().position(|b| b",]}\n".contains(b)));
        }
        let mut depth = 0usize;
        loop {
            let is_mark = |byte: &u8| matches!(byte, b'"' | b'[' | b'{' | b']' | b'}');
            offset = self.find(offset, |bytes| bytes.iter().position(is_mark))?;
            match self.ahead(offset).first() {
                Some(b'"') => offset = self.closing_quote(offset + 1)?,
                Some(b'[' | b'{') => depth += 1,
                _ => depth -= 1,
            }
            offset += 1;
            if depth == 0 {
                return Ok(offset);
            }
        }
    }

    #[inline]
    fn closing_quote(&mut self, mut offset: usize) -> Result<usize, Stop> {
        loop {
            offset = self.find(offset, |bytes| memchr::memchr2(b'"', b'\\', bytes))?;
            if self.ahead(offset).first() == Some(&b'"') {
                return Ok(offset);
            }
            offset += 2;
        }
    }

    #[inline]
    fn find(
        &mut self,
        mut offset: usize,
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<usize, Stop> {
        loop {
            let bytes = self.ahead(offset);
            match find(bytes) {
                Some(found) => return Ok(offset + found),
                None => offset += bytes.len(),
            }
            self.read_more()?;
        }
    }

    #[cold]
    fn read_more(&mut self) -> Result<(), Stop> {
        if self.end - self.start > MAX_LINE_BYTES {
            return Err(Stop::TooLong);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(self.end + CHUNK, 0);
        }
        match self.source.read(self.buffer.get_mut(self.end..).unwrap_or_default()) {
            Ok(0) => return Err(Stop::Cut),
            Ok(count) => self.end += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(Stop::Io(error)),
        }
        Ok(())
    }
}
