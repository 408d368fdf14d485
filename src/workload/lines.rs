//! Lines of any ending, without a copy for each.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use crate::limits::MAX_LINE_BYTES;
use crate::{Error, Result};

const CHUNK_BYTES: usize = 64 << 10;

/// A cursor over the lines of a text. A line ends at LF, CRLF or CR.
pub(super) struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    line: Range<usize>,
    next: usize,
    number: u64,
    after_cr: bool,
    terminated: bool,
    exhausted: bool,
    broken_off: bool,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            line: 0..0,
            next: 0,
            number: 0,
            after_cr: false,
            terminated: true,
            exhausted: false,
            broken_off: false,
        }
    }

    /// The unread text: at least `bytes` of it, unless it is shorter.
    pub(super) fn peek(&mut self, bytes: usize) -> Result<&[u8]> {
        while self.buffer.len() - self.next < bytes && !self.exhausted {
            self.refill()?;
        }
        Ok(&self.buffer[self.next..])
    }

    /// Moves to the next line, if there is one. Where a compressed stream stops short, its last part is no line.
    #[inline]
    pub(super) fn advance(&mut self) -> Result<bool> {
        let mut searched = 0;
        loop {
            let rest = &self.buffer[self.next..];
            let Some(found) = memchr::memchr2(b'\n', b'\r', &rest[searched..]) else {
                searched = rest.len();
                if !self.exhausted {
                    self.check_length(searched)?;
                    self.refill()?;
                    continue;
                }
                if rest.is_empty() || self.broken_off {
                    return Ok(false);
                }
                (self.line, self.next) = (self.next..self.buffer.len(), self.buffer.len());
                self.terminated = false;
                break;
            };
            let length = searched + found;
            let is_cr = rest[length] == b'\r';
            self.line = self.next..self.next + length;
            self.next += length + 1;
            let ends_crlf = std::mem::replace(&mut self.after_cr, is_cr) && length == 0 && !is_cr;
            if !ends_crlf {
                break;
            }
        }
        self.number += 1;
        Ok(true)
    }

    #[inline]
    pub(super) fn text(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// The current line's number, from 1.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// Whether the current line has its line break. Only the last can lack it.
    pub(super) fn terminated(&self) -> bool {
        self.terminated
    }

    /// Whether a compressed stream stopped short.
    pub(super) fn broken_off(&self) -> bool {
        self.broken_off
    }

    /// Refuses a line, or a record of several, that is too long.
    pub(super) fn check_length(&self, bytes: usize) -> Result<()> {
        if bytes as u64 > MAX_LINE_BYTES {
            let problem = format!("a record is over the limit of {} MiB", MAX_LINE_BYTES >> 20);
            return Err(Error::at_line(self.number + 1, problem));
        }
        Ok(())
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..self.next);
        (self.line, self.next) = (0..0, 0);
        self.buffer.reserve(CHUNK_BYTES);
        match self.input.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.buffer) {
            Ok(read) => self.exhausted = read < CHUNK_BYTES,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                (self.exhausted, self.broken_off) = (true, true);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// The unread text, for formats that do not go by lines.
impl<R: Read> Read for Lines<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match &self.buffer[self.next..] {
            [] if self.broken_off => {
                Err(io::Error::new(ErrorKind::UnexpectedEof, "the compressed file is cut off"))
            }
            [] if !self.exhausted => self.input.read(out),
            mut held => held.read(out).inspect(|read| self.next += read),
        }
    }
}
