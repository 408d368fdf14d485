//! vLLM's layerwise profile as a table.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const SEPARATOR: &str = " | ";
const ELLIPSIS: &str = "...";

/// Which of a profile's two tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableKind {
    /// Layers of one name added together.
    #[default]
    Summary,
    /// Each call on its own.
    Model,
}

impl FromStr for TableKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "summary" => Ok(Self::Summary),
            "model" => Ok(Self::Model),
            _ => Err(Error::setting("table", format!("must be summary or model, not {name:?}"))),
        }
    }
}

/// Which rows to show. The default is all of the summary, in the profile's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LayerView {
    /// The table.
    pub table: TableKind,
    /// The deepest level to show; 0 is the outermost.
    pub depth: Option<usize>,
    /// Show only this many rows under each layer: those with the most device time, in that order.
    pub top: Option<usize>,
}

/// One layer or kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerRow {
    /// How many layers it lies within.
    #[serde(default)]
    pub depth: usize,
    /// Its whole name.
    pub name: String,
    /// Host time in microseconds; in the model table only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_time_us: Option<f64>,
    /// Device time in microseconds, that of the rows under it included.
    pub cuda_time_us: f64,
    /// Its share of the phase's device time, in per cent.
    pub pct_cuda_time: f64,
    /// How often it ran; in the summary only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocations: Option<u64>,
    /// The operators that launched it; in the model table only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

/// One table of one phase. It displays exactly as vLLM's own script prints it.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerTable {
    /// Which table this is.
    pub kind: TableKind,
    /// Each layer, followed by those within it.
    pub rows: Vec<LayerRow>,
}

impl LayerTable {
    /// Reads `phase`, such as `prefill` or `decode_1`, from the JSON text of a profile.
    pub fn read(json: &str, phase: &str, view: LayerView) -> Result<Self> {
        if json.trim().is_empty() {
            return Err(Error::input("the file is empty"));
        }
        let mut input = serde_json::Deserializer::from_str(json);
        let found = input.deserialize_map(Profile { phase, table: view.table });
        let (trees, known) =
            found.and_then(|found| input.end().map(|()| found)).map_err(explain)?;
        if known.is_empty() {
            return Err(Error::input(
                "this is no layerwise profile: no phase has summary_stats or model_stats",
            ));
        }
        let trees = trees.ok_or_else(|| Error::UnknownPhase { name: phase.to_owned(), known })?;
        let mut rows = Vec::new();
        flatten(trees, 0, view, &mut rows);
        Ok(Self { kind: view.table, rows })
    }
}

fn explain(fault: serde_json::Error) -> Error {
    let cause = crate::workload::events::cause(&fault);
    let problem = if fault.is_eof() {
        "the file is cut off".to_owned()
    } else if cause.contains("recursion limit") {
        "the layers are nested more than 60 levels deep".to_owned()
    } else {
        format!("{cause} (at column {})", fault.column())
    };
    Error::at_line(fault.line() as u64, problem)
}

#[derive(Deserialize)]
struct Tree {
    entry: LayerRow,
    children: Vec<Tree>,
}

fn flatten(mut trees: Vec<Tree>, depth: usize, view: LayerView, rows: &mut Vec<LayerRow>) {
    if let Some(top) = view.top {
        trees.sort_by(|a, b| b.entry.cuda_time_us.total_cmp(&a.entry.cuda_time_us));
        trees.truncate(top);
    }
    for Tree { entry, children } in trees {
        rows.push(LayerRow { depth, ..entry });
        if view.depth.is_none_or(|deepest| depth < deepest) {
            flatten(children, depth + 1, view, rows);
        }
    }
}

/// Builds the one table that is asked for, and lists the phases that have such a table.
struct Profile<'a> {
    phase: &'a str,
    table: TableKind,
}

impl<'de> Visitor<'de> for Profile<'_> {
    type Value = (Option<Vec<Tree>>, Vec<String>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a layerwise profile, which is an object with an entry for each phase")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut trees, mut known) = (None, Vec::new());
        while let Some(name) = map.next_key::<String>()? {
            let is_wanted = name == self.phase;
            if !name.starts_with("prefill")
                && !name.starts_with("decode")
                && (name == "context" || !is_wanted)
            {
                map.next_value::<IgnoredAny>()?;
            } else if let Some(table) =
                map.next_value_seed(Phase { table: self.table, is_wanted })?
            {
                known.push(name);
                trees = is_wanted.then_some(table).or(trees);
            }
        }
        Ok((trees, known))
    }
}

/// A phase's table if it has one; left empty unless it is wanted.
struct Phase {
    table: TableKind,
    is_wanted: bool,
}

impl<'de> DeserializeSeed<'de> for Phase {
    type Value = Option<Vec<Tree>>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Phase {
    type Value = Option<Vec<Tree>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a phase, which is an object with summary_stats and model_stats")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let key = match self.table {
            TableKind::Summary => "summary_stats",
            TableKind::Model => "model_stats",
        };
        let mut trees = None;
        while let Some(name) = map.next_key::<String>()? {
            if name == key && self.is_wanted {
                trees = Some(map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
                trees = trees.or((name == key).then(Vec::new));
            }
        }
        Ok(trees)
    }
}

enum Cell<'a> {
    Text(&'a str),
    Number(Option<f64>),
}

/// A heading, a width in code points, and the cell of a row with its indented name.
type Column = (&'static str, usize, for<'a> fn(&'a LayerRow, &'a str) -> Cell<'a>);

const DEVICE_TIME: Column = ("cuda_time_us", 12, |row, _| Cell::Number(Some(row.cuda_time_us)));
const SHARE: Column = ("pct_cuda_time", 12, |row, _| Cell::Number(Some(row.pct_cuda_time)));
const SUMMARY: &[Column] = &[
    ("name", 80, |_, name| Cell::Text(name)),
    DEVICE_TIME,
    SHARE,
    ("invocations", 15, |row, _| Cell::Number(row.invocations.map(|count| count as f64))),
];
const MODEL: &[Column] = &[
    ("name", 60, |_, name| Cell::Text(name)),
    ("cpu_time_us", 12, |row, _| Cell::Number(row.cpu_time_us)),
    DEVICE_TIME,
    SHARE,
    ("trace", 60, |row, _| row.trace.as_deref().map_or(Cell::Number(None), Cell::Text)),
];

fn write_line<'a>(
    line: &mut String,
    cells: impl Iterator<Item = (Cell<'a>, usize)>,
) -> fmt::Result {
    line.clear();
    for (index, (cell, width)) in cells.enumerate() {
        line.push_str(if index == 0 { "" } else { SEPARATOR });
        match cell {
            Cell::Text(text) => match width.checked_sub(text.chars().count()) {
                Some(room) => line.extend([text, &" ".repeat(room)]),
                None => write!(line, "{text:.kept$}{ELLIPSIS}", kept = width - ELLIPSIS.len())?,
            },
            Cell::Number(Some(number)) => write!(line, "{number:>width$.2}")?,
            Cell::Number(None) => write!(line, "{:>width$}", "None")?,
        }
    }
    line.write_char('\n')
}

impl fmt::Display for LayerTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = if self.kind == TableKind::Summary { SUMMARY } else { MODEL };
        let (mut line, mut name) = (String::new(), String::new());
        write_line(
            &mut line,
            columns.iter().map(|&(heading, width, _)| (Cell::Text(heading), width)),
        )?;
        writeln!(f, "{line}{}", "=".repeat(line.len() - 1))?;
        for row in &self.rows {
            name.clear();
            if row.depth > 0 {
                write!(name, "|{} ", "-".repeat(row.depth))?;
            }
            name.push_str(&row.name);
            write_line(
                &mut line,
                columns.iter().map(|&(_, width, cell)| (cell(row, &name), width)),
            )?;
            f.write_str(&line)?;
        }
        Ok(())
    }
}
