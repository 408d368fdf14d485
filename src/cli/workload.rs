//! `padplan replay` and `padplan histogram`, and the workload flags of other commands.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};

use super::files;
use super::output::{self, Format, OutputArgs};
use super::settings::SettingsArgs;
use crate::workload::{
    Note, Options, Reader, Replay, TimeUnit, read_trace, write_histogram, write_steps,
};
use crate::{Extent, Histogram, Settings, Shape};

/// Deeper than this, a folder is taken to link to itself.
const FOLDER_DEPTH: usize = 16;

#[derive(Subcommand, Debug)]
pub(super) enum WorkloadCommand {
    /// Turn a request trace into the steps that vLLM's scheduler would take
    #[command(
        after_help = "Example:\n  padplan replay examples/requests.csv --max-model-len 4096 --num-blocks 2048 -o steps.csv"
    )]
    Replay {
        /// A table or JSON Lines of requests, or a result of `vllm bench serve`
        trace: PathBuf,
        /// Write the step table to FILE
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        requests: TraceArgs,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Count the shapes in logs and traces, to look at them or to save and merge them
    #[command(
        mut_arg("workload", |workload| workload.required(true)),
        after_help = "Example:\n  padplan histogram --workload examples/requests.csv -o traffic.json"
    )]
    Histogram {
        #[command(flatten)]
        workload: WorkloadArgs,
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        settings: SettingsArgs,
    },
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Workload")]
pub(super) struct WorkloadArgs {
    /// Step logs, request traces, saved histograms or folders of them; they add up
    #[arg(long, value_name = "FILE", num_args = 1..)]
    workload: Vec<PathBuf>,
    /// SGLang: the steps that a decode line stands for [default: as the log shows, or 40]
    #[arg(long, value_name = "STEPS")]
    decode_log_interval: Option<u64>,
    #[command(flatten)]
    requests: TraceArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Request traces")]
pub(super) struct TraceArgs {
    /// The column or key of arrival times
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The column or key of prompt lengths
    #[arg(long, value_name = "NAME")]
    input_column: Option<String>,
    /// The column or key of output lengths
    #[arg(long, value_name = "NAME")]
    output_column: Option<String>,
    /// The unit of times that are plain numbers: s, ms, us or ns
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<TimeUnit>,
    /// The tokens that each of hash_ids stands for [default: as the lengths show]
    #[arg(long, value_name = "TOKENS")]
    hash_block_size: Option<u64>,
    /// Send this many requests a second (Poisson, the same on every run) in place of the trace's times
    #[arg(long, value_name = "PER_SECOND", conflicts_with = "concurrency")]
    rate: Option<f64>,
    /// Keep this many requests in flight in place of the trace's times
    #[arg(long, value_name = "REQUESTS")]
    concurrency: Option<u64>,
    /// Multiply the time between arrivals; 0.5 doubles the load
    #[arg(long, value_name = "FACTOR", default_value_t = Options::default().stretch)]
    stretch: f64,
    /// The fixed time of a step, in microseconds
    #[arg(long, value_name = "US", default_value_t = Options::default().step_us)]
    step_us: u64,
    /// The time that each token adds to a step, in microseconds
    #[arg(long, value_name = "US", default_value_t = Options::default().token_us)]
    token_us: u64,
    /// The first request to replay, counted from 0 in order of arrival
    #[arg(long, value_name = "ROW", default_value_t = 0)]
    first_row: u64,
    /// The most requests to replay
    #[arg(long, value_name = "ROWS")]
    row_count: Option<u64>,
}

impl TraceArgs {
    fn options(&self) -> Options {
        Options {
            time_column: self.time_column.clone(),
            input_column: self.input_column.clone(),
            output_column: self.output_column.clone(),
            time_unit: self.time_unit,
            hash_block_size: self.hash_block_size,
            rate: self.rate,
            concurrency: self.concurrency,
            stretch: self.stretch,
            step_us: self.step_us,
            token_us: self.token_us,
            first_row: self.first_row,
            row_count: self.row_count,
            decode_log_interval: None,
        }
    }
}

impl WorkloadArgs {
    /// Whether no workload was given.
    pub(super) fn is_empty(&self) -> bool {
        self.workload.is_empty()
    }

    /// The files as they were given.
    pub(super) fn names(&self) -> Vec<String> {
        self.workload.iter().map(|path| files::name(path)).collect()
    }

    /// Counts all the files and prints their notes.
    pub(super) fn read(&self, settings: &Settings) -> Result<Histogram> {
        let options =
            Options { decode_log_interval: self.decode_log_interval, ..self.requests.options() };
        let (histogram, notes) = read_workload(&self.workload, settings, &options)?;
        print_notes(&notes);
        Ok(histogram)
    }
}

impl WorkloadCommand {
    pub(super) fn run(&self) -> Result<()> {
        match self {
            Self::Replay { trace, output, requests, settings } => {
                let settings = settings.gather(None)?.settings;
                let (mut replay, notes) = open_replay(trace, &settings, &requests.options())?;
                files::write(output.as_deref(), |out| Ok(write_steps(&mut replay, out)?))?;
                print_notes(&notes);
                Ok(())
            }
            Self::Histogram { workload, output, settings } => {
                let histogram = workload.read(&settings.gather(None)?.settings)?;
                let saves = output.output.is_some() && output.format.is_none();
                match output.format() {
                    Format::Table if !saves => {
                        output.emit(&histogram, |out| writeln!(out, "{}", summary(&histogram)))
                    }
                    Format::Yaml => {
                        anyhow::bail!("a histogram file is JSON; use --format json or a .json name")
                    }
                    _ => files::write(output.output.as_deref(), |out| {
                        Ok(write_histogram(&histogram, out)?)
                    }),
                }
            }
        }
    }
}

/// Adds up files and folders into one histogram. The notes are sentences that name their file.
pub(crate) fn read_workload(
    paths: &[PathBuf],
    settings: &Settings,
    options: &Options,
) -> Result<(Histogram, Vec<String>)> {
    let (mut reader, mut notes) = (Reader::new(settings, options)?, Vec::new());
    for path in paths {
        for file in expand(path).with_context(|| files::name(path))? {
            notes.extend(about(&file, &files::read(&file, |input| reader.add(input))?));
        }
    }
    let (histogram, overall) = reader.finish()?;
    notes.extend(overall.iter().map(Note::to_string));
    Ok((histogram, notes))
}

/// Reads a request trace and prepares its replay. The notes are sentences that name the file.
pub(crate) fn open_replay(
    path: &Path,
    settings: &Settings,
    options: &Options,
) -> Result<(Replay, Vec<String>)> {
    files::read(path, |input| {
        let (trace, mut notes) = read_trace(input, options)?;
        let replay = Replay::new(trace, settings, options)?;
        notes.extend(replay.notes());
        Ok((replay, about(path, &notes)))
    })
}

fn about(path: &Path, notes: &[Note]) -> Vec<String> {
    notes.iter().map(|note| format!("{}: {note}", files::name(path))).collect()
}

fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| output::note(format_args!("note: {note}")));
}

/// The files that `path` stands for, in name order. tpu-inference leaves its statistics in subfolders among other
/// profiles, and its log of all steps repeats those of the per-step files.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    list(path, FOLDER_DEPTH, &mut found)?;
    found.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
    let tpu_kinds = ["all_batches_stats_", "batch_composition_stats_"];
    match tpu_kinds.iter().find(|kind| found.iter().any(|file| name_starts(file, kind))) {
        Some(kind) => found.retain(|file| name_starts(file, kind)),
        None => ensure!(!found.is_empty(), "the folder has no files"),
    }
    Ok(found)
}

fn list(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    ensure!(
        depth > 0,
        "{} lies more than {FOLDER_DEPTH} folders deep; name the files",
        folder.display()
    );
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            hidden if name_starts(&hidden, ".") => {}
            inner if inner.is_dir() => list(&inner, depth - 1, found)?,
            file => found.push(file),
        }
    }
    Ok(())
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// One line for each axis of each series.
fn summary(histogram: &Histogram) -> String {
    let mut rows = Vec::new();
    for (name, series) in &histogram.series {
        let mut axes: BTreeMap<&str, BTreeMap<u64, u128>> = BTreeMap::new();
        for (seen, counts) in series {
            let mut add = |axis, size| {
                *axes.entry(axis).or_default().entry(size).or_default() +=
                    u128::from(counts.total());
            };
            match seen.shape {
                Extent::Size(size) => add("", size),
                Extent::Shape(Shape { batch, query, blocks }) => {
                    add(" batch", batch);
                    add(" query", query);
                    add(" blocks", blocks);
                }
            }
        }
        for (axis, sizes) in axes {
            let total: u128 = sizes.values().sum();
            let [least, median, high, most] = [0, 50, 99, 100].map(|percent| {
                let mut running = 0;
                let reached = sizes.iter().find(|&(_, count)| {
                    running += count;
                    running * 100 >= total * percent
                });
                reached.map(|(size, _)| size.to_string()).unwrap_or_default()
            });
            let name = format!("{}{axis}", name.escape_debug());
            rows.push([name, total.to_string(), least, median, high, most]);
        }
    }
    output::table(["series", "count", "min", "median", "p99", "max"], rows)
}
