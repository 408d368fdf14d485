//! Server logs, in which a record may stand anywhere in a line.

use std::borrow::Cow;
use std::io::Read;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::{Captures, Regex};
use serde::Deserialize;

use super::json::{Fields, at_line, invalid};
use super::sglang::Batches;
use super::tpu;
use crate::histogram::{Builder, Observation, SeriesId};

use crate::limits::MAX_SIZE;
use crate::workload::lines::Lines;
use crate::workload::number::{Notation, quoted};
use crate::workload::step::StepCounter;
use crate::workload::{Counting, Note, Options, Step};
use crate::{Error, Histogram, Result};

/// The alternatives differ in their first letter, by which [`Log::line`] tells them apart.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let markers = [
        r"iteration\(\d+\): ",
        r"prefill batch( \[\d+\])?[,.] +#",
        r"decode batch( \[\d+\])?[,.] +#",
        r"log[_-]interval\b",
        r"unpadded tokens *\|",
        r"\| *(cudagraphmode\.)?(full|piecewise|none)\w* *\|",
        r#""total_num_scheduled_tokens""#,
    ];
    Regex::new(&format!("(?i-u){}", markers.join("|"))).expect("a fixed pattern")
});
static NOISE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[0-9;]*[A-Za-z]|\xc2\xa0").expect("a fixed pattern"));

struct Log {
    iterations: StepCounter,
    tpu: StepCounter,
    sglang: Batches,
    tables: Builder,
    table_tokens: SeriesId,
    /// The steps of the current table, whose rows are in order of frequency and not of time.
    table_steps: u64,
}

pub(super) fn read(
    mut lines: Lines<impl Read>,
    counting: Counting,
    options: &Options,
    notes: &mut Vec<Note>,
) -> Result<Histogram> {
    let mut tables = Builder::new();
    let mut log = Log {
        iterations: StepCounter::new(counting),
        tpu: StepCounter::new(counting),
        sglang: Batches::new(options.decode_log_interval),
        table_tokens: tables.series(Histogram::TOKENS),
        tables,
        table_steps: 0,
    };
    let (mut after_record, mut cut_off) = (false, None);
    while lines.advance()? {
        match log.line(&plain(lines.text())) {
            Err(Error::Input { .. }) if !lines.terminated() => cut_off = Some(lines.number()),
            Err(error) => return Err(at_line(error, lines.number())),
            Ok(false) if after_record && !lines.terminated() => cut_off = Some(lines.number()),
            Ok(is_record) => after_record = is_record,
        }
    }
    if cut_off.is_some() || lines.broken_off() {
        notes.push(Note::CutOff { line: cut_off });
    }
    log.finish(notes)
}

/// A cleaned line, out of the JSON in which Docker stores it.
fn plain(line: &[u8]) -> Cow<'_, [u8]> {
    #[derive(Deserialize)]
    struct Stored {
        log: String,
    }

    if line.starts_with(br#"{"log":"#)
        && let Ok(Stored { log }) = serde_json::from_slice(line)
    {
        return cleaned(log.as_bytes()).into_owned().into();
    }
    cleaned(line)
}

/// A line without colour codes and no-break spaces.
fn cleaned(line: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(0x1b, 0xa0, line).is_none() {
        return line.into();
    }
    NOISE.replace_all(line, |found: &Captures<'_>| if found[0][0] == 0x1b { "" } else { " " })
}

impl Log {
    /// Counts the record in a line, and tells whether there was one.
    fn line(&mut self, text: &[u8]) -> Result<bool> {
        let Some(marker) = MARKER.find(text) else { return Ok(false) };
        let (before, record) = text.split_at(marker.start());
        let after = &text[marker.end()..];
        match record[0].to_ascii_lowercase() {
            b'i' => self.iteration(after)?,
            b'p' => self.sglang.prefill(record)?,
            b'd' => self.sglang.decode(record)?,
            b'l' => {
                self.sglang.server_args(text);
                return Ok(false);
            }
            b'u' => self.tables.advance(std::mem::take(&mut self.table_steps)),
            b'|' => return self.table_row(before, after),
            _ => {
                let Some(start) = memchr::memrchr(b'{', before) else { return Ok(false) };
                let end =
                    memchr::memchr(b'}', after).map_or(text.len(), |at| marker.end() + at + 1);
                let (fields, outcome) = Fields::parse(&text[start..end]);
                outcome.map_err(|fault| invalid(&fault))?;
                let (step, padded) = tpu::step(&fields)?;
                self.tpu.count(&step, padded)?;
            }
        }
        Ok(true)
    }

    /// Reads `1 context requests, 610 context tokens, 12 generation requests, 12 generation tokens, ...`.
    fn iteration(&mut self, record: &[u8]) -> Result<()> {
        let mut parts = record.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        let mut next = |label: &str| {
            let part = parts.next().unwrap_or_default();
            match part.len().checked_sub(label.len()).map(|at| part.split_at(at)) {
                Some((number, name)) if name.eq_ignore_ascii_case(label.as_bytes()) => {
                    size(label, number)
                }
                _ => Err(Error::input(format!("expected the {label}, not {}", quoted(part)))),
            }
        };
        let (prefills, prefill_tokens) = (next("context requests")?, next("context tokens")?);
        let (decode_requests, decode_tokens) =
            (next("generation requests")?, next("generation tokens")?);
        let (tokens, requests) = (prefill_tokens + decode_tokens, prefills + decode_requests);
        if tokens.max(requests) > MAX_SIZE {
            return Err(Error::input(format!("the step is over the limit of {MAX_SIZE} tokens")));
        }
        if tokens == 0 || parts.next().is_some_and(|time| time.ends_with(b"(dummy)")) {
            return Ok(());
        }
        self.iterations.count(
            &Step { tokens, requests, prefill_tokens, decode_requests, ..Step::default() },
            None,
        )
    }

    /// Reads `| 13 | 16 | 3 | FULL | 420 |` from both sides of its mode, whatever bars a prefix has.
    fn table_row(&mut self, before: &[u8], after: &[u8]) -> Result<bool> {
        let is_bar = |byte: &u8| *byte == b'|';
        let Some((paddings, padded, tokens, _)) = before.rsplit(is_bar).next_tuple() else {
            return Ok(false);
        };
        let has_digit = |cell: &&[u8]| cell.iter().any(u8::is_ascii_digit);
        if [paddings, padded, tokens].into_iter().filter(has_digit).count() < 2 {
            return Ok(false);
        }
        let Some((count, _)) = after.split(is_bar).next_tuple() else {
            return Err(Error::input("the row ends before its count does"));
        };
        let (tokens, padded) = (size("Unpadded Tokens", tokens)?, size("Padded Tokens", padded)?);
        if padded < tokens {
            return Err(Error::input("Padded Tokens is less than Unpadded Tokens"));
        }
        let count = if tokens > 0 { size("Count", count)? } else { 0 };
        self.table_steps = self.table_steps.saturating_add(count);
        self.tables.add(self.table_tokens, Observation::padded(tokens, padded), count)?;
        Ok(true)
    }

    fn finish(mut self, notes: &mut Vec<Note>) -> Result<Histogram> {
        self.tables.advance(self.table_steps);
        // A TPU server is a vLLM server, so all three kinds of record can tell of the same steps.
        let steps = std::cmp::max_by_key(self.iterations, self.tpu, StepCounter::steps);
        let from_tables = self.tables.steps() >= steps.steps();
        if self.tables.steps() > 0 && steps.steps() > 0 {
            notes.push(Note::CountedOnce { from_tables });
        }
        let mut histogram = steps.finish();
        if from_tables {
            histogram.series.extend(self.tables.finish().series);
        }
        histogram.merge(self.sglang.finish(notes)?)?;
        Ok(histogram)
    }
}

pub(super) fn size(name: &str, text: &[u8]) -> Result<u64> {
    let size = Notation::new(b',').size(text.trim_ascii());
    size.map_err(|fault| Error::input(format!("{name} {} {fault}", quoted(text))))
}
