//! Files of any known format, added up into one histogram.

mod bench;
mod detect;
mod gaudi;
mod json;
mod log;
mod requests;
mod saved;
mod sglang;
mod step_table;
mod time;
mod tpu;

pub use saved::write_histogram;
pub use step_table::write_steps;

use std::io::{ErrorKind, Read};

use itertools::Itertools;

use self::detect::Format;
use super::lines::Lines;
use super::step::StepCounter;
use super::table::{Row, Table};
use super::{Counting, Note, Options, Replay, Trace, Wanted};
use crate::{Error, Histogram, Result, Runner, Settings};

/// Adds up step logs, request traces and saved histograms, telling each format from the content.
///
/// ```
/// use padplan::workload::{Options, Reader};
/// use padplan::{Histogram, Settings};
///
/// let (settings, options) = (Settings::default(), Options::default());
/// let mut reader = Reader::new(&settings, &options)?;
/// reader.add(&b"size,count\n8,120\n24,3\n"[..])?;
/// let (histogram, _notes) = reader.finish()?;
/// assert_eq!(histogram.series[Histogram::SIZE].len(), 2);
/// # Ok::<(), padplan::Error>(())
/// ```
pub struct Reader<'a> {
    settings: &'a Settings,
    options: &'a Options,
    runner: Option<Runner>,
    counting: Counting,
    total: Histogram,
    /// The steps of the files that hold one each, which make one source together.
    single_steps: StepCounter,
}

impl<'a> Reader<'a> {
    /// A reader that counts what the runner of `settings` needs, or everything if they name none.
    pub fn new(settings: &'a Settings, options: &'a Options) -> Result<Self> {
        options.validate()?;
        let counting = Counting::of(settings)?;
        let (runner, single_steps) = (settings.chosen_runner().ok(), StepCounter::new(counting));
        Ok(Self { settings, options, runner, counting, total: Histogram::default(), single_steps })
    }

    /// Counts one source, which has come through [`text::decode`](crate::text::decode). A request trace is replayed.
    pub fn add(&mut self, input: impl Read) -> Result<Vec<Note>> {
        let mut lines = Lines::new(input);
        let mut notes = Vec::new();
        let format = detect::format(&mut lines, self.options)?;
        let is_saved = matches!(format, Format::Histogram);
        let histogram = match format {
            Format::Histogram => saved::read(lines, self.counting.wanted)?,
            Format::Steps(header) => step_table::read(
                Table::under(header, lines)?,
                self.counting,
                self.runner,
                &mut notes,
            )?,
            Format::Sizes(header) => {
                step_table::read_sizes(Table::under(header, lines)?, &mut notes)?
            }
            Format::Events => gaudi::read(lines, self.counting.block_size, &mut notes)?,
            Format::TpuStats(layout) => {
                match tpu::read(lines, layout, self.counting, &mut notes)? {
                    tpu::Steps::Many(histogram) => histogram,
                    tpu::Steps::One(step, padded) => {
                        self.check_series(&[Histogram::TOKENS, Histogram::DECODE_REQUESTS])?;
                        self.single_steps.count(&step, padded)?;
                        return Ok(notes);
                    }
                }
            }
            Format::Log { otherwise } => {
                let histogram = log::read(lines, self.counting, self.options, &mut notes)?;
                if histogram.is_empty() {
                    return Err(otherwise.unwrap_or_else(|| detect::no_steps(self.runner)));
                }
                histogram
            }
            Format::Requests(form) => {
                let trace = requests::read(lines, form, self.options, &mut notes)?;
                let replay = Replay::new(trace, self.settings, self.options)?;
                notes.extend(replay.notes());
                replay.histogram(self.counting)?
            }
        };
        if histogram.is_empty() {
            return Err(Error::input("there are no steps in the file; record some traffic first"));
        }
        // A recorder names its series after the phases of its plan, so a saved histogram may have any.
        if !is_saved {
            self.check_series(&histogram.series.keys().map(String::as_str).collect_vec())?;
        }
        self.check_counting(&histogram)?;
        self.total.merge(histogram)?;
        Ok(notes)
    }

    /// The sum of all sources, and notes on it as a whole.
    pub fn finish(mut self) -> Result<(Histogram, Vec<Note>)> {
        let files = self.single_steps.steps();
        self.total.merge(self.single_steps.finish())?;
        if self.total.is_empty() {
            return Err(Error::missing(
                "--workload",
                "give a step log, a request trace or a histogram",
            ));
        }
        Ok((self.total, (files > 1).then_some(Note::SingleSteps { files }).into_iter().collect()))
    }

    /// Refuses a source that would silently add nothing to this runner's fit.
    fn check_series(&self, given: &[&str]) -> Result<()> {
        use Histogram as H;
        let (runner, useful): (_, &[&str]) = match self.runner {
            Some(runner @ Runner::Gaudi) => (runner, &[H::PROMPT, H::DECODE]),
            Some(runner @ (Runner::Tpu | Runner::Vllm)) => (runner, &[H::TOKENS, H::SIZE]),
            Some(runner @ Runner::Sglang) => {
                (runner, &[H::PREFILL_TOKENS, H::DECODE_REQUESTS, H::SIZE])
            }
            Some(Runner::Custom) | None => return Ok(()),
        };
        if given.iter().any(|name| useful.contains(name)) {
            return Ok(());
        }
        Err(Error::input(format!(
            "the file gives {} and {runner} needs {}; give a request trace, or {}",
            given.join(", "),
            useful.join(" or "),
            detect::how_to_record(runner),
        )))
    }

    /// Refuses shapes that were counted under other settings than those given.
    fn check_counting(&self, histogram: &Histogram) -> Result<()> {
        let Counting { wanted, block_size, prompt_batching } = self.counting;
        let is_gaudi = self.runner == Some(Runner::Gaudi);
        if let Some(theirs) = histogram.block_size.filter(|&theirs| theirs != block_size)
            && wanted == Wanted::All
            && (is_gaudi || self.settings.engine.block_size.is_some())
        {
            return Err(other_block_size(theirs, block_size));
        }
        match histogram.prompt_batching {
            Some(theirs) if is_gaudi && theirs != prompt_batching => Err(Error::input(format!(
                "the histogram was counted with {theirs} and the settings ask for {prompt_batching}; \
                 save it again under these settings"
            ))),
            _ => Ok(()),
        }
    }
}

/// Reads a request trace of any known format, which has come through [`text::decode`](crate::text::decode).
pub fn read_trace(input: impl Read, options: &Options) -> Result<(Trace, Vec<Note>)> {
    options.validate()?;
    let (mut lines, mut notes) = (Lines::new(input), Vec::new());
    match detect::format(&mut lines, options)? {
        Format::Requests(form) => Ok((requests::read(lines, form, options, &mut notes)?, notes)),
        Format::Log { otherwise } => Err(otherwise.unwrap_or_else(|| {
            Error::input(
                "this is not a request trace: give a table or JSON Lines of prompt and output \
                 lengths, or the result of vllm bench serve --save-detailed",
            )
        })),
        _ => Err(Error::input("this file holds steps, not requests; use it as a --workload")),
    }
}

fn other_block_size(theirs: u64, ours: u64) -> Error {
    Error::input(format!(
        "the file counts blocks of {theirs} tokens and block_size is {ours}; \
         give --block-size {theirs}, or traffic from a server with these settings"
    ))
}

/// What became of one record.
enum Record {
    Read,
    CutOff,
}

/// Hands each row to `read`, and notes a last one that is cut off.
fn for_each_row(
    table: &mut Table<impl Read>,
    notes: &mut Vec<Note>,
    mut read: impl FnMut(&Row<'_>) -> Result<Record>,
) -> Result<()> {
    loop {
        let line = match table.next_row() {
            Ok(None) => return Ok(()),
            Ok(Some(row)) if row.is_cut_short() => Some(row.line),
            Ok(Some(row)) => match read(&row)? {
                Record::Read => continue,
                Record::CutOff => Some(row.line),
            },
            Err(Error::Io(error)) if error.kind() == ErrorKind::UnexpectedEof => None,
            Err(error) => return Err(error),
        };
        notes.push(Note::CutOff { line });
        return Ok(());
    }
}
