//! Chrome trace events, one at a time, as the JSON text that the file holds.

use std::io::{ErrorKind, Read};
use std::ops::Range;

use serde::de::IgnoredAny;

use super::json_stream::{Excess, MAX_VALUE_BYTES, nests_too_deeply};
use crate::{Error, Result};

const CHUNK_BYTES: usize = 256 << 10;

/// One part of a trace. Each slice is one well-formed JSON value, though its strings may not be UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item<'a> {
    /// An object in the top-level array, or in the one under `traceEvents`.
    Event(&'a [u8]),
    /// Another entry of the top-level object. `key` has its quotes.
    Member { key: &'a [u8], value: &'a [u8] },
}

/// How a trace ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// With its closing bracket.
    Closed,
    /// A top-level array stopped between two events, which the trace format allows and Gaudi always does.
    Open,
    /// In the middle of an event, or before the top-level object closed. Everything whole was yielded.
    CutOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Start,
    Members { needs_comma: bool },
    Events { needs_comma: bool },
    AfterTop,
    Ended(Ending),
}

/// A streaming reader of a Chrome trace. It holds one chunk of the input, or one value if that is longer.
pub(crate) struct Events<R> {
    input: R,
    buffer: Vec<u8>,
    at: usize,
    exhausted: bool,
    /// The compressed stream stopped short, so even an end between two events is not clean.
    broken_off: bool,
    dropped_bytes: u64,
    dropped_lines: u64,
    key: Vec<u8>,
    state: State,
    in_object: bool,
    found_array: bool,
}

impl<R: Read> Events<R> {
    pub(crate) fn new(input: R) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            at: 0,
            exhausted: false,
            broken_off: false,
            dropped_bytes: 0,
            dropped_lines: 0,
            key: Vec::new(),
            state: State::Start,
            in_object: false,
            found_array: false,
        }
    }

    /// The next part, or `None` at the end; [`ending`](Self::ending) then tells which kind of end it was.
    /// An empty input, and an object without `traceEvents`, are errors.
    pub(crate) fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        loop {
            if let State::Ended(_) = self.state {
                return Ok(None);
            }
            let Some(byte) = self.peek()? else {
                return self.end_of_input().map(|()| None);
            };
            self.state = match (self.state, byte) {
                (State::Start, b'[') => State::Events { needs_comma: false },
                (State::Start, b'{') => {
                    self.in_object = true;
                    State::Members { needs_comma: false }
                }
                (State::Start, _) => return Err(self.error("a trace starts with [ or {")),
                (State::Events { .. }, b']') if self.in_object => {
                    State::Members { needs_comma: true }
                }
                (State::Members { .. }, b'}') if !self.found_array => {
                    return Err(self.error("this object has no traceEvents, so it is not a trace"));
                }
                (State::Events { .. }, b']') | (State::Members { .. }, b'}') => State::AfterTop,
                (State::Events { needs_comma: true }, b',') => State::Events { needs_comma: false },
                (State::Members { needs_comma: true }, b',') => {
                    State::Members { needs_comma: false }
                }
                (State::Events { needs_comma: false }, b'{') => {
                    self.state = State::Events { needs_comma: true };
                    return Ok(self.value()?.map(|event| Item::Event(&self.buffer[event])));
                }
                (State::Members { needs_comma: false }, b'"') => {
                    if self.key_and_colon()?.is_none() {
                        self.state = State::Ended(Ending::CutOff);
                        return Ok(None);
                    }
                    if self.key != br#""traceEvents""# {
                        self.state = State::Members { needs_comma: true };
                        let value = self.value()?;
                        let (key, buffer) = (&self.key, &self.buffer);
                        return Ok(value.map(|value| Item::Member { key, value: &buffer[value] }));
                    }
                    if self.buffer[self.at] != b'[' {
                        return Err(self.error("traceEvents must be a list"));
                    }
                    self.found_array = true;
                    State::Events { needs_comma: false }
                }
                (State::Events { needs_comma: false }, _) => {
                    // Deep nesting is the better diagnosis, where it applies.
                    self.check_nesting(self.buffer.len())?;
                    return Err(self.error("expected an event, which starts with {"));
                }
                (State::Members { needs_comma: false }, _) => {
                    return Err(self.error("expected a key in double quotes"));
                }
                (State::AfterTop, _) => return Err(self.error("text follows the end of the trace")),
                _ => return Err(self.error("expected a comma or a closing bracket")),
            };
            self.at += 1;
        }
    }

    /// How the trace ended, once [`next_item`](Self::next_item) has returned `None`.
    pub(crate) fn ending(&self) -> Option<Ending> {
        match self.state {
            State::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// An error at the current place: just after the last item.
    pub(crate) fn error(&self, problem: impl std::fmt::Display) -> Error {
        let line = self.dropped_lines + count_lines(&self.buffer[..self.at]) + 1;
        let byte = self.dropped_bytes + self.at as u64;
        Error::at_line(line, format!("{problem} (at byte {byte})"))
    }

    fn end_of_input(&mut self) -> Result<()> {
        self.state = State::Ended(match self.state {
            State::Start => return Err(Error::input("the file is empty")),
            _ if self.broken_off => Ending::CutOff,
            State::AfterTop => Ending::Closed,
            State::Events { .. } if !self.in_object => Ending::Open,
            _ => Ending::CutOff,
        });
        Ok(())
    }

    /// Reads a key and stops on the first byte of its value. `None` if the input ends first.
    fn key_and_colon(&mut self) -> Result<Option<u8>> {
        let Some(key) = self.value()? else { return Ok(None) };
        self.key.clear();
        self.key.extend_from_slice(&self.buffer[key]);
        match self.peek()? {
            Some(b':') => self.at += 1,
            Some(_) => return Err(self.error("expected a colon")),
            None => return Ok(None),
        }
        self.peek()
    }

    /// Moves to the next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.buffer.get(self.at) {
                Some(byte) if byte.is_ascii_whitespace() => self.at += 1,
                Some(&byte) => return Ok(Some(byte)),
                None if self.exhausted => return Ok(None),
                None => self.refill()?,
            }
        }
    }

    /// Moves past one value and gives its place in the buffer. `None` if the input ends inside it.
    fn value(&mut self) -> Result<Option<Range<usize>>> {
        loop {
            let rest = &self.buffer[self.at..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            match values.next() {
                // A number that touches the end of the buffer may go on.
                Some(Ok(_))
                    if values.byte_offset() < rest.len()
                        || !matches!(rest[0], b'-' | b'0'..=b'9') =>
                {
                    let value = self.at..self.at + values.byte_offset();
                    self.check_nesting(value.end)?;
                    self.at = value.end;
                    return Ok(Some(value));
                }
                Some(Err(fault)) if !fault.is_eof() => {
                    let offset = offset_of(&fault, rest);
                    if offset < rest.len() {
                        self.at += offset.saturating_sub(1);
                        return Err(self.error(format!("not valid JSON: {}", cause(&fault))));
                    }
                }
                _ => {}
            }
            self.check_nesting(self.buffer.len())?;
            if rest.len() >= MAX_VALUE_BYTES {
                return Err(self.error(Excess::Length));
            }
            if self.exhausted {
                self.state = State::Ended(Ending::CutOff);
                return Ok(None);
            }
            self.refill()?;
        }
    }

    #[inline]
    fn check_nesting(&self, end: usize) -> Result<()> {
        if nests_too_deeply(&self.buffer[self.at..end]) {
            return Err(self.error(Excess::Nesting));
        }
        Ok(())
    }

    /// Drops what was consumed and at least doubles the rest, so that a long value is parsed only a few times.
    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.dropped_lines += count_lines(&self.buffer[..self.at]);
        self.dropped_bytes += self.at as u64;
        self.buffer.drain(..self.at);
        self.at = 0;
        let held = self.buffer.len();
        let wanted = held.max(CHUNK_BYTES).min(MAX_VALUE_BYTES.saturating_sub(held).max(1));
        self.buffer.reserve_exact(wanted);
        match self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(read) => self.exhausted = read < wanted,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                (self.exhausted, self.broken_off) = (true, true);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// The number of bytes of `text` that the parser had seen when it failed.
fn offset_of(fault: &serde_json::Error, text: &[u8]) -> usize {
    let line_start = match fault.line() {
        0 | 1 => 0,
        line => memchr::memchr_iter(b'\n', text).nth(line - 2).map_or(0, |end| end + 1),
    };
    line_start + fault.column()
}

/// A JSON error without its place, which counts from the start of a fragment.
pub(crate) fn cause(fault: &serde_json::Error) -> String {
    let message = fault.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::json_stream::MAX_NESTING;

    fn read(text: &str) -> Result<(Vec<String>, Ending)> {
        let (mut events, mut items) = (Events::new(text.as_bytes()), Vec::new());
        while let Some(item) = events.next_item()? {
            let raw = match item {
                Item::Event(event) => event.to_vec(),
                Item::Member { key, value } => [key, b"=", value].concat(),
            };
            items.push(String::from_utf8(raw).unwrap());
        }
        Ok((items, events.ending().unwrap()))
    }

    #[test]
    fn tells_the_three_endings_apart() {
        let one = vec![r#"{"a": "}\"]"}"#.to_owned()];
        for (end, ending) in [
            ("]\n", Ending::Closed),
            (",]", Ending::Closed),
            (",", Ending::Open),
            ("", Ending::Open),
            (r#",{"ts": 1."#, Ending::CutOff),
        ] {
            assert_eq!(read(&format!("[{}{end}", one[0])).unwrap(), (one.clone(), ending));
        }
    }

    #[test]
    fn every_cut_of_an_object_keeps_what_was_whole() {
        let text = r#"{"v": -1.5e3, "traceEvents" : [{"ts": 1.10, "x": true}, {}], "n": [null]}"#;
        let (all, ending) = read(text).unwrap();
        assert_eq!(all, [r#""v"=-1.5e3"#, r#"{"ts": 1.10, "x": true}"#, "{}", r#""n"=[null]"#]);
        assert_eq!(ending, Ending::Closed);
        for cut in 1..text.len() {
            let (items, ending) = read(&text[..cut]).unwrap();
            assert!(all.starts_with(&items) && ending == Ending::CutOff, "{}", &text[..cut]);
        }
    }

    #[test]
    fn a_chunk_may_end_anywhere() {
        let tail = r#""n": 12.5e-3, "traceEvents": [{"a": -1.5e7, "b": "\u00e9\\", "c": null}]}"#;
        let expected = read(&format!("{{{tail}")).unwrap();
        for cut in 1..tail.len() {
            let text = format!("{{{}{tail}", " ".repeat(CHUNK_BYTES - cut));
            assert_eq!(read(&text).unwrap(), expected);
        }
    }

    #[test]
    fn refusals_name_cause_and_place() {
        let deep = format!("[{{\"a\": {}", "[".repeat(MAX_NESTING));
        let long = format!("[{{\"a\": \"{}", "x".repeat(MAX_VALUE_BYTES));
        for (text, message) in [
            (" ", "empty"),
            ("{\"a\": 1}", "no traceEvents"),
            ("[{},\n{\"a\" 1},{}", "line 2: not valid JSON"),
            ("[{} {}]", "expected a comma"),
            ("[1]", "expected an event"),
            ("[] []", "text follows"),
            (&"[".repeat(9999), "nesting"),
            (&deep, "nesting"),
            (&long, "32 MiB"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
