//! What streamed JSON needs ahead of the parser, which would hold a string or a nesting of any size.

use std::io::{self, ErrorKind, Read};

/// The longest value that is held whole, in bytes.
pub(crate) const MAX_VALUE_BYTES: usize = 32 << 20;
/// The deepest nesting within one value.
pub(crate) const MAX_NESTING: usize = 100;

/// A limit that was passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Excess {
    #[error("nesting is over the limit of {MAX_NESTING} levels")]
    Nesting,
    #[error("one value is over the limit of {} MiB", MAX_VALUE_BYTES >> 20)]
    Length,
}

/// Follows brackets and strings through JSON that comes in pieces.
#[derive(Default)]
struct Scanner {
    depth: usize,
    quoted: bool,
    escaped: bool,
    bytes: u64,
    /// Where the current string or number may have begun.
    value_start: u64,
}

impl Scanner {
    #[inline]
    fn step(&mut self, byte: u8) -> Result<(), Excess> {
        self.bytes += 1;
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.quoted = !self.quoted,
            b'\\' => self.escaped = self.quoted,
            _ if self.quoted => {}
            b'[' | b'{' if self.depth == MAX_NESTING => return Err(Excess::Nesting),
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b',' => self.value_start = self.bytes,
            _ => {}
        }
        Ok(())
    }
}

#[inline]
pub(super) fn nests_too_deeply(json: &[u8]) -> bool {
    // `[` and `{` differ in one bit. Few values hold enough of them to need a closer look.
    let openers = |chunk: &[u8]| chunk.iter().map(|&b| u8::from(b | 0x20 == b'{')).sum::<u8>();
    let mut scanner = Scanner::default();
    json.chunks(128).map(|chunk| usize::from(openers(chunk))).sum::<usize>() > MAX_NESTING
        && json.iter().any(|&byte| scanner.step(byte).is_err())
}

/// JSON as Python writes it, whose reading fails once it passes a limit. `Infinity` and `NaN` become strings of the
/// same length, so that they are an error only where a number is needed.
pub(super) struct PythonJson<R> {
    input: R,
    scanner: Scanner,
    /// The bytes of such a word that are still to come.
    word_left: usize,
}

impl<R> PythonJson<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, scanner: Scanner::default(), word_left: 0 }
    }

    fn follow(&mut self, json: &mut [u8]) -> Result<(), Excess> {
        for byte in json {
            if self.word_left > 0 {
                self.word_left -= 1;
                *byte = if self.word_left == 0 { b'"' } else { b'?' };
            } else if matches!(byte, b'I' | b'N') && !self.scanner.quoted {
                self.word_left = if *byte == b'I' { "nfinity" } else { "aN" }.len();
                *byte = b'"';
            }
            self.scanner.step(*byte)?;
        }
        let length = self.scanner.bytes - self.scanner.value_start;
        if length > MAX_VALUE_BYTES as u64 { Err(Excess::Length) } else { Ok(()) }
    }
}

impl<R: Read> Read for PythonJson<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(out)?;
        self.follow(&mut out[..read]).map(|()| read).map_err(|excess| {
            let problem = format!("{excess} (at byte {})", self.scanner.value_start);
            io::Error::new(ErrorKind::InvalidData, problem)
        })
    }
}
