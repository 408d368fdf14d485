//! How often each shape occurred.

mod builder;
mod file;

pub(crate) use builder::WordHasher;
pub use builder::{Builder, SeriesId};
pub use file::FORMAT;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::limits::at_most;
use crate::{Error, Extent, Result};

/// The most distinct observations in a histogram, over all its series.
pub const MAX_SHAPES: u64 = 2_000_000;

/// One shape that a step needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Observation {
    /// The real shape, as far as the log shows it.
    pub shape: Extent,
    /// What the runner padded it to, if logged: an upper bound on what the log hides, such as the busiest rank.
    pub ran_as: Option<Extent>,
}

impl Observation {
    /// A shape whose padding was not logged.
    #[inline]
    pub fn of(shape: impl Into<Extent>) -> Self {
        Self { shape: shape.into(), ran_as: None }
    }

    /// A shape, and what the runner padded it to.
    #[inline]
    pub fn padded<E: Into<Extent>>(shape: E, ran_as: E) -> Self {
        Self { shape: shape.into(), ran_as: Some(ran_as.into()) }
    }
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

    fn absorb(&mut self, other: Self) {
        self.earlier = self.earlier.saturating_add(other.earlier);
        self.later = self.later.saturating_add(other.later);
        self.unordered = self.unordered.saturating_add(other.unordered);
    }
}

/// The observations of one quantity.
pub type Series = BTreeMap<Observation, Counts>;

/// How the fresh prompts of one step were grouped into Gaudi batches when the histogram was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "rule", rename_all = "lowercase")]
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

impl fmt::Display for PromptBatching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single => f.write_str("one prompt a batch"),
            Self::Batched { limit, token_budget } => {
                write!(f, "up to {limit} prompts and {token_budget} tokens a batch")
            }
            Self::Merged => f.write_str("merged prefill"),
        }
    }
}

/// Counts of shapes, by series. Its size follows the number of distinct shapes, not the length of the traffic.
///
/// It serialises as a histogram file of the current [`FORMAT`], in any self-describing serde format.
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

    /// The number of distinct observations, over all series.
    pub fn distinct(&self) -> usize {
        self.series.values().map(Series::len).sum()
    }

    /// Whether nothing was counted.
    pub fn is_empty(&self) -> bool {
        self.distinct() == 0
    }

    /// Rewrites every count.
    #[cfg(feature = "formats")]
    pub(crate) fn map_counts(&mut self, change: impl Fn(Counts) -> Counts) {
        self.series.values_mut().flat_map(Series::values_mut).for_each(|c| *c = change(*c));
    }

    /// Adds the counts of `other`, each to its own half. On an error nothing changes.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        let block_size = agreed("block_size", self.block_size, other.block_size)?;
        let batching = agreed("prompt batching", self.prompt_batching, other.prompt_batching)?;
        if (self.distinct() + other.distinct()) as u64 > MAX_SHAPES {
            let new = other.series.iter().map(|(name, theirs)| match self.series.get(name) {
                Some(ours) => theirs.keys().filter(|seen| !ours.contains_key(seen)).count(),
                None => theirs.len(),
            });
            within_limit(self.distinct() + new.sum::<usize>())?;
        }
        (self.block_size, self.prompt_batching) = (block_size, batching);
        for (name, mut theirs) in other.series {
            let ours = self.series.entry(name).or_default();
            if ours.len() < theirs.len() {
                std::mem::swap(ours, &mut theirs);
            }
            for (seen, counts) in theirs {
                ours.entry(seen).or_default().absorb(counts);
            }
        }
        Ok(())
    }
}

fn agreed<T: PartialEq + fmt::Display>(
    name: &str,
    ours: Option<T>,
    theirs: Option<T>,
) -> Result<Option<T>> {
    match (ours, theirs) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(Error::setting(
            name,
            format!(
                "shapes counted with {theirs} cannot be added to shapes counted with {ours}; \
                 use traffic from servers with the same settings"
            ),
        )),
        (ours, theirs) => Ok(ours.or(theirs)),
    }
}

fn within_limit(distinct: usize) -> Result<()> {
    at_most("distinct shapes in the workload", distinct as u64, MAX_SHAPES).map(drop)
}
