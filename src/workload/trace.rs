//! Requests, held compactly until they are replayed.

use std::ops::Range;

use itertools::Itertools;

use crate::limits::{MAX_SIZE, at_most};
use crate::{Error, Result};

/// The most requests in a trace.
pub const MAX_REQUESTS: u64 = 16_000_000;
/// The most `hash_ids` in a trace, over all its requests.
pub const MAX_HASH_IDS: u64 = 32_000_000;
/// The tokens that one hash id stands for in Mooncake's traces.
pub(super) const MOONCAKE_HASH_TOKENS: u64 = 512;

/// One request of a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request<'a> {
    /// When it arrives, in nanoseconds from any origin.
    pub arrival_ns: i64,
    /// Prompt tokens. A request without any counts as failed and is not replayed.
    pub input: u64,
    /// Tokens to generate; 0 is taken as 1.
    pub output: u64,
    /// One id for each stretch of the prompt. Prompts are equal for as long as their ids are.
    pub hash_ids: &'a [u64],
}

/// Requests in any order.
#[derive(Clone, Debug)]
pub struct Trace {
    pub(super) rows: Vec<Row>,
    /// For each hash id, a hash of the request's ids up to it.
    pub(super) prefixes: Vec<u64>,
    /// The tokens an id that agree with the lengths of all requests so far.
    hash_tokens: Range<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    /// Nanoseconds from any origin, until a replay turns them into microseconds on its clock.
    pub arrival: i64,
    pub input: u32,
    pub output: u32,
    pub prefixes: Range<u32>,
}

impl Row {
    /// Prompt and output together.
    pub(super) fn length(&self) -> u64 {
        u64::from(self.input) + u64::from(self.output)
    }
}

impl Default for Trace {
    fn default() -> Self {
        Self { rows: Vec::new(), prefixes: Vec::new(), hash_tokens: 1..u64::MAX }
    }
}

impl Trace {
    /// A trace without requests.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of requests.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no requests.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Adds a request. Those that arrive together keep the order in which they were added.
    pub fn push(&mut self, request: Request<'_>) -> Result<()> {
        let Request { arrival_ns, input, output, hash_ids } = request;
        at_most(
            "requests in a trace (--row-count takes fewer)",
            self.len() as u64 + 1,
            MAX_REQUESTS,
        )?;
        at_most("tokens in a request", input.max(output), MAX_SIZE)?;
        let start = self.prefixes.len();
        let end = at_most("hash ids in a trace", (start + hash_ids.len()) as u64, MAX_HASH_IDS)?;
        self.prefixes.extend(hash_ids.iter().scan(0, |prefix, &id| {
            *prefix = mix(*prefix, id);
            Some(*prefix)
        }));
        if !hash_ids.is_empty() && input > 0 {
            let Range { start, end } = hash_tokens(input, hash_ids.len() as u64);
            self.hash_tokens = self.hash_tokens.start.max(start)..self.hash_tokens.end.min(end);
        }
        let (input, output) = (input as u32, output.max(1) as u32);
        self.rows.push(Row {
            arrival: arrival_ns,
            input,
            output,
            prefixes: start as u32..end as u32,
        });
        Ok(())
    }

    pub(super) fn sort(&mut self) {
        if !self.rows.is_sorted_by_key(|row| row.arrival) {
            self.rows.sort_by_key(|row| row.arrival);
        }
    }

    /// The tokens that an id stands for: Mooncake's, or else the one power of two that fits every request.
    pub(super) fn hash_block_size(&self) -> Result<u64> {
        if self.hash_tokens.contains(&MOONCAKE_HASH_TOKENS) {
            return Ok(MOONCAKE_HASH_TOKENS);
        }
        let fitting = (0..32).map(|bits| 1 << bits).filter(|size| self.hash_tokens.contains(size));
        fitting.exactly_one().map_err(|_| {
            let hint = "the prompt lengths do not show how many tokens each of hash_ids stands for";
            Error::missing("--hash-block-size", hint)
        })
    }
}

/// The tokens an id for which `input` tokens have `ids` ids, with or without one for a last part.
pub(super) fn hash_tokens(input: u64, ids: u64) -> Range<u64> {
    input / (ids + 1) + 1..if ids > 1 { input.div_ceil(ids - 1) } else { u64::MAX }
}

/// A 64-bit hash of a hash and one more word.
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    scramble(scramble(hash) ^ word)
}

/// What SplitMix64 adds to its state for each number.
pub(crate) const SCRAMBLE_STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's step.
pub(crate) fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(SCRAMBLE_STRIDE);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}
