//! Histogram files as JSON.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::json::{Fields, file_error};
use crate::histogram::{FORMAT, Series};
use crate::limits::MAX_FILE_BYTES;
use crate::workload::Wanted;
use crate::workload::number::digits;
use crate::{Error, Histogram, Result, text};

/// Whether `start` opens a histogram file. One of a newer format is an error.
pub(super) fn is_histogram(start: &[u8]) -> Result<bool> {
    let fields = Fields::parse(start).0;
    let has = |key| fields.keys().any(|own| own == key);
    if fields.get("kind") != Some(b"histogram") && !(has("format") && has("series")) {
        return Ok(false);
    }
    match fields.get("format").and_then(digits) {
        Some(found) if found > FORMAT => Err(Error::NewerFormat { found, supported: FORMAT }),
        _ => Ok(true),
    }
}

pub(super) fn read(input: impl Read, wanted: Wanted) -> Result<Histogram> {
    let mut histogram: Histogram =
        serde_json::from_str(&text::read_all(input, MAX_FILE_BYTES)?).map_err(file_error)?;
    let has_sizes = |series: &Series| series.keys().any(|seen| seen.shape.size().is_some());
    if wanted == Wanted::Sizes && !histogram.is_empty() {
        histogram.series.retain(|_, series| has_sizes(series));
        (histogram.block_size, histogram.prompt_batching) = (None, None);
        if histogram.is_empty() {
            return Err(Error::input(
                "the histogram has only Gaudi shapes, and this runner needs sizes",
            ));
        }
    }
    Ok(histogram)
}

/// Writes a histogram file: JSON with one shape a line, in order.
pub fn write_histogram(histogram: &Histogram, mut out: impl Write) -> Result<()> {
    let mut json = serde_json::Serializer::with_formatter(&mut out, RowPerLine { depth: 0 });
    histogram.serialize(&mut json).map_err(io::Error::from)?;
    Ok(out.write_all(b"\n")?)
}

/// Indents down to the list of a series, and keeps what is deeper on one line.
struct RowPerLine {
    depth: usize,
}

impl RowPerLine {
    const ROW_DEPTH: usize = 3;

    fn open<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        out.write_all(bracket)
    }

    fn entry<W: Write + ?Sized>(&self, out: &mut W, first: bool) -> io::Result<()> {
        match (self.depth <= Self::ROW_DEPTH, first) {
            (true, _) => write!(out, "{}\n{:2$}", if first { "" } else { "," }, "", 2 * self.depth),
            (false, true) => Ok(()),
            (false, false) => out.write_all(b", "),
        }
    }

    fn close<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth -= 1;
        if self.depth < Self::ROW_DEPTH {
            self.entry(out, true)?;
        }
        out.write_all(bracket)
    }
}

impl Formatter for RowPerLine {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.entry(out, first)
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.entry(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
