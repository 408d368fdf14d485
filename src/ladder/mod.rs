//! Sizes on one axis, and the rules by which runners space them.

mod rule;
mod spacing;

pub use rule::Rule;
pub use spacing::{fallback_size, padded_requests, tokens_within_budget};

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BUCKETS, MAX_SIZE, at_most};
use crate::{Error, Result};

/// Sorted, distinct sizes on one axis; never empty.
///
/// ```
/// let ladder = padplan::Ladder::new([64, 16, 32])?;
/// assert_eq!(ladder.pad(17), Some(32));
/// assert_eq!(ladder.pad(65), None);
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<u64>")]
pub struct Ladder(Vec<u64>);

impl Ladder {
    /// Sorts the sizes and drops repeats. Fails if there are none, or past the [`limits`](crate::limits).
    pub fn new(sizes: impl IntoIterator<Item = u64>) -> Result<Self> {
        let mut rungs: Vec<u64> = sizes.into_iter().take(MAX_BUCKETS as usize + 1).collect();
        at_most("rungs in a ladder", rungs.len() as u64, MAX_BUCKETS)?;
        rungs.sort_unstable();
        rungs.dedup();
        let top = rungs
            .last()
            .ok_or_else(|| Error::setting("sizes", "a ladder needs at least one rung"))?;
        at_most("size of a rung", *top, MAX_SIZE)?;
        Ok(Self(rungs))
    }

    /// The smallest rung that holds `size`, or `None` above the top.
    #[inline]
    pub fn pad(&self, size: u64) -> Option<u64> {
        self.0.get(self.position(size)).copied()
    }

    /// The index of the smallest rung that holds `size`; above the top, the number of rungs.
    #[inline]
    pub fn position(&self, size: u64) -> usize {
        self.0.partition_point(|&rung| rung < size)
    }

    /// The sizes, smallest first.
    pub fn rungs(&self) -> &[u64] {
        &self.0
    }

    /// The largest rung.
    pub fn top(&self) -> u64 {
        self.0[self.0.len() - 1]
    }

    /// Whether `size` is a rung.
    pub fn contains(&self, size: u64) -> bool {
        self.pad(size) == Some(size)
    }

    /// The sizes, smallest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + '_ {
        self.0.iter().copied()
    }
}

impl TryFrom<Vec<u64>> for Ladder {
    type Error = Error;

    fn try_from(sizes: Vec<u64>) -> Result<Self> {
        Self::new(sizes)
    }
}

/// The greatest common divisor, from which alignments are combined.
pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
