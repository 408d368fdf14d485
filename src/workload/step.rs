//! One scheduler step, and the shapes that it needs.

use super::{Counting, Wanted};
use crate::histogram::{Builder, Observation, PromptBatching, SeriesId};
use crate::{Extent, Histogram, Result, Shape};

/// A request of a step that is not decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefill {
    /// Tokens scheduled in this step.
    pub query: u64,
    /// Tokens computed before it, prefix hits included.
    pub computed: u64,
}

/// What one scheduler chose for one step: a row of the step table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The clock at the start of the step.
    pub time_us: u64,
    /// All tokens scheduled.
    pub tokens: u64,
    /// All requests scheduled.
    pub requests: u64,
    /// Tokens of the requests that are not decoding.
    pub prefill_tokens: u64,
    /// Requests with output so far and only its newest token to compute.
    pub decode_requests: u64,
    /// The blocks of those requests, added up.
    pub decode_blocks: u64,
    /// The other requests, in scheduling order.
    pub prefills: Vec<Prefill>,
}

impl Step {
    fn sizes(&self) -> [u64; 4] {
        [self.tokens, self.requests, self.prefill_tokens, self.decode_requests]
    }

    /// The prompt batches that Gaudi forms from this step.
    fn prompt_batches(&self, counting: Counting) -> impl Iterator<Item = Shape> {
        let mut prefills = self.prefills.iter().peekable();
        std::iter::from_fn(move || {
            let first = prefills.next()?;
            let mut batch =
                Shape::new(1, first.query, first.computed.div_ceil(counting.block_size));
            while let Some(next) = prefills.peek().filter(|next| next.computed + batch.blocks == 0)
            {
                batch = match counting.prompt_batching {
                    PromptBatching::Single => break,
                    PromptBatching::Merged => Shape::new(1, batch.query + next.query, 0),
                    PromptBatching::Batched { limit, token_budget } => {
                        let both = Shape::new(batch.batch + 1, batch.query.max(next.query), 0);
                        let padded = both.query.next_multiple_of(counting.block_size);
                        if both.batch > limit || both.batch.saturating_mul(padded) > token_budget {
                            break;
                        }
                        both
                    }
                };
                prefills.next();
            }
            Some(batch)
        })
    }
}

/// Counts the steps of one source.
pub(super) struct StepCounter {
    counting: Counting,
    builder: Builder,
    sizes: [SeriesId; 4],
    prompt: SeriesId,
    decode: SeriesId,
}

impl StepCounter {
    pub(super) fn new(counting: Counting) -> Self {
        use Histogram as H;
        let mut builder = Builder::new();
        let sizes = [H::TOKENS, H::REQUESTS, H::PREFILL_TOKENS, H::DECODE_REQUESTS];
        let sizes = sizes.map(|name| builder.series(name));
        let (prompt, decode) = (builder.series(H::PROMPT), builder.series(H::DECODE));
        Self { counting, builder, sizes, prompt, decode }
    }

    /// Counts a step of one rank. A size of 0 is not counted: nothing ran, or the source does not have it.
    #[inline]
    pub(super) fn count(&mut self, step: &Step, padded_tokens: Option<u64>) -> Result<()> {
        let mut ran_as = padded_tokens.map(Extent::Size);
        for (series, size) in self.sizes.into_iter().zip(step.sizes()) {
            let seen = Observation { shape: size.into(), ran_as: ran_as.take() };
            self.builder.add(series, seen, u64::from(size > 0))?;
        }
        if self.counting.wanted == Wanted::All {
            for batch in step.prompt_batches(self.counting) {
                self.builder.add(self.prompt, Observation::of(batch), 1)?;
            }
            let decode = Shape::new(step.decode_requests, 1, step.decode_blocks);
            self.builder.add(self.decode, Observation::of(decode), u64::from(decode.blocks > 0))?;
        }
        self.builder.advance(1);
        Ok(())
    }

    /// Counts what `ranks` pad to when they step together: the busiest on each axis, its tokens times `token_factor`.
    pub(super) fn count_ranks(&mut self, ranks: &[Step], token_factor: u64) -> Result<()> {
        let busiest = |size: &dyn Fn(&Step) -> u64| ranks.iter().map(size).max().unwrap_or(0);
        for (axis, series) in self.sizes.into_iter().enumerate() {
            let size =
                busiest(&|step| step.sizes()[axis]) * if axis == 0 { token_factor } else { 1 };
            self.builder.add(series, Observation::padded(size, size), u64::from(size > 0))?;
        }
        if self.counting.wanted == Wanted::All {
            let mut joined: Vec<Shape> = Vec::new();
            let batches =
                ranks.iter().flat_map(|step| step.prompt_batches(self.counting).enumerate());
            for (turn, batch) in batches {
                match joined.get_mut(turn) {
                    Some(others) => *others = others.join(batch),
                    None => joined.push(batch),
                }
            }
            for batch in joined {
                self.builder.add(self.prompt, Observation::padded(batch, batch), 1)?;
            }
            let decode =
                Shape::new(busiest(&|s| s.decode_requests), 1, busiest(&|s| s.decode_blocks));
            let times = u64::from(decode.blocks > 0);
            self.builder.add(self.decode, Observation::padded(decode, decode), times)?;
        }
        self.builder.advance(1);
        Ok(())
    }

    #[cfg(feature = "formats")]
    pub(super) fn steps(&self) -> u64 {
        self.builder.steps()
    }

    pub(super) fn finish(self) -> Histogram {
        let mut histogram = self.builder.finish();
        let has = |name| histogram.series.contains_key(name);
        if has(Histogram::PROMPT) || has(Histogram::DECODE) {
            histogram.block_size = Some(self.counting.block_size);
            histogram.prompt_batching = Some(self.counting.prompt_batching);
        }
        histogram
    }
}
