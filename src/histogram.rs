//! How often each shape occurred.

use std::collections::BTreeMap;

use crate::Extent;

/// One shape that a step needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Observation {
    /// The real shape, as far as the log shows it.
    pub shape: Extent,
    /// What the runner padded it to, if logged: an upper bound on what the log hides, such as the busiest rank.
    pub ran_as: Option<Extent>,
}

/// How often an [`Observation`] occurred, by its place in its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// In about the first half of its source.
    pub earlier: u64,
    /// In the rest.
    pub later: u64,
    /// In a source that has no order.
    pub unordered: u64,
}

impl Counts {
    /// All occurrences.
    pub fn total(self) -> u64 {
        self.earlier.saturating_add(self.later).saturating_add(self.unordered)
    }
}

/// The observations of one quantity.
pub type Series = BTreeMap<Observation, Counts>;

/// How the fresh prompts of one step were grouped into Gaudi batches when the histogram was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PromptBatching {
    /// Each prompt goes alone.
    #[default]
    Single,
    /// Neighbours without context share a batch while it stays within both limits, the query rounded up to blocks.
    Batched {
        /// The most prompts in a batch.
        limit: u64,
        /// The most padded tokens in a batch.
        token_budget: u64,
    },
    /// Neighbours without context are joined into one query.
    Merged,
}

/// Counts of shapes, by series. Its size follows the number of distinct shapes, not the length of the traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The series by name: the constants of this type, or the phases of a plan.
    pub series: BTreeMap<String, Series>,
    /// Tokens in a block of the three-axis series, if known.
    pub block_size: Option<u64>,
    /// How prompts were grouped, if padplan and not the runner grouped them.
    pub prompt_batching: Option<PromptBatching>,
}

impl Histogram {
    /// Sizes: all tokens of a step.
    pub const TOKENS: &str = "tokens";
    /// Sizes: all requests of a step.
    pub const REQUESTS: &str = "requests";
    /// Sizes: the prefill tokens of a step that has any.
    pub const PREFILL_TOKENS: &str = "prefill_tokens";
    /// Sizes: the decoding requests of a step that has any.
    pub const DECODE_REQUESTS: &str = "decode_requests";
    /// Sizes from a plain table that does not say what they measure.
    pub const SIZE: &str = "size";
    /// Shapes: each prompt batch, as (prompts, longest query, context blocks).
    pub const PROMPT: &str = "prompt";
    /// Shapes: each decode batch, as (requests, 1, blocks of all requests).
    pub const DECODE: &str = "decode";
}
