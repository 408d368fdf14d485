//! `--log`: what a server says while it starts.

mod fields;
mod lines;
mod tpu;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Read};

use itertools::Itertools;

use super::arguments::Arguments;
use super::flags::bears_on;
use crate::limits::MAX_BUCKETS;
use crate::settings::{Engine, Runner, Settings};
use crate::{Error, Extent, Result};

/// Gaudi prints all the buckets of a phase on one line.
const MAX_LINE_BYTES: u64 = MAX_BUCKETS * 32;
const GAUDI_BLOCK_SIZE: u64 = 128;

/// What a start-up log tells. If it holds several starts, the last one counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartupLog {
    /// Engine values and bucket variables, and the runner if the log leaves no doubt of it.
    pub settings: Settings,
    /// How long warm-up or graph capture took.
    pub warmup_seconds: Option<f64>,
    /// The buckets of each phase that the log lists, sorted and distinct.
    pub buckets: BTreeMap<String, Vec<Extent>>,
    /// Each phase and shape for which the runner had no warmed bucket, in the order first seen.
    pub missed: Vec<(String, Extent)>,
    /// Lines that could not be read, for the user to see.
    pub notes: Vec<String>,
}

/// Reads a log line by line. `name` goes into the sources of its values.
pub fn startup_log(name: &str, mut input: impl BufRead) -> Result<StartupLog> {
    let mut start = Start::default();
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        match input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            MAX_LINE_BYTES => {
                let problem = format!("longer than the limit of {} MB", MAX_LINE_BYTES / 1_000_000);
                return Err(Error::at_line(line, problem));
            }
            _ => start
                .read_line(name, line, &bytes)
                .map_err(|error| Error::at_line(line, error.to_string()))?,
        }
    }
    start.finish()
}

/// What is known so far of one start of a server.
#[derive(Default)]
struct Start {
    log: StartupLog,
    /// The runners whose own lines were seen.
    runners: Vec<Runner>,
    /// The flags that the server says it was given. What it reports later, in `log.settings`, is stronger.
    arguments: Arguments,
    cache: Option<CacheSize>,
    capture_sizes: Vec<u64>,
    /// Seconds for each kind of SGLang graph.
    captures: BTreeMap<String, f64>,
    engine_seconds: Option<f64>,
    tpu: tpu::TpuLadders,
    seen_missing: BTreeSet<(String, Extent)>,
    /// The bucket that Gaudi has just added, whose "not warmed-up" line is no second miss.
    added: BTreeSet<(String, Extent)>,
}

/// vLLM's `KV cache size` line.
struct CacheSize {
    tokens: u64,
    /// The longest request. Where the line has it, the unused end of such a request's last block is not counted.
    request_tokens: Option<u64>,
    source: String,
}

impl CacheSize {
    fn blocks(&self, block_size: u64) -> Option<u128> {
        let request = u128::from(self.request_tokens.unwrap_or(block_size));
        let blocks_each =
            request.checked_next_multiple_of(block_size.into())? / u128::from(block_size);
        (u128::from(self.tokens) * blocks_each + request / 2).checked_div(request)
    }
}

impl Start {
    fn finish(mut self) -> Result<StartupLog> {
        let runner = self.runners.iter().copied().all_equal_value().ok();
        let mut settings = Settings { runner, ..Settings::default() };
        self.arguments.apply(&mut settings)?;
        settings.overlay(std::mem::take(&mut self.log.settings));
        let block_size = settings
            .engine
            .block_size
            .or((runner == Some(Runner::Gaudi)).then_some(GAUDI_BLOCK_SIZE));
        if let (None, Some(cache), Some(size)) =
            (settings.engine.num_blocks, self.cache, block_size)
            && let Some(blocks) = cache.blocks(size)
        {
            settings.set("num_blocks", &blocks.to_string(), &cache.source)?;
        }
        // A log states every default too, and those of other runners would only be noise.
        let mut engine = Engine::default();
        for (key, value) in settings.engine.entries() {
            if bears_on(key, runner) {
                engine.set(key, &value)?;
            } else {
                settings.sources.remove(key);
            }
        }
        settings.engine = engine;
        let mut log = StartupLog { settings, ..self.log };
        let ranks = log.settings.engine.data_parallel_size.unwrap_or(1);
        let is_cuda = self.runners.iter().all(|&runner| runner == Runner::Vllm);
        let cuda = is_cuda.then_some(("tokens", self.capture_sizes));
        for (phase, sizes) in self.tpu.finish(ranks).into_iter().chain(cuda) {
            if !sizes.is_empty() {
                log.buckets.insert(phase.to_owned(), sizes.into_iter().map(Extent::Size).collect());
            }
        }
        for buckets in log.buckets.values_mut() {
            buckets.sort_unstable();
            buckets.dedup();
        }
        let captured = self.captures.into_values().sum1();
        let compiled = self.engine_seconds.filter(|_| runner == Some(Runner::Tpu));
        log.warmup_seconds = log.warmup_seconds.or(captured).or(compiled);
        if log == StartupLog::default() {
            return Err(Error::input(
                "no start-up line of vLLM or SGLang is here; give the log from the server's start, at level INFO",
            ));
        }
        Ok(log)
    }
}
