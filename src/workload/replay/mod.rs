//! Requests to steps, as vLLM's V1 scheduler takes them.

mod cache;
mod scheduler;

use std::collections::BTreeMap;

use itertools::Itertools;

use self::cache::{Cache, Keys};
use self::scheduler::Scheduler;
use super::options::Limits;
use super::step::StepCounter;
use super::trace::{MOONCAKE_HASH_TOKENS, Row, mix};
use super::{Counting, Dropped, Note, Options, Step, Trace};
use crate::limits::at_most;
use crate::settings::names::tpu::MULTIPROCESS;
use crate::{Error, Histogram, Result, Runner, Settings};

/// The longest request that is replayed, prompt and output together.
pub const MAX_REQUEST_TOKENS: u64 = 1 << 24;
/// The most data-parallel ranks in a replay.
pub const MAX_RANKS: u64 = 4096;
/// The most entries in the prefix caches of a replay.
pub const MAX_CACHED_BLOCKS: u64 = 7_000_000;

/// A trace going through first-come-first-served schedulers with chunked prefill, preemption and a prefix cache.
///
/// ```
/// use padplan::Settings;
/// use padplan::workload::{Options, Replay, Request, Trace};
///
/// let mut trace = Trace::new();
/// trace.push(Request { input: 3000, output: 2, ..Request::default() })?;
/// let mut replay = Replay::new(trace, &Settings::default(), &Options::default())?;
/// let mut tokens = Vec::new();
/// while let Some([step]) = replay.next_step()? {
///     tokens.push(step.tokens);
/// }
/// assert_eq!(tokens, [2048, 952, 1]);
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Debug)]
pub struct Replay {
    keys: Keys,
    arrived: usize,
    in_flight: u64,
    concurrency: u64,
    schedulers: Vec<Scheduler>,
    steps: Vec<Step>,
    clock_us: u64,
    step_us: u64,
    token_us: u64,
    token_factor: u64,
    /// Whether the ranks pad to a common shape.
    pad_together: bool,
    notes: Vec<Note>,
}

impl Replay {
    /// Prepares to replay `trace` within the engine limits of `settings`. Requests that can never run are dropped,
    /// with a note; it is an error if none is left.
    pub fn new(mut trace: Trace, settings: &Settings, options: &Options) -> Result<Self> {
        options.validate()?;
        let limits = Limits::of(settings)?;
        at_most("data_parallel_size", limits.ranks, MAX_RANKS)?;
        let hash_tokens = match options.hash_block_size {
            Some(tokens) => tokens,
            None if limits.prefix_caching => trace.hash_block_size()?,
            None => MOONCAKE_HASH_TOKENS,
        };
        select_rows(&mut trace, options)?;
        set_arrivals(&mut trace.rows, options)?;
        let dropped = drop_impossible(&mut trace.rows, &limits)?;

        if let Some(blocks) = limits.usable_blocks.filter(|_| limits.prefix_caching) {
            let tokens: u64 = trace.rows.iter().map(Row::length).sum();
            within_cache_limit((tokens / limits.block_size).min(blocks * limits.ranks))?;
        }

        let Options { step_us, token_us, .. } = *options;
        let mut notes = vec![Note::Replayed { requests: trace.len() as u64, step_us, token_us }];
        notes.extend(dropped);
        let bounds =
            [("max_model_len", limits.max_model_len), ("num_blocks", limits.usable_blocks)];
        notes
            .extend(bounds.iter().filter(|b| b.1.is_none()).map(|b| Note::Unbounded { name: b.0 }));
        let engine = &settings.engine;
        if engine.num_speculative_tokens.unwrap_or(0) > 0 || engine.speculative == Some(true) {
            notes.push(Note::NoDrafts);
        }

        let shares_prefixes = !trace.prefixes.is_empty();
        let scheduler = |_| Scheduler::new(limits, Cache::new(&limits, shares_prefixes));
        let is_tpu = matches!(settings.chosen_runner(), Ok(Runner::Tpu));
        Ok(Self {
            keys: Keys { trace, hash_tokens, block_size: limits.block_size },
            arrived: 0,
            in_flight: 0,
            concurrency: options.concurrency.unwrap_or(u64::MAX),
            schedulers: (0..limits.ranks).map(scheduler).collect(),
            steps: vec![Step::default(); limits.ranks as usize],
            clock_us: 0,
            step_us,
            token_us,
            token_factor: if is_tpu { limits.ranks } else { 1 },
            pad_together: limits.ranks > 1 && !(is_tpu && settings.is_on(MULTIPROCESS)),
            notes,
        })
    }

    /// What this replay assumes and leaves out.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The number of data-parallel ranks.
    pub fn ranks(&self) -> usize {
        self.steps.len()
    }

    /// The next step of every rank, or `None` once all requests have finished. An idle rank has no tokens.
    pub fn next_step(&mut self) -> Result<Option<&[Step]>> {
        let rows = &self.keys.trace.rows;
        if self.in_flight == 0 {
            let Some(next) = rows.get(self.arrived) else { return Ok(None) };
            self.clock_us = self.clock_us.max(next.arrival as u64);
        }
        while let Some(row) = rows.get(self.arrived)
            && row.arrival as u64 <= self.clock_us
            && self.in_flight < self.concurrency
        {
            self.schedulers[self.arrived % self.steps.len()].arrive(self.arrived as u32);
            self.arrived += 1;
            self.in_flight += 1;
        }
        let (mut busiest, mut cached) = (0, 0);
        for (scheduler, step) in self.schedulers.iter_mut().zip(&mut self.steps) {
            self.in_flight -= scheduler.step(&self.keys, step);
            step.time_us = self.clock_us;
            busiest = step.tokens.max(busiest);
            cached += scheduler.cache.entries() as u64;
        }
        within_cache_limit(cached)?;
        let duration = self.step_us.saturating_add(self.token_us.saturating_mul(busiest));
        self.clock_us = self.clock_us.checked_add(duration).ok_or_else(|| {
            Error::setting("--step-us", "with --token-us it takes the clock past 500,000 years")
        })?;
        Ok(Some(&self.steps))
    }

    /// Counts the remaining steps. With several ranks a shape is what they all pad to, the busiest on each axis
    /// (on TPU, tokens times the rank count), and `ran_as` repeats it to say that nothing is hidden.
    /// Under `TPU_MULTIPROCESS_DP` each rank pads by itself, and each is counted.
    pub fn histogram(mut self, counting: Counting) -> Result<Histogram> {
        let block_size = self.keys.block_size;
        let mut counter = StepCounter::new(Counting { block_size, ..counting });
        let Self { token_factor, pad_together, .. } = self;
        while let Some(ranks) = self.next_step()? {
            if pad_together {
                counter.count_ranks(ranks, token_factor)?;
            } else {
                ranks.iter().try_for_each(|step| counter.count(step, None))?;
            }
        }
        Ok(counter.finish())
    }
}

fn within_cache_limit(blocks: u64) -> Result<u64> {
    at_most("blocks in the prefix cache (set a smaller num_blocks)", blocks, MAX_CACHED_BLOCKS)
}

fn select_rows(trace: &mut Trace, options: &Options) -> Result<()> {
    let all = trace.len() as u64;
    if all == 0 {
        return Err(Error::input("the trace has no requests"));
    }
    if options.first_row >= all {
        return Err(Error::setting("--first-row", format!("the trace has only {all} requests")));
    }
    trace.sort();
    trace.rows.drain(..options.first_row as usize);
    trace.rows.truncate(options.row_count.unwrap_or(all) as usize);
    Ok(())
}

/// Turns arrivals into microseconds on the replay's clock.
fn set_arrivals(rows: &mut [Row], options: &Options) -> Result<()> {
    const BILLION: u128 = 1_000_000_000;
    let stretch = (options.stretch * BILLION as f64).round() as u128;
    let first_ns = rows.first().map_or(0, |row| row.arrival);
    let mut poisson_us = 0.0;
    for (index, row) in (0..).zip(rows) {
        let since_first_us = match options.rate {
            _ if options.uses_times() => row.arrival.abs_diff(first_ns) / 1000,
            Some(rate) => {
                let uniform = ((mix(0, index) >> 11) + 1) as f64 / (1u64 << 53) as f64;
                let next = poisson_us - uniform.ln() * 1e6 / rate;
                std::mem::replace(&mut poisson_us, next) as u64
            }
            None => 0,
        };
        row.arrival = i64::try_from(u128::from(since_first_us) * stretch / BILLION)
            .map_err(|_| Error::setting("--stretch", "it takes the trace past 250,000 years"))?;
    }
    Ok(())
}

fn drop_impossible(rows: &mut Vec<Row>, limits: &Limits) -> Result<Vec<Note>> {
    let longest = limits.max_model_len.unwrap_or(u64::MAX);
    if !limits.chunked_prefill && longest > limits.token_budget {
        let problem = "without it, max_model_len must be set and at most max_num_batched_tokens";
        return Err(Error::setting("chunked_prefill", problem));
    }
    let blocks = limits.usable_blocks.unwrap_or(u64::MAX);

    let (of, mut counts) = (rows.len() as u64, BTreeMap::new());
    rows.retain(|row| {
        let why = match row.length() {
            _ if row.input == 0 => Dropped::Failed,
            tokens if tokens > longest => Dropped::TooLong(longest),
            // The last token is never computed.
            tokens if (tokens - 1).div_ceil(limits.block_size) > blocks => {
                Dropped::OverCache(blocks)
            }
            _ => return true,
        };
        *counts.entry(why).or_insert(0) += 1;
        false
    });
    let notes =
        counts.into_iter().map(|(why, count)| Note::Dropped { count, of, why }).collect_vec();
    let Some(most) = rows.iter().map(Row::length).max() else {
        return Err(Error::input(format!("no request is left: {}", notes.iter().format("; "))));
    };
    at_most("tokens in a request (max_model_len drops longer ones)", most, MAX_REQUEST_TOKENS)?;
    Ok(notes)
}
