//! Tables of steps: the one that a replay writes, and plain counts of sizes.

use std::io::{Read, Write};

use super::{Record, for_each_row, other_block_size};
use crate::histogram::{Builder, Counts, Observation};
use crate::limits::MAX_SIZE;
use crate::workload::number::digits;
use crate::workload::step::StepCounter;
use crate::workload::table::{Column, Header, Row, Table};
use crate::workload::{Counting, Note, Prefill, Replay, Step, Wanted};
use crate::{Error, Histogram, Result, Runner};

const COLUMNS: [&str; 8] = [
    "step",
    "time_us",
    "tokens",
    "requests",
    "prefill_tokens",
    "decode_requests",
    "decode_blocks",
    "prefills",
];
const SHAPE_COLUMNS: &[&str] = &["decode_requests", "decode_blocks", "prefills"];
const SIZE: &[&str] = &["size", "batch_size", "tokens", "num_tokens"];
const COUNT: &[&str] = &["count", "counts", "frequency"];

/// Writes the remaining steps of a replay as a step table, and returns how many there were.
/// The table holds one rank, so a replay of several is refused.
pub fn write_steps(replay: &mut Replay, mut out: impl Write) -> Result<u64> {
    if replay.ranks() > 1 {
        return Err(Error::setting(
            "data_parallel_size",
            "a step table holds one rank; give the trace itself as the --workload, which replays all ranks",
        ));
    }
    let mut text = format!("{}\n", COLUMNS.join(",")).into_bytes();
    let put = |text: &mut Vec<u8>, number: u64, then: u8| {
        text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        text.push(then);
    };
    let mut steps = 0;
    while let Some([step]) = replay.next_step()? {
        let Step {
            time_us, tokens, requests, prefill_tokens, decode_requests, decode_blocks, ..
        } = *step;
        for number in
            [steps, time_us, tokens, requests, prefill_tokens, decode_requests, decode_blocks]
        {
            put(&mut text, number, b',');
        }
        for prefill in &step.prefills {
            put(&mut text, prefill.query, b':');
            put(&mut text, prefill.computed, b' ');
        }
        text.pop_if(|last| *last == b' ');
        text.push(b'\n');
        steps += 1;
        if text.len() >= 128 << 10 {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)?;
    Ok(steps)
}

pub(super) fn has_steps(header: &Header) -> bool {
    header.has(&["tokens", "decode_requests", "prefills"])
        && COLUMNS.iter().filter(|name| header.has(&[name])).count() > 1
}

pub(super) fn has_sizes(header: &Header) -> bool {
    header.has(SIZE) && header.has(COUNT)
}

pub(super) fn read_sizes(mut table: Table<impl Read>, notes: &mut Vec<Note>) -> Result<Histogram> {
    let (size, count) = (table.header().require(SIZE)?, table.header().require(COUNT)?);
    let mut builder = Builder::new();
    let series = builder.series(Histogram::SIZE);
    for_each_row(&mut table, notes, |row| {
        if row.is_unwritten(size) || row.is_unwritten(count) {
            return Ok(Record::CutOff);
        }
        let (size, count) = (row.size(size)?, row.count(count)?);
        builder.add(series, Observation::of(size), if size > 0 { count } else { 0 })?;
        Ok(Record::Read)
    })?;
    Ok(builder.finish())
}

pub(super) fn read(
    mut table: Table<impl Read>,
    counting: Counting,
    runner: Option<Runner>,
    notes: &mut Vec<Note>,
) -> Result<Histogram> {
    let columns = Columns::of(table.header(), runner)?;
    let shapes = counting.wanted == Wanted::All;
    let mut counter = StepCounter::new(counting);
    let (mut step, mut before) = (Step::default(), Step::default());
    let (mut order, mut witnesses) = (Order::default(), Vec::new());
    for_each_row(&mut table, notes, |row| {
        let number = columns.step.map(|column| row.count(column)).transpose()?;
        if let Record::CutOff = columns.read(row, shapes, &mut step)? {
            return Ok(Record::CutOff);
        }
        counter.count(&step, None)?;
        let follows = number.is_none_or(|number| order.follows(number));
        if shapes && witnesses.len() < Witness::ENOUGH {
            witnesses.extend(Witness::of(&before, &step).filter(|_| follows));
            std::mem::swap(&mut before, &mut step);
        }
        Ok(Record::Read)
    })?;
    check_block_size(&witnesses, counting.block_size)?;
    let shuffled = order.late > counter.steps() / 100;
    let mut histogram = counter.finish();
    if shuffled {
        histogram.map_counts(|counts| Counts { unordered: counts.total(), ..Counts::default() });
        notes.push(Note::Shuffled);
    }
    Ok(histogram)
}

struct Columns {
    step: Option<Column>,
    /// Tokens, requests, prefill tokens, decode requests and decode blocks.
    sizes: [Option<Column>; 5],
    prefills: Option<Column>,
}

impl Columns {
    /// Only the columns that `runner` needs must be there.
    fn of(header: &Header, runner: Option<Runner>) -> Result<Self> {
        let needed: &[&str] = match runner {
            Some(Runner::Gaudi) => SHAPE_COLUMNS,
            Some(Runner::Tpu | Runner::Vllm) => &["tokens"],
            Some(Runner::Sglang) => &["prefill_tokens", "decode_requests"],
            _ if header.has(&["decode_blocks", "prefills"]) => SHAPE_COLUMNS,
            _ => &[],
        };
        needed.iter().try_for_each(|name| header.require(&[name]).map(drop))?;
        let mut found = [None; 8];
        for (column, name) in found.iter_mut().zip(COLUMNS) {
            *column = header.find(&[name])?;
        }
        let [step, _, sizes @ .., prefills] = found;
        Ok(Self { step, sizes, prefills })
    }

    #[inline]
    fn read(&self, row: &Row<'_>, shapes: bool, step: &mut Step) -> Result<Record> {
        let [tokens, requests, prefill_tokens, decode_requests, decode_blocks] = self.sizes;

        if !row.terminated && self.sizes.iter().flatten().any(|&cell| row.is_unwritten(cell)) {
            return Ok(Record::CutOff);
        }
        let size = |column: Option<Column>| column.map_or(Ok(0), |column| row.size(column));
        step.tokens = size(tokens)?;
        step.requests = size(requests)?;
        step.prefill_tokens = size(prefill_tokens)?;
        step.decode_requests = size(decode_requests)?;
        step.decode_blocks = size(decode_blocks)?;
        if let Some(tokens) = tokens
            && step.tokens < step.requests.max(step.prefill_tokens + step.decode_requests)
        {
            return Err(row.bad_cell(tokens, "is less than the other columns of its row hold"));
        }
        if let Some(blocks) = decode_blocks
            && (step.decode_blocks < step.decode_requests
                || step.decode_requests == 0 && step.decode_blocks > 0)
        {
            return Err(row.bad_cell(blocks, "does not fit decode_requests"));
        }
        let Some(column) = self.prefills.filter(|_| shapes || !row.terminated) else {
            return Ok(Record::Read);
        };
        let fault = match read_prefills(row.bytes(column), &mut step.prefills) {
            None => "is not a list of query:computed, such as 512:0 96:2048",
            Some(sum) if prefill_tokens.is_some() && sum != step.prefill_tokens => {
                "does not add up to prefill_tokens"
            }
            Some(_) => return Ok(Record::Read),
        };
        if row.ends_text(column) { Ok(Record::CutOff) } else { Err(row.bad_cell(column, fault)) }
    }
}

/// Returns the sum of the queries.
#[inline]
fn read_prefills(cell: &[u8], prefills: &mut Vec<Prefill>) -> Option<u64> {
    prefills.clear();
    let size = |text| digits(text).filter(|&size| size <= MAX_SIZE);
    for pair in cell.split(u8::is_ascii_whitespace).filter(|pair| !pair.is_empty()) {
        let colon = pair.iter().position(|&byte| byte == b':')?;
        let query = size(&pair[..colon]).filter(|&query| query > 0)?;
        prefills.push(Prefill { query, computed: size(&pair[colon + 1..])? });
    }
    Some(prefills.iter().map(|prefill| prefill.query).sum()).filter(|&sum| sum <= MAX_SIZE)
}

/// Watches the step numbers. They may start again at 0, where two logs were joined.
#[derive(Default)]
struct Order {
    previous: u64,
    highest: u64,
    /// Rows that come after a later step.
    late: u64,
}

impl Order {
    /// Whether `number` is the one after the previous row's.
    #[inline]
    fn follows(&mut self, number: u64) -> bool {
        let restarts = number == 0 && self.previous == self.highest;
        self.highest = if restarts { 0 } else { self.highest.max(number) };
        self.late += u64::from(number < self.highest);
        std::mem::replace(&mut self.previous, number).checked_add(1) == Some(number)
    }
}

/// Two steps that show the block size: every prompt of the first decodes in the second, and no request has left.
struct Witness {
    lengths: Vec<u64>,
    decoding_before: u64,
    new_blocks: u64,
}

impl Witness {
    const ENOUGH: usize = 200;

    #[inline]
    fn of(before: &Step, after: &Step) -> Option<Self> {
        let joined = before.prefills.len() as u64;
        if !(1..=64).contains(&joined) || after.decode_requests != before.decode_requests + joined {
            return None;
        }
        Some(Self {
            new_blocks: after.decode_blocks.checked_sub(before.decode_blocks)?,
            lengths: before.prefills.iter().map(|p| p.computed + p.query + 1).collect(),
            decoding_before: before.decode_requests,
        })
    }

    fn fits(&self, block_size: u64) -> bool {
        let joined: u64 = self.lengths.iter().map(|length| length.div_ceil(block_size)).sum();
        // About one in `block_size` of the other requests starts a new block in any step.
        let others = self.decoding_before.min(2 + 4 * self.decoding_before / block_size);
        (joined..=joined + others).contains(&self.new_blocks)
    }
}

/// A vote, because a preempted request that returns straight to decoding is a false witness.
fn check_block_size(witnesses: &[Witness], block_size: u64) -> Result<()> {
    let votes = |size| witnesses.iter().filter(|witness| witness.fits(size)).count();
    if votes(block_size) * 2 >= witnesses.len() {
        return Ok(());
    }
    match (0..14).map(|bits| 1 << bits).max_by_key(|&size| votes(size)) {
        Some(shown) if votes(shown) * 10 >= witnesses.len() * 9 => {
            Err(other_block_size(shown, block_size))
        }
        _ => Ok(()),
    }
}
