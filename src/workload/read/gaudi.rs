//! The counter events of Gaudi's profiler.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::RangeInclusive;

use memchr::memmem::Finder;
use serde::Deserialize;

use super::detect::how_to_record;
use crate::histogram::{Builder, Observation, SeriesId};
use crate::limits::MAX_SIZE;
use crate::workload::Note;
use crate::workload::events::{Ending, Events, Item, cause};
use crate::{Error, Histogram, Result, Runner, Shape};

/// The `warmup` event is written after the batches that it spans, so this many are held back before they count.
const HELD_BATCHES: usize = 1 << 17;

#[derive(Deserialize)]
struct Event<Args> {
    ph: Option<char>,
    #[serde(default)]
    ts: f64,
    args: Option<Args>,
}

#[derive(Deserialize)]
struct Span {
    name: String,
    ts: f64,
    dur: f64,
}

#[derive(Deserialize)]
struct Counters {
    prompt_batch_size: Option<u32>,
    prompt_seq_len: Option<u32>,
    prompt_ctx_len: Option<u32>,
    prompt_bucket_batch_size: Option<u32>,
    prompt_bucket_seq_len: Option<u32>,
    prompt_bucket_ctx_blocks: Option<u32>,
    prompt_batch_token_utilization: Option<f64>,
    decode_batch_size: Option<u32>,
    decode_bucket_batch_size: Option<u32>,
    decode_bucket_seq_len: Option<u32>,
    decode_bucket_ctx_blocks: Option<u32>,
    cache_num_blocks_used: Option<u32>,
    const_block_size: Option<u32>,
    const_gpu_memory_utilization: Option<f64>,
    const_cache_num_blocks: Option<u64>,
}

struct Profile {
    builder: Builder,
    prompt: SeriesId,
    decode: SeriesId,
    block_size: u64,
    held: VecDeque<(f64, SeriesId, Observation)>,
    warm_up: Option<RangeInclusive<f64>>,
    left_out: u64,
    starts_with_server: bool,
    /// The server is measuring its memory with dummy prompts, before it has a cache.
    without_cache: bool,
}

pub(super) fn read(input: impl Read, block_size: u64, notes: &mut Vec<Note>) -> Result<Histogram> {
    let mut builder = Builder::new();
    let mut profile = Profile {
        prompt: builder.series(Histogram::PROMPT),
        decode: builder.series(Histogram::DECODE),
        builder,
        block_size,
        held: VecDeque::new(),
        warm_up: None,
        left_out: 0,
        starts_with_server: false,
        without_cache: false,
    };
    // Most events are spans, which are not worth parsing.
    let (batch, warm_up) = (Finder::new("_batch_size\""), Finder::new("\"warmup\""));
    let mut events = Events::new(input);
    while let Some(item) = events.next_item()? {
        let Item::Event(event) = item else { continue };
        if batch.find(event).is_some() {
            match profile.counter(event) {
                Err(Error::Input { problem, .. }) => return Err(events.error(problem)),
                other => other?,
            }
        } else if warm_up.find(event).is_some()
            && let Ok(Span { name, ts, dur }) = serde_json::from_slice(event)
            && name == "warmup"
        {
            profile.warmed_up(ts, ts + dur);
        }
    }
    if events.ending() == Some(Ending::CutOff) {
        notes.push(Note::CutOff { line: None });
    }
    profile.finish(notes)
}

impl Profile {
    fn counter(&mut self, event: &[u8]) -> Result<()> {
        let (ts, counters) = match serde_json::from_slice::<Event<Counters>>(event) {
            Ok(Event { ph: Some('C'), ts, args: Some(counters) }) => (ts, counters),
            Err(fault) if is_counter(event) => {
                return Err(Error::input(format!("a counter is not a size: {}", cause(&fault))));
            }
            _ => return Ok(()),
        };
        if counters.const_block_size.is_some() {
            let block_size = needed("const_block_size", counters.const_block_size)?.max(1);
            if self.starts_with_server && block_size != self.block_size {
                return Err(Error::input("const_block_size changes within the file"));
            }
            (self.block_size, self.starts_with_server) = (block_size, true);
            self.without_cache = counters.const_gpu_memory_utilization.is_some()
                && counters.const_cache_num_blocks.unwrap_or(0) == 0;
        }
        self.without_cache &= counters.cache_num_blocks_used.is_none();
        if self.without_cache || self.warm_up.as_ref().is_some_and(|span| span.contains(&ts)) {
            self.left_out += 1;
            return Ok(());
        }
        if counters.prompt_batch_size.is_some_and(|requests| requests > 0) {
            self.held.push_back((ts, self.prompt, counters.prompt(self.block_size)?));
        }
        if counters.decode_batch_size.is_some_and(|requests| requests > 0) {
            self.held.push_back((ts, self.decode, counters.decode()?));
        }
        self.count_all_but(HELD_BATCHES)
    }

    fn warmed_up(&mut self, start: f64, end: f64) {
        // No traffic comes before a server's first warm-up either.
        let span = if self.warm_up.is_none() { f64::MIN } else { start }..=end;
        let before = self.held.len();
        self.held.retain(|(ts, ..)| !span.contains(ts));
        self.left_out += (before - self.held.len()) as u64;
        self.warm_up = Some(span);
    }

    fn count_all_but(&mut self, held: usize) -> Result<()> {
        for (_, series, seen) in self.held.drain(..self.held.len().saturating_sub(held)) {
            self.builder.add(series, seen, 1)?;
            self.builder.advance(1);
        }
        Ok(())
    }

    fn finish(mut self, notes: &mut Vec<Note>) -> Result<Histogram> {
        self.held.make_contiguous().sort_by(|a, b| a.0.total_cmp(&b.0));
        self.count_all_but(0)?;
        if self.builder.steps() == 0 {
            let holds = if self.left_out > 0 { "only warm-up batches" } else { "no steps" };
            let how = how_to_record(Runner::Gaudi);
            return Err(Error::input(format!("the profile has {holds}; {how} after some traffic")));
        }
        if self.left_out > 0 {
            notes.push(Note::WarmUp { batches: self.left_out });
        }
        if self.starts_with_server && self.warm_up.is_none() {
            notes.push(Note::NoWarmUp);
        }
        Ok(Histogram { block_size: Some(self.block_size), ..self.builder.finish() })
    }
}

fn is_counter(event: &[u8]) -> bool {
    serde_json::from_slice::<Event<serde::de::IgnoredAny>>(event).is_ok_and(|e| e.ph == Some('C'))
}

impl Counters {
    fn prompt(&self, block_size: u64) -> Result<Observation> {
        let mut shape = Shape::new(
            needed("prompt_batch_size", self.prompt_batch_size)?,
            needed("prompt_seq_len", self.prompt_seq_len)?,
            needed("prompt_ctx_len", self.prompt_ctx_len)?.div_ceil(block_size),
        );
        let ran_as = bucket(
            self.prompt_bucket_batch_size,
            self.prompt_bucket_seq_len,
            self.prompt_bucket_ctx_blocks,
        );
        // Merged prefill runs several prompts as one query, whose length only the utilisation gives.
        if let Some(merged) = ran_as.filter(|bucket| bucket.batch == 1 && shape.batch > 1) {
            let query = match self.prompt_batch_token_utilization {
                Some(share) => (share * merged.query as f64).round() as u64,
                None => shape.batch * shape.query,
            };
            shape = Shape::new(1, query.min(merged.query).max(shape.query), shape.blocks);
        }
        Ok(Observation { shape: shape.into(), ran_as: ran_as.map(Into::into) })
    }

    fn decode(&self) -> Result<Observation> {
        let batch = needed("decode_batch_size", self.decode_batch_size)?;
        let blocks = needed("cache_num_blocks_used", self.cache_num_blocks_used)?;
        let query = self.decode_bucket_seq_len.or(Some(1));
        let ran_as = bucket(self.decode_bucket_batch_size, query, self.decode_bucket_ctx_blocks);
        Ok(Observation {
            shape: Shape::new(batch, 1, blocks).into(),
            ran_as: ran_as.map(Into::into),
        })
    }
}

fn size(counter: Option<u32>) -> Option<u64> {
    counter.map(u64::from).filter(|&size| size <= MAX_SIZE)
}

fn needed(name: &str, counter: Option<u32>) -> Result<u64> {
    size(counter)
        .ok_or_else(|| Error::input(format!("a counter event has no {name} up to {MAX_SIZE}")))
}

fn bucket(batch: Option<u32>, query: Option<u32>, blocks: Option<u32>) -> Option<Shape> {
    Some(Shape::new(size(batch)?, size(query)?, size(blocks)?))
}
