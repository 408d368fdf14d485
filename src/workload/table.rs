//! Tables as people save them: any usual delimiter, titles above the header, quotes, spaces and empty rows.
//!
//! ```text
//! let mut table = Table::open(input, |header| header.has(&["ms"]))?.ok_or(...)?;
//! let (tokens, ms) = (table.header().require(&["tokens"])?, table.header().require(&["ms"])?);
//! while let Some(row) = table.next_row()? {
//!     points.push((row.size(tokens)?, row.float(ms)?));
//! }
//! ```

use std::fmt::Display;
use std::io::{ErrorKind, Read};
use std::ops::Range;

use itertools::Itertools;

use super::lines::Lines;
use super::number::{Fault, Notation, quoted};
use crate::{Error, Result};

/// The header is among this many lines, within this many bytes.
pub(super) const HEADER_LINES: usize = 200;
const HEADER_BYTES: usize = 256 << 10;
const MAX_COLUMNS: usize = 16_384;
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The place of a column in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Column(pub(super) usize);

/// The names of a table's columns. They match whatever their letter case, spaces and punctuation.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    names: Vec<String>,
    pub(super) line: u64,
    delimiter: u8,
}

impl Header {
    /// The keys of a JSON record, to be searched like a header.
    pub(super) fn of_keys(names: Vec<String>, line: u64) -> Self {
        Self { names, line, delimiter: b',' }
    }

    /// The first line of `text` that `is_header` accepts when it is split at one of the delimiters.
    pub(super) fn search(text: &[u8], is_header: impl Fn(&Self) -> bool) -> Option<Self> {
        let mut lines = Lines::new(&text[..text.len().min(HEADER_BYTES)]);
        let mut cells = Cells::default();
        while lines.advance().ok()? && lines.number() <= HEADER_LINES as u64 {
            let splits = DELIMITERS.map(|delimiter| {
                cells.start();
                cells.unquote(lines.text(), delimiter);
                let name = |cell: &Range<usize>| {
                    String::from_utf8_lossy(&cells.unquoted[cell.clone()]).trim().to_owned()
                };
                Self {
                    names: cells.ranges.iter().map(name).collect(),
                    line: lines.number(),
                    delimiter,
                }
            });
            let accepted = splits.into_iter().filter(&is_header);
            if let Some(header) = accepted.min_by_key(|split| usize::MAX - split.names.len()) {
                return Some(header);
            }
        }
        None
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether a column has one of `names`.
    pub(crate) fn has(&self, names: &[&str]) -> bool {
        !matches!(self.find(names), Ok(None))
    }

    /// The column with the first of `names` that there is. Two columns of that name are an error.
    pub(crate) fn find(&self, names: &[&str]) -> Result<Option<Column>> {
        for name in names {
            match self.names.iter().positions(|own| same_name(own, name)).at_most_one() {
                Ok(None) => {}
                Ok(Some(index)) => return Ok(Some(Column(index))),
                Err(_) => {
                    return Err(Error::at_line(self.line, format!("two columns are named {name}")));
                }
            }
        }
        Ok(None)
    }

    /// Like [`find`](Self::find), with an error that lists the columns if there is none.
    pub(crate) fn require(&self, names: &[&str]) -> Result<Column> {
        let name = names.first().unwrap_or(&"");
        self.find(names)?.ok_or_else(|| self.lacks(format!("there is no column {name}")))
    }

    /// An error about a missing column, which lists those that there are.
    pub(crate) fn lacks(&self, problem: impl Display) -> Error {
        let names = self.names.iter().take(30).map(|name| quoted(name.as_bytes())).format(", ");
        Error::at_line(self.line, format!("{problem}; the columns are {names}"))
    }
}

pub(super) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// A streaming reader of the rows under a header.
pub(crate) struct Table<R> {
    lines: Lines<R>,
    header: Header,
    notation: Notation,
    cells: Cells,
}

impl<R: Read> Table<R> {
    /// Moves past the first line that `is_header` accepts. `None` if none of the first 200 lines is one.
    pub(crate) fn open(input: R, is_header: impl Fn(&Header) -> bool) -> Result<Option<Self>> {
        let mut lines = Lines::new(input);
        let header = Header::search(lines.peek(HEADER_BYTES)?, is_header);
        header.map(|header| Self::under(header, lines)).transpose()
    }

    pub(super) fn under(header: Header, mut lines: Lines<R>) -> Result<Self> {
        while lines.number() < header.line && lines.advance()? {}
        let notation = Notation::new(header.delimiter);
        Ok(Self { lines, header, notation, cells: Cells::default() })
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    /// The next row that is not empty, a `#` comment or the header again.
    #[inline]
    pub(crate) fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            if !self.lines.advance()? {
                if self.lines.broken_off() {
                    let cut = "the compressed file is cut off";
                    return Err(std::io::Error::new(ErrorKind::UnexpectedEof, cut).into());
                }
                return Ok(None);
            }
            let line = self.lines.number();
            let usual = self.lines.text().first().is_some_and(u8::is_ascii_digit);
            if !usual && is_remark(self.lines.text(), self.header.delimiter) {
                continue;
            }
            if !self.cells.split(self.lines.text(), self.header.delimiter) {
                self.read_quoted(line)?;
            }
            if !usual && self.row(line).is_filler() {
                continue;
            }
            let row = self.row(line);
            let columns = self.header.names.len();
            if (columns..row.cells.len()).any(|extra| !row.bytes(Column(extra)).is_empty()) {
                return Err(row.error(format!(
                    "the row has {} cells and the header has {columns}; \
                     put quotes around a cell that holds {:?}, and write numbers without separators",
                    row.cells.len(),
                    char::from(self.header.delimiter),
                )));
            }
            return Ok(Some(row));
        }
    }

    #[inline]
    fn row(&self, line: u64) -> Row<'_> {
        let Cells { ranges, unquoted, has_quotes, .. } = &self.cells;
        Row {
            text: if *has_quotes { unquoted } else { self.lines.text() },
            cells: ranges,
            header: &self.header,
            notation: &self.notation,
            line,
            terminated: self.lines.terminated(),
        }
    }

    /// Reads a row with quotes, which may go on over further lines.
    fn read_quoted(&mut self, line: u64) -> Result<()> {
        let unclosed = || Error::at_line(line, "a quote that opens in this row is never closed");
        self.cells.start();
        while !self.cells.unquote(self.lines.text(), self.header.delimiter) {
            if !self.lines.terminated() && self.lines.number() == line {
                // Cut off inside the quotes: the row lacks that cell.
                break;
            }
            self.lines.check_length(self.cells.unquoted.len()).map_err(|_| unclosed())?;
            if !self.lines.advance()? {
                return Err(unclosed());
            }
        }
        Ok(())
    }
}

/// Whether a line is a comment or a Markdown fence, and not a row that starts with a cell such as `#N/A`.
fn is_remark(line: &[u8], delimiter: u8) -> bool {
    match line.trim_ascii_start() {
        [b'#', b' ', ..] | [b'`', b'`', b'`', ..] => true,
        [b'#', rest @ ..] => !rest.contains(&delimiter),
        _ => false,
    }
}

/// The cells of one row: places in its line or, if it has quotes, in `unquoted`.
#[derive(Default)]
struct Cells {
    ranges: Vec<Range<usize>>,
    unquoted: Vec<u8>,
    has_quotes: bool,
    in_quotes: bool,
}

impl Cells {
    /// Splits a line, unless it has a quote.
    #[inline]
    fn split(&mut self, line: &[u8], delimiter: u8) -> bool {
        self.ranges.clear();
        self.has_quotes = false;
        let mut start = 0;
        for (at, &byte) in line.iter().enumerate() {
            if byte == delimiter && self.ranges.len() < MAX_COLUMNS {
                self.ranges.push(start..at);
                start = at + 1;
            } else if byte == b'"' {
                return false;
            }
        }
        self.ranges.push(start..line.len());
        true
    }

    fn start(&mut self) {
        self.ranges.clear();
        self.unquoted.clear();
        (self.has_quotes, self.in_quotes) = (true, false);
    }

    /// Takes in one line of a row, and tells whether the row is complete.
    fn unquote(&mut self, line: &[u8], delimiter: u8) -> bool {
        let mut start = self.ranges.last().map_or(0, |cell| cell.end);
        let mut blank = !self.in_quotes;
        let mut bytes = line.iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' if self.in_quotes && bytes.next_if_eq(&b'"').is_none() => {
                    self.in_quotes = false
                }
                b'"' if blank => (self.in_quotes, blank) = (true, false),
                _ if byte == delimiter && !self.in_quotes && self.ranges.len() < MAX_COLUMNS => {
                    self.ranges.push(start..self.unquoted.len());
                    (start, blank) = (self.unquoted.len(), true);
                }
                _ => {
                    blank &= byte == b' ';
                    self.unquoted.push(byte);
                }
            }
        }
        match self.in_quotes {
            true => self.unquoted.push(b'\n'),
            false => self.ranges.push(start..self.unquoted.len()),
        }
        !self.in_quotes
    }
}

/// One row. Its errors name the line, the column and the value.
pub(crate) struct Row<'a> {
    text: &'a [u8],
    cells: &'a [Range<usize>],
    header: &'a Header,
    pub(super) notation: &'a Notation,
    /// The line on which the row starts, from 1.
    pub(crate) line: u64,
    /// Whether a line break follows. Only the last row can lack it.
    pub(super) terminated: bool,
}

impl<'a> Row<'a> {
    /// A cell without the spaces around it. One that the row lacks is empty.
    #[inline]
    pub(crate) fn bytes(&self, column: Column) -> &'a [u8] {
        self.cells.get(column.0).map_or(&[], |cell| self.text[cell.clone()].trim_ascii())
    }

    /// A whole number from 0 to [`MAX_SIZE`](crate::limits::MAX_SIZE).
    #[inline]
    pub(crate) fn size(&self, column: Column) -> Result<u64> {
        self.notation.size(self.bytes(column)).map_err(|fault| self.bad_cell(column, fault))
    }

    /// A whole number that is not negative.
    #[inline]
    pub(crate) fn count(&self, column: Column) -> Result<u64> {
        self.notation.count(self.bytes(column)).map_err(|fault| self.bad_cell(column, fault))
    }

    /// A finite number, of either sign.
    pub(crate) fn float(&self, column: Column) -> Result<f64> {
        self.notation.float(self.bytes(column)).map_err(|fault| self.bad_cell(column, fault))
    }

    /// An error that reads `line 7: tokens "x" <fault>`.
    #[cold]
    pub(crate) fn bad_cell(&self, column: Column, fault: Fault) -> Error {
        let name = self.header.names.get(column.0).map_or("", String::as_str);
        self.error(format!("{} {} {fault}", name.escape_debug(), quoted(self.bytes(column))))
    }

    /// An error on this row's line.
    #[cold]
    pub(crate) fn error(&self, problem: impl Into<String>) -> Error {
        Error::at_line(self.line, problem)
    }

    /// Whether this row has a cell for each column, and a number among them.
    pub(super) fn is_plausible(&self) -> bool {
        self.cells.len() >= self.header.names.len()
            && (0..self.cells.len()).any(|index| self.float(Column(index)).is_ok())
    }

    /// Whether the text ends where this cell would start.
    #[inline]
    pub(super) fn is_unwritten(&self, column: Column) -> bool {
        self.ends_text(column) && self.bytes(column).is_empty()
    }

    /// Whether the text ends before this row's last cell starts.
    #[inline]
    pub(super) fn is_cut_short(&self) -> bool {
        !self.terminated && self.cells.len() < self.header.names.len()
    }

    /// Whether the text ends in this cell.
    pub(super) fn ends_text(&self, column: Column) -> bool {
        !self.terminated && column.0 + 1 == self.cells.len()
    }

    /// Whether this is an empty row, a rule under the header, or the header of a file joined on.
    fn is_filler(&self) -> bool {
        let cells = || (0..self.cells.len()).map(|index| self.bytes(Column(index)));
        let is_rule = |cell: &[u8]| cell.iter().all(|byte| b"-:=\x1a".contains(byte));
        let is_name =
            |(cell, name): (&[u8], &String)| same_name(&String::from_utf8_lossy(cell), name);
        !self.is_cut_short() && cells().zip(&self.header.names).all(is_name) || cells().all(is_rule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(text: &str) -> Result<Vec<f64>> {
        let mut table = Table::open(text.as_bytes(), |header| header.has(&["ms"]))?.unwrap();
        let (ms, mut times) = (table.header().require(&["ms"])?, Vec::new());
        while let Some(row) = table.next_row()? {
            times.push(row.float(ms)?);
        }
        Ok(times)
    }

    #[test]
    fn a_mark_before_three_digits_is_read_as_the_rest_of_the_file_shows() {
        for (text, expected) in [
            ("Costs\ntokens,MS\n1,12\n2,1.250", [12.0, 1.25]),
            ("tokens;ms\n1;12\n2;1,250", [12.0, 1.25]),
            ("tokens;ms\n1;12.000\n2;1.250", [12.0, 1.25]),
            ("tokens,ms\n1,\"0,5\"\n2,\"1,250\"", [0.5, 1.25]),
            ("tokens,ms\n1,0.5\n2,\"1,250\"", [0.5, 1250.0]),
            ("tokens;ms\n1;0,5\n2;1.250,5", [0.5, 1250.5]),
        ] {
            assert_eq!(times(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn where_nothing_shows_it_the_number_is_refused() {
        for (text, message) in [
            ("tokens,ms\n1,12\n2,\"1,250\"", "line 3: ms \"1,250\" could have"),
            ("tokens\tms\n2\t1,250", "could have"),
            ("tokens;ms\n1;900\n2;1.250", "could have"),
            ("tokens;ms\n1;1.250\n2;1.250.000", "unlike"),
            ("tokens,ms\n1,nan", "not a number"),
        ] {
            let error = times(text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
