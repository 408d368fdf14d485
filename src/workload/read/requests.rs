//! Request traces as tables or JSON records.

use std::io::Read;

use super::json::{Fields, Layout, for_each_record};
use super::time::Clock;
use super::{Record, bench, for_each_row};
use crate::workload::lines::Lines;
use crate::workload::number::{Fault, Notation, digits};
use crate::workload::table::{Column, Header, Row, Table, same_name};
use crate::workload::trace::{MOONCAKE_HASH_TOKENS, hash_tokens, mix};
use crate::workload::{Note, Options, Request, TimeUnit, Trace};
use crate::{Error, Result};

const HASH_IDS: &str = "hash_ids";
const BURSTGPT_INPUT: &str = "request_tokens";
const MOONCAKE_INPUT: &str = "input_length";
const INPUT: &[&str] = &[
    "context_tokens",
    BURSTGPT_INPUT,
    MOONCAKE_INPUT,
    "input_tokens",
    "input_len",
    "prompt_tokens",
    "prompt_len",
    "prompt_length",
    "num_prompt_tokens",
    "num_prefill_tokens",
    "usage.prompt_tokens",
    "usage.input_tokens",
    "isl",
    "input",
];
const OUTPUT: &[&str] = &[
    "generated_tokens",
    "response_tokens",
    "output_length",
    "output_tokens",
    "output_len",
    "completion_tokens",
    "num_output_tokens",
    "num_decode_tokens",
    "usage.completion_tokens",
    "usage.output_tokens",
    "osl",
    "output",
];
/// Each may be followed by a unit.
const TIME: &[&str] = &[
    "timestamp",
    "arrival",
    "arrival_time",
    "arrived_at",
    "start_time",
    "created",
    "created_at",
    "datetime",
    "time",
    "ts",
    "date",
];

pub(super) enum Form {
    Table(Header),
    Records(Layout),
    Bench,
}

fn has_input(header: &Header, options: &Options) -> bool {
    header.has(INPUT) || options.input_column.as_deref().is_some_and(|name| header.has(&[name]))
}

pub(super) fn has_lengths(header: &Header, options: &Options) -> bool {
    let named_output = options.output_column.as_deref().is_some_and(|name| header.has(&[name]));
    has_input(header, options) && (header.has(OUTPUT) || named_output)
}

/// The columns of prompt and output lengths.
pub(super) fn lengths(header: &Header, options: &Options) -> Result<[Column; 2]> {
    let find = |given: &Option<String>, usual, what, flag| match given {
        Some(name) => header.require(&[name]),
        None => header.find(usual)?.ok_or_else(|| {
            header.lacks(format!("no column is known to hold {what} lengths; name it with {flag}"))
        }),
    };
    Ok([
        find(&options.input_column, INPUT, "prompt", "--input-column")?,
        find(&options.output_column, OUTPUT, "output", "--output-column")?,
    ])
}

pub(super) fn needs_arrivals(problem: &str) -> String {
    format!("{problem}; give --rate (requests a second) or --concurrency")
}

pub(super) fn read(
    lines: Lines<impl Read>,
    form: Form,
    options: &Options,
    notes: &mut Vec<Note>,
) -> Result<Trace> {
    let reader = match form {
        Form::Bench => return bench::read(lines, options),
        Form::Table(header) => {
            let mut reader = TraceReader::new(&header, options)?;
            for_each_row(&mut Table::under(header, lines)?, notes, |row| reader.row(row))?;
            Some(reader)
        }
        Form::Records(layout) => {
            let (mut reader, notation) = (None, Notation::new(b','));
            for_each_record(lines, layout, notes, |fields| {
                let (reader, header) = match &mut reader {
                    Some(both) => both,
                    None => {
                        fields.flatten();
                        // The first request may be one without ids.
                        let absent = (!fields.keys().any(|key| same_name(&key, HASH_IDS)))
                            .then(|| HASH_IDS.to_owned());
                        let header = Header::of_keys(fields.keys().chain(absent).collect(), 0);
                        reader.insert((TraceReader::new(&header, options)?, header))
                    }
                };
                if reader.has_nested_keys {
                    fields.flatten();
                }
                reader.add(&Keyed { fields, header, notation: &notation })
            })?;
            reader.map(|(reader, _)| reader)
        }
    };
    reader.map_or_else(|| Ok(Trace::new()), TraceReader::finish)
}

/// A row of a table, or a JSON record.
trait Values {
    fn notation(&self) -> &Notation;
    /// The text of a value, which is empty if there is none.
    fn text(&self, column: Column) -> &[u8];
    /// A value as `parse` reads it, or an error that names it.
    fn read<T>(&self, column: Column, parse: impl FnOnce(&[u8]) -> Result<T, Fault>) -> Result<T>;
}

impl Values for Row<'_> {
    fn notation(&self) -> &Notation {
        self.notation
    }

    fn text(&self, column: Column) -> &[u8] {
        self.bytes(column)
    }

    fn read<T>(&self, column: Column, parse: impl FnOnce(&[u8]) -> Result<T, Fault>) -> Result<T> {
        parse(self.bytes(column)).map_err(|fault| self.bad_cell(column, fault))
    }
}

/// A record, whose columns are the keys of the first.
struct Keyed<'a> {
    fields: &'a Fields<'a>,
    header: &'a Header,
    notation: &'a Notation,
}

impl Values for Keyed<'_> {
    fn notation(&self) -> &Notation {
        self.notation
    }

    fn text(&self, column: Column) -> &[u8] {
        self.fields.get(&self.header.names()[column.0]).unwrap_or_default()
    }

    fn read<T>(&self, column: Column, parse: impl FnOnce(&[u8]) -> Result<T, Fault>) -> Result<T> {
        self.fields.read(&self.header.names()[column.0], parse)
    }
}

struct TraceReader {
    input: Column,
    output: Column,
    time: Option<Column>,
    /// The day, where `time` is only the time of day.
    date: Option<Column>,
    hash_ids: Option<Column>,
    has_nested_keys: bool,
    /// BurstGPT marks a failed request by an output of 0.
    is_burstgpt: bool,
    may_be_mooncake: bool,
    clock: Clock,
    /// No more than this many of the earliest requests will be replayed.
    needed: usize,
    ids: Vec<u64>,
    trace: Trace,
}

impl TraceReader {
    fn new(header: &Header, options: &Options) -> Result<Self> {
        let [input, output] = lengths(header, options)?;
        let time = options.uses_times().then(|| time_column(header, options)).transpose()?;
        let name = |column: Column| header.names()[column.0].as_str();
        let time_name = time.map_or("", name);
        let is_timestamp = same_name(time_name, "timestamp");
        let is_burstgpt = same_name(name(input), BURSTGPT_INPUT);
        // BurstGPT and Vidur count seconds.
        let in_seconds = is_burstgpt && is_timestamp || same_name(time_name, "arrived_at");
        let unit = options.time_unit.or(split_unit(time_name).1);
        let needed = options.row_count.map(|count| count.saturating_add(options.first_row));
        Ok(Self {
            input,
            output,
            time,
            date: header.find(&["date"])?.filter(|&date| time.is_some_and(|time| time != date)),
            hash_ids: header.find(&[HASH_IDS])?,
            has_nested_keys: [name(input), name(output), time_name]
                .iter()
                .any(|key| key.contains('.')),
            is_burstgpt,
            may_be_mooncake: is_timestamp && same_name(name(input), MOONCAKE_INPUT),
            clock: Clock::new(unit.or(in_seconds.then_some(TimeUnit::Seconds))),
            needed: needed.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX),
            ids: Vec::new(),
            trace: Trace::new(),
        })
    }

    fn row(&mut self, row: &Row<'_>) -> Result<Record> {
        let may_be_cut = row.is_unwritten(self.input)
            || row.is_unwritten(self.output)
            || !self.trace.is_empty() && self.time.is_some_and(|time| row.ends_text(time));
        match self.add(row) {
            Err(Error::Input { .. }) if may_be_cut => Ok(Record::CutOff),
            outcome => outcome.map(|()| Record::Read),
        }
    }

    fn add(&mut self, values: &impl Values) -> Result<()> {
        let notation = values.notation();
        let input = values.read(self.input, |text| notation.size(text))?;
        let output = values.read(self.output, |text| notation.size(text))?;
        self.ids.clear();
        self.ids.extend(self.hash_ids.into_iter().flat_map(|column| hash_ids(values.text(column))));
        if std::mem::take(&mut self.may_be_mooncake) {
            let ids = self.ids.len() as u64;
            if ids == 0 || hash_tokens(input, ids).contains(&MOONCAKE_HASH_TOKENS) {
                self.clock.expect(TimeUnit::Milliseconds);
            }
        }
        let arrival_ns = self.time.map_or(Ok(0), |time| {
            let date = self.date.map_or(&[][..], |date| values.text(date));
            values.read(time, |text| self.clock.read(text, date, notation))
        })?;
        let input = if self.is_burstgpt && output == 0 { 0 } else { input };
        self.trace.push(Request { arrival_ns, input, output, hash_ids: &self.ids })?;
        // A slice from the start of a very long trace needs no more memory than the slice.
        if self.trace.len().saturating_sub(self.needed) >= 1 << 20 && self.clock.is_settled() {
            self.trace.sort();
            self.trace.rows.truncate(self.needed);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Trace> {
        self.clock.settle(self.trace.rows.iter_mut().map(|row| &mut row.arrival))?;
        Ok(self.trace)
    }
}

fn time_column(header: &Header, options: &Options) -> Result<Column> {
    if let Some(name) = &options.time_column {
        return header.require(&[name]);
    }
    let named =
        |usual: &&str| header.names().iter().find(|own| same_name(split_unit(own).0, usual));
    match TIME.iter().find_map(named) {
        Some(name) => header.require(&[name]),
        None => Err(header
            .lacks(needs_arrivals("no column is known to hold times (--time-column names one)"))),
    }
}

/// Splits `arrival_ms` or `Time (s)` into a name and a unit.
fn split_unit(name: &str) -> (&str, Option<TimeUnit>) {
    let is_break = |c: char| !c.is_alphanumeric();
    let split = name.trim_end_matches(is_break).rsplit_once(is_break);
    split.and_then(|(stem, unit)| Some((stem, Some(unit.parse().ok()?)))).unwrap_or((name, None))
}

/// The ids in `[1, 2]` or `1 2`. One that is not a number stands for its text.
fn hash_ids(text: &[u8]) -> impl Iterator<Item = u64> {
    let words =
        text.split(|byte| matches!(byte, b'[' | b']' | b',' | b';' | b'"' | b'\'' | ..=b' '));
    words.filter(|word| !word.is_empty()).map(|word| {
        digits(word).unwrap_or_else(|| word.iter().fold(0, |hash, &byte| mix(hash, byte.into())))
    })
}
