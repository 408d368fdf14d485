//! Where results and notes go, and in which format.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use comfy_table::{Table, presets};
use serde::Serialize;

use super::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// A short view for people
    Table,
    Json,
    Yaml,
}

impl Format {
    /// The format that a file's extension stands for, looking past `.gz`.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputArgs {
    /// Write the result to FILE; its extension chooses the format
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The format of the result
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

impl OutputArgs {
    pub(crate) fn format(&self) -> Format {
        self.format.or_else(|| Format::of(self.output.as_deref()?)).unwrap_or(Format::Table)
    }

    /// Writes `value` for programs, or lets `for_people` write its view.
    pub(crate) fn emit(
        &self,
        value: &impl Serialize,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        files::write(self.output.as_deref(), |out| match self.format() {
            Format::Table => Ok(for_people(out)?),
            Format::Json => Ok(writeln!(out, "{}", serde_json::to_string(value)?)?),
            Format::Yaml => Ok(write!(out, "{}", serde_yaml::to_string(value)?)?),
        })
    }
}

/// Prints to standard error. A closed stream is no reason to stop.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Columns without borders, and without a final line break.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
