//! Flat JSON records: one a line, or all in an array.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::workload::Note;
use crate::workload::events::{Ending, Events, Item, cause};
use crate::workload::lines::Lines;
use crate::workload::number::{Fault, Notation, quoted};
use crate::workload::table::{Header, same_name};
use crate::{Error, Result};

const MAX_KEYS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// One record a line from line `first` on, or each spread over lines with its braces on their own.
    Lines {
        first: u64,
    },
    Array,
}

/// The entries of an object, with their values as text.
#[derive(Default)]
pub(super) struct Fields<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Fields<'a> {
    /// Keeps the entries before a fault, too.
    pub(super) fn parse(text: &'a [u8]) -> (Self, serde_json::Result<()>) {
        let mut fields = Self(Vec::with_capacity(8));
        let mut parser = serde_json::Deserializer::from_slice(text);
        let outcome = parser.deserialize_map(&mut fields).and_then(|()| parser.end());
        (fields, outcome)
    }

    /// Adds the entries of the objects within, such as `usage`, as `usage.prompt_tokens`.
    pub(super) fn flatten(&mut self) {
        for index in 0..self.0.len() {
            let (outer, value) = &self.0[index];
            if value.starts_with('{') && self.0.len() < MAX_KEYS && outer.len() < 100 {
                let inner = Self::parse(value.as_bytes()).0.0.into_iter();
                let named = inner.map(|(key, value)| (format!("{outer}.{key}").into(), value));
                let named: Vec<_> = named.collect();
                self.0.extend(named);
            }
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, _)| key.to_string())
    }

    /// The value of `key`, without its quotes. `null` is no value.
    pub(super) fn get(&self, key: &str) -> Option<&'a [u8]> {
        let exact = self.0.iter().find(|(own, _)| own == key);
        let (_, value) = exact.or_else(|| self.0.iter().find(|(own, _)| same_name(own, key)))?;
        (*value != "null").then(|| value.trim_matches('"').as_bytes())
    }

    /// The value of `key` as `parse` reads it. Errors name the key and the value.
    pub(super) fn read<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&[u8]) -> Result<T, Fault>,
    ) -> Result<T> {
        let name = key.escape_debug();
        let text =
            self.get(key).ok_or_else(|| Error::input(format!("the record has no {name}")))?;
        parse(text).map_err(|fault| Error::input(format!("{name} {} {fault}", quoted(text))))
    }

    pub(super) fn size(&self, key: &str) -> Result<u64> {
        self.read(key, |text| Notation::new(b',').size(text))
    }
}

impl<'a> Visitor<'a> for &mut Fields<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some(Key(key)) = map.next_key()? {
            if self.0.len() == MAX_KEYS {
                return Err(serde::de::Error::custom(format!("more than {MAX_KEYS} keys")));
            }
            // The key is kept even if its value is cut off.
            let value = map.next_value::<&RawValue>();
            self.0.push((key, value.as_ref().map_or("null", |value| value.get())));
            value?;
        }
        Ok(())
    }
}

/// The keys of the object that `text` starts with, as far as it goes.
pub(super) fn keys(text: &[u8], line: u64) -> Header {
    let mut fields = Fields::parse(text).0;
    fields.flatten();
    Header::of_keys(fields.keys().collect(), line)
}

/// Hands each record to `read`, gives its errors their place, and notes a last record that is cut off.
pub(super) fn for_each_record(
    mut lines: Lines<impl Read>,
    layout: Layout,
    notes: &mut Vec<Note>,
    mut read: impl FnMut(&mut Fields<'_>) -> Result<()>,
) -> Result<()> {
    let Layout::Lines { first } = layout else {
        return for_each_element(Events::new(lines), notes, read);
    };
    let mut spread = Vec::new();
    let mut cut_off: Option<(u64, Error)> = None;
    while lines.advance()? {
        let line = lines.number();
        // A byte-order mark is left inside where two files were joined.
        let text = lines.text().strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines.text());
        let text = text.trim_ascii();
        if line < first || matches!(text, [] | [b'#' | b'`', ..] | [b'/', b'/', ..] | [0x1a]) {
            continue;
        }
        if let Some((line, error)) = cut_off {
            return Err(at_line(error, line));
        }
        let record = if text == b"{" {
            gather(&mut lines, &mut spread)?;
            &spread
        } else {
            text
        };
        match Fields::parse(record) {
            (mut fields, Ok(())) => read(&mut fields).map_err(|error| at_line(error, line))?,
            (_, Err(fault)) if stops_short(&fault, record) => {
                cut_off = Some((line, invalid(&fault)))
            }
            (_, Err(fault)) => {
                return Err(at_line(invalid(&fault), line));
            }
        }
    }
    if cut_off.is_some() || lines.broken_off() {
        notes.push(Note::CutOff { line: cut_off.map(|(line, _)| line) });
    }
    Ok(())
}

/// Whether the fault is that the text ends too soon. After `1.` or `-` the parser calls that a bad number.
fn stops_short(fault: &serde_json::Error, text: &[u8]) -> bool {
    let in_number = matches!(text.last(), Some(b'.' | b'-' | b'+' | b'e' | b'E'));
    fault.is_eof() || in_number && fault.column() >= text.len()
}

/// Joins the lines of a record up to the one that starts with its closing brace.
fn gather(lines: &mut Lines<impl Read>, record: &mut Vec<u8>) -> Result<()> {
    record.clear();
    record.push(b'{');
    while lines.advance()? {
        lines.check_length(record.len())?;
        record.extend_from_slice(lines.text());
        if lines.text().starts_with(b"}") {
            break;
        }
    }
    Ok(())
}

fn for_each_element(
    mut elements: Events<impl Read>,
    notes: &mut Vec<Note>,
    mut read: impl FnMut(&mut Fields<'_>) -> Result<()>,
) -> Result<()> {
    while let Some(Item::Event(record)) = elements.next_item()? {
        let (mut fields, outcome) = Fields::parse(record);
        let outcome = outcome.map_err(|fault| invalid(&fault));
        match outcome.and_then(|()| read(&mut fields)) {
            Err(Error::Input { problem, .. }) => return Err(elements.error(problem)),
            other => other?,
        }
    }
    if elements.ending() != Some(Ending::Closed) {
        notes.push(Note::CutOff { line: None });
    }
    Ok(())
}

pub(super) fn invalid(fault: &serde_json::Error) -> Error {
    Error::input(format!("not valid JSON: {}", cause(fault)))
}

/// Puts an error about the input on `line`.
pub(super) fn at_line(error: Error, line: u64) -> Error {
    match error {
        Error::Input { problem, .. } => Error::at_line(line, problem),
        other => other,
    }
}

/// The error of a parser that was given the whole file.
pub(super) fn file_error(fault: serde_json::Error) -> Error {
    let syntax = if fault.is_syntax() { "damaged or cut off: " } else { "" };
    match fault.classify() {
        serde_json::error::Category::Io => Error::Io(fault.into()),
        serde_json::error::Category::Eof => Error::at_line(
            fault.line() as u64,
            "the file is cut off, and a part of it cannot be used; copy or save it again",
        ),
        _ => Error::at_line(
            fault.line() as u64,
            format!("{syntax}{} (column {})", cause(&fault), fault.column()),
        ),
    }
}
