//! Telling a format from the start of a file.

use std::io::Read;

use itertools::Itertools;
use serde::de::IgnoredAny;

use super::json::{self, Layout};
use super::requests::{self, Form};
use super::{saved, step_table, tpu};
use crate::workload::Options;
use crate::workload::lines::Lines;
use crate::workload::number::digits;
use crate::workload::table::{HEADER_LINES, Header, Table};
use crate::{Error, Result, Runner};

const HEAD_BYTES: usize = 256 << 10;
/// A first record may hold a whole prompt before its lengths.
const JSON_HEAD_BYTES: usize = 8 << 20;

pub(super) enum Format {
    Histogram,
    Steps(Header),
    Sizes(Header),
    Events,
    TpuStats(Layout),
    Requests(Form),
    /// Anything else is searched for log lines. `otherwise` says what is wrong with it if it has none.
    Log {
        otherwise: Option<Error>,
    },
}

pub(super) fn format(lines: &mut Lines<impl Read>, options: &Options) -> Result<Format> {
    let start = lines.peek(HEAD_BYTES)?;
    let one_long_record = start.starts_with(b"{") && !start.contains(&b'\n');
    let head = lines.peek(if one_long_record { JSON_HEAD_BYTES } else { HEAD_BYTES })?;
    if head.trim_ascii().is_empty() {
        return Err(Error::input("the file is empty; give a step log or a request trace"));
    }
    let first_object = first_object(head);
    if let Some((layout, line, text)) = first_object
        && let Some(format) = json_format(layout, line, text, options)?
    {
        return Ok(format);
    }
    let is_known = |header: &Header| {
        requests::has_lengths(header, options)
            || step_table::has_sizes(header)
            || step_table::has_steps(header)
    };
    Ok(match Header::search(head, is_known) {
        Some(header) if requests::has_lengths(&header, options) => {
            Format::Requests(Form::Table(header))
        }
        Some(header) if step_table::has_sizes(&header) => Format::Sizes(header),
        Some(header) => Format::Steps(header),
        // A profile that was opened and never written to.
        None if matches!(head.trim_ascii(), b"[" | b"[]") => Format::Events,
        None => Format::Log { otherwise: diagnose(head, first_object, options) },
    })
}

/// The text from the first JSON object on, if it starts a line or the file's array.
fn first_object(head: &[u8]) -> Option<(Layout, u64, &[u8])> {
    let line_of = |rest: &[u8]| {
        memchr::memchr_iter(b'\n', &head[..head.len() - rest.len()]).count() as u64 + 1
    };
    if let Some(inner) = head.trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start)
        && inner.starts_with(b"{")
    {
        return Some((Layout::Array, line_of(inner), inner));
    }
    let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', head)).take(HEADER_LINES);
    let text =
        starts.map(|at| head[at..].trim_ascii_start()).find(|text| text.starts_with(b"{"))?;
    let first = line_of(text);
    Some((Layout::Lines { first }, first, text))
}

fn json_format(
    layout: Layout,
    line: u64,
    text: &[u8],
    options: &Options,
) -> Result<Option<Format>> {
    let keys = json::keys(text, line);
    let is_array = layout == Layout::Array;
    Ok(Some(if keys.has(&[tpu::TOTAL]) {
        Format::TpuStats(layout)
    } else if keys.has(if is_array { &["ph"] } else { &["traceEvents", "schemaVersion"] }) {
        Format::Events
    } else if saved::is_histogram(text)? {
        Format::Histogram
    } else if keys.has(&["format"]) && keys.has(&["buckets"]) {
        return Err(Error::input("this is a plan, not a workload"));
    } else if !is_array && keys.has(&["input_lens", "total_input_tokens"]) {
        Format::Requests(Form::Bench)
    } else if requests::has_lengths(&keys, options) {
        Format::Requests(Form::Records(layout))
    } else if !is_array && keys.has(&["burstiness"]) {
        // Its value may be `Infinity`, which hides the keys after it.
        Format::Requests(Form::Bench)
    } else {
        return Ok(None);
    }))
}

/// What is wrong with a file that is not a log either, if it looks meant as a table or as JSON.
fn diagnose(head: &[u8], object: Option<(Layout, u64, &[u8])>, options: &Options) -> Option<Error> {
    if head.iter().take(512).any(|&byte| byte == 0) {
        return Some(Error::input(
            "this is not text: unpack or export it (only gzip is unpacked), \
             and save UTF-16 with a byte-order mark",
        ));
    }
    let header = match object.filter(|_| matches!(head.trim_ascii_start(), [b'{' | b'[', ..])) {
        Some((_, line, text)) => {
            let first = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>().next();
            if let Some(Err(fault)) = first.filter(|_| head.len() < HEAD_BYTES) {
                return Some(json::at_line(json::invalid(&fault), line - 1 + fault.line() as u64));
            }
            Some(json::keys(text, line)).filter(|keys| !keys.has(&["log", "message", "msg"]))?
        }
        None => unknown_table(head)?,
    };
    if header.names().iter().any(|name| digits(name.as_bytes()).is_some()) {
        return Some(Error::at_line(
            header.line,
            "the table has no header; add one such as size,count or time_s,input_tokens,output_tokens",
        ));
    }
    if header.has(&["size", "count"]) {
        return header.require(&["size"]).and(header.require(&["count"])).err();
    }
    requests::lengths(&header, options).err()
}

/// The first line of short names, if a row of numbers follows it.
fn unknown_table(head: &[u8]) -> Option<Header> {
    let header = Header::search(head, |header| {
        let names = header.names().iter().filter(|name| !name.is_empty());
        (names.clone().count() > 1 || header.has(&["size"]))
            && names.clone().all(|name| name.len() < 40 && !name.contains([':', '#']))
    })?;
    let mut table = Table::under(header.clone(), Lines::new(head)).ok()?;
    table.next_row().ok()??.is_plausible().then_some(header)
}

pub(super) fn no_steps(runner: Option<Runner>) -> Error {
    let runners = match runner {
        Some(Runner::Custom) | None => {
            vec![Runner::Gaudi, Runner::Tpu, Runner::Vllm, Runner::Sglang]
        }
        Some(runner) => vec![runner],
    };
    let ways = runners.into_iter().map(|runner| format!("\n  {runner}: {}", how_to_record(runner)));
    Error::input(format!(
        "unknown format, or a log with no steps in it. Give a request trace or a size,count table \
         (with a header, and commas, semicolons or tabs), or record steps:{}",
        ways.format("")
    ))
}

pub(super) fn how_to_record(runner: Runner) -> &'static str {
    match runner {
        Runner::Gaudi => "set VLLM_PROFILER_ENABLED=true and give the server_events_*.json file",
        Runner::Tpu => "set AGGREGATED_STATS_DIR and give the all_batches_stats_*.jsonl file",
        Runner::Vllm => "serve with --cudagraph-metrics or --enable-logging-iteration-details",
        Runner::Sglang => "serve at --log-level info, best with --decode-log-interval 1",
        Runner::Custom => "write a size,count table",
    }
}
