//! The choices that reading and replaying leave to the user.

use std::str::FromStr;

use serde::Deserialize;

use crate::histogram::PromptBatching;
use crate::limits::at_least_one_if_set;
use crate::runner::gaudi::DEFAULT_BLOCK_SIZE;
use crate::runner::step_limits;
use crate::settings::names::gaudi::{CONTIGUOUS, MERGED, PROMPT_BATCH};
use crate::settings::parse_size;
use crate::{Error, Result, Runner, Settings};

/// How to read and replay a workload. Each field is a flag of the command.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The column or key of arrival times, if its name is not a usual one.
    pub time_column: Option<String>,
    /// The column or key of prompt lengths.
    pub input_column: Option<String>,
    /// The column or key of output lengths.
    pub output_column: Option<String>,
    /// The unit of times that are plain numbers.
    pub time_unit: Option<TimeUnit>,
    /// The tokens that each of a request's `hash_ids` stands for, if the lengths do not show it.
    pub hash_block_size: Option<u64>,
    /// Requests a second, in place of the trace's times: Poisson arrivals, the same on every run.
    pub rate: Option<f64>,
    /// Requests in flight, in place of the trace's times: one arrives as another finishes.
    pub concurrency: Option<u64>,
    /// The factor on the time between arrivals.
    pub stretch: f64,
    /// The fixed time of a step, in microseconds.
    pub step_us: u64,
    /// The time that each token adds to a step, in microseconds.
    pub token_us: u64,
    /// The first request to replay, counted from 0 in order of arrival.
    pub first_row: u64,
    /// The most requests to replay.
    pub row_count: Option<u64>,
    /// The steps that a decode line of SGLang stands for, in place of what the log shows.
    pub decode_log_interval: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            time_column: None,
            input_column: None,
            output_column: None,
            time_unit: None,
            hash_block_size: None,
            rate: None,
            concurrency: None,
            stretch: 1.0,
            step_us: 10_000,
            token_us: 50,
            first_row: 0,
            row_count: None,
            decode_log_interval: None,
        }
    }
}

impl Options {
    pub(super) fn validate(&self) -> Result<()> {
        for (name, factor) in [("--rate", self.rate), ("--stretch", Some(self.stretch))] {
            if let Some(factor) = factor.filter(|factor| !(1e-6..=1e9).contains(factor)) {
                let problem = format!("must be from 0.000001 to 1000000000, not {factor}");
                return Err(Error::setting(name, problem));
            }
        }
        at_least_one_if_set("--concurrency", self.concurrency)?;
        at_least_one_if_set("--row-count", self.row_count)?;
        at_least_one_if_set("--hash-block-size", self.hash_block_size)?;
        at_least_one_if_set("--decode-log-interval", self.decode_log_interval)?;
        if self.rate.is_some() && self.concurrency.is_some() {
            return Err(Error::setting("--rate", "cannot be used with --concurrency"));
        }
        Ok(())
    }

    /// Whether arrivals come from the trace.
    pub(super) fn uses_times(&self) -> bool {
        self.rate.is_none() && self.concurrency.is_none()
    }
}

/// The unit of a time that is a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum TimeUnit {
    /// `s`.
    Seconds,
    /// `ms`.
    Milliseconds,
    /// `us`.
    Microseconds,
    /// `ns`.
    Nanoseconds,
}

impl FromStr for TimeUnit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "s" | "sec" | "secs" | "seconds" => Ok(Self::Seconds),
            "ms" | "msec" | "millis" | "milliseconds" => Ok(Self::Milliseconds),
            "us" | "µs" | "usec" | "micros" | "microseconds" => Ok(Self::Microseconds),
            "ns" | "nanos" | "nanoseconds" => Ok(Self::Nanoseconds),
            _ => Err(Error::setting("time unit", format!("must be s, ms, us or ns, not {name:?}"))),
        }
    }
}

impl TryFrom<String> for TimeUnit {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

/// Which series to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The one-axis series, which cost next to nothing.
    Sizes,
    /// Gaudi's prompt and decode shapes as well.
    All,
}

/// How steps become a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counting {
    /// Which series to count.
    pub wanted: Wanted,
    /// Tokens in a KV cache block.
    pub block_size: u64,
    /// How the fresh prompts of a step are grouped.
    pub prompt_batching: PromptBatching,
}

impl Counting {
    /// What a fit under `settings` needs. Without a runner, every series is wanted.
    pub fn of(settings: &Settings) -> Result<Self> {
        let limits = Limits::of(settings)?;
        let wanted = match settings.chosen_runner() {
            Ok(Runner::Gaudi) | Err(_) => Wanted::All,
            Ok(_) => Wanted::Sizes,
        };
        let batch_max = settings.env.get(PROMPT_BATCH).filter(|_| wanted == Wanted::All);
        let batch_max = batch_max.map_or(Ok(1), |text| parse_size(PROMPT_BATCH, text));
        let limit = batch_max.map_err(|error| settings.locate(error))?.min(limits.max_num_seqs);
        let prompt_batching = if settings.is_on(MERGED) {
            PromptBatching::Merged
        } else if limit > 1 && limits.ranks == 1 {
            PromptBatching::Batched { limit, token_budget: limits.token_budget }
        } else {
            PromptBatching::Single
        };
        Ok(Self { wanted, block_size: limits.block_size, prompt_batching })
    }
}

/// The engine values that the scheduler reads, with their defaults.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub max_num_seqs: u64,
    pub token_budget: u64,
    pub max_model_len: Option<u64>,
    pub block_size: u64,
    pub usable_blocks: Option<u64>,
    pub prefix_caching: bool,
    pub chunked_prefill: bool,
    pub ranks: u64,
}

impl Limits {
    pub(super) fn of(settings: &Settings) -> Result<Self> {
        let engine = &settings.engine;
        let runner = settings.chosen_runner().ok();
        let given =
            |name, value| at_least_one_if_set(name, value).map_err(|error| settings.locate(error));
        let max_model_len = given("max_model_len", engine.max_model_len)?;
        let (max_num_seqs, token_budget) =
            step_limits(runner, engine).map_err(|error| settings.locate(error))?;
        let contiguous = matches!(runner, None | Some(Runner::Gaudi)) && settings.is_on(CONTIGUOUS);
        Ok(Self {
            max_num_seqs,
            token_budget,
            max_model_len,
            block_size: given("block_size", engine.block_size)?.unwrap_or(DEFAULT_BLOCK_SIZE),
            usable_blocks: given("num_blocks", engine.num_blocks)?.map(|blocks| blocks - 1),
            prefix_caching: engine.prefix_caching.unwrap_or(true) && !contiguous,
            chunked_prefill: engine.chunked_prefill.unwrap_or(true),
            ranks: given("data_parallel_size", engine.data_parallel_size)?.unwrap_or(1),
        })
    }
}
