//! Bounds on JSON that is streamed. The parser itself would hold a string or a nesting of any size.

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
    fn feed(&mut self, json: &[u8]) -> Result<(), Excess> {
        for byte in json {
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
        }
        if self.bytes - self.value_start > MAX_VALUE_BYTES as u64 {
            return Err(Excess::Length);
        }
        Ok(())
    }
}

#[inline]
pub(super) fn nests_too_deeply(json: &[u8]) -> bool {
    // `[` and `{` differ in one bit. Few values hold enough of them to need a closer look.
    let openers = |chunk: &[u8]| chunk.iter().map(|&b| u8::from(b | 0x20 == b'{')).sum::<u8>();
    json.chunks(128).map(|chunk| usize::from(openers(chunk))).sum::<usize>() > MAX_NESTING
        && Scanner::default().feed(json) == Err(Excess::Nesting)
}

/// JSON whose reading fails once it passes a limit.
pub(super) struct Bounded<R>(R, Scanner);

impl<R> Bounded<R> {
    pub(super) fn new(json: R) -> Self {
        Self(json, Scanner::default())
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self(json, scanner) = self;
        let read = json.read(out)?;
        scanner.feed(&out[..read]).map(|()| read).map_err(|excess| {
            let problem = format!("{excess} (at byte {})", scanner.value_start);
            io::Error::new(ErrorKind::InvalidData, problem)
        })
    }
}
