//! Cost tables as CSV.

use std::io::Read;

use super::CostTable;
use crate::limits::at_most;
use crate::workload::table::{Column, Row, Table};
use crate::{Error, Result, Shape};

const MS: &[&str] = &["ms", "milliseconds", "time_ms"];
/// Each shape's cost weighs every measured one.
const MAX_SHAPE_ROWS: u64 = 10_000;
const MAX_TOKEN_ROWS: u64 = 1_000_000;

impl CostTable {
    /// Reads `tokens,ms` or `phase,batch,query,blocks,ms`.
    pub fn read(input: impl Read) -> Result<Self> {
        let no_header = || {
            Error::input(
                "a cost table needs the header `tokens,ms` or `phase,batch,query,blocks,ms`",
            )
        };
        let is_header = |header: &crate::workload::table::Header| {
            header.has(MS) && header.has(&["tokens", "phase"])
        };
        let mut table = Table::open(input, is_header)?.ok_or_else(no_header)?;
        let ms = table.header().require(MS)?;
        if !table.header().has(&["batch", "query", "blocks"]) {
            let (tokens, mut rows) = (table.header().require(&["tokens"])?, Vec::new());
            while let Some(row) = table.next_row()? {
                rows.push((positive(&row, tokens)?, time(&row, ms)?));
                at_most("rows in a cost table", rows.len() as u64, MAX_TOKEN_ROWS)?;
            }
            return Self::by_tokens(rows);
        }
        let column = |name| table.header().require(&[name]);
        let (phase, batch, query, blocks) =
            (column("phase")?, column("batch")?, column("query")?, column("blocks")?);
        let (mut prompt, mut decode) = (Vec::new(), Vec::new());
        while let Some(row) = table.next_row()? {
            let rows = match row.bytes(phase).to_ascii_lowercase().trim_ascii() {
                b"prompt" | b"prefill" => &mut prompt,
                b"decode" => &mut decode,
                other => {
                    return Err(row.error(format!(
                        "phase must be prompt or decode, not {:?}",
                        String::from_utf8_lossy(other)
                    )));
                }
            };
            rows.push((
                Shape::new(positive(&row, batch)?, positive(&row, query)?, row.size(blocks)?),
                time(&row, ms)?,
            ));
            at_most("rows of a phase in a cost table", rows.len() as u64, MAX_SHAPE_ROWS)?;
        }
        Self::by_shapes(prompt, decode)
    }
}

fn positive(row: &Row<'_>, column: Column) -> Result<u64> {
    Some(row.size(column)?)
        .filter(|&size| size > 0)
        .ok_or_else(|| row.error("tokens, batch and query must be at least 1"))
}

fn time(row: &Row<'_>, column: Column) -> Result<f64> {
    if row.bytes(column).trim_ascii().is_empty() {
        return Err(row.error("ms is empty; fill in the measured time, or delete the row"));
    }
    let ms = row.float(column)?;
    CostTable::is_time(ms)
        .then_some(ms)
        .ok_or_else(|| row.error(format!("ms must be above 0 and at most 1e9, not {ms}")))
}
