//! A ladder described by its parameters.

use serde::{Deserialize, Serialize};

use super::{Ladder, spacing};
use crate::limits::{MAX_SIZE, at_most};
use crate::{Error, Result};

/// One of the runners' ways of spacing rungs.
///
/// ```
/// use padplan::ladder::Rule;
///
/// let rule = Rule::Linear { min: 1, step: 32, max: 100 };
/// assert_eq!(rule.stock()?.top(), 96);
/// assert_eq!(rule.ladder()?.top(), 100);
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "rule", rename_all = "kebab-case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Rule {
    /// Doubles from `min`, a power of two, until it holds `max`. With a `gap`, doubles up to it and then adds it.
    Tokens {
        min: u64,
        max: u64,
        #[serde(default)]
        gap: u64,
    },
    /// Powers of two from `min` (at least 8), and then `max`.
    Requests { min: u64, max: u64 },
    /// Doubles from `min` up to `step`, then takes every multiple of `step` up to `max`.
    Linear { min: u64, step: u64, max: u64 },
    /// At most `limit` sizes in equal ratios from `min` to `max`, each rounded up to a multiple of `step`.
    /// With `contiguous_pa` the last is `max` without rounding.
    Exponential {
        min: u64,
        step: u64,
        max: u64,
        limit: u64,
        #[serde(default)]
        contiguous_pa: bool,
    },
    /// Like `Linear`, but skips rungs while padding stays within `pad_max` (0: no bound) and `pad_percent`.
    PaddingAware { min: u64, step: u64, max: u64, pad_max: u64, pad_percent: u64 },
}

impl Rule {
    /// The ladder, mended so that it holds `max` and has no rung below `min`.
    pub fn ladder(&self) -> Result<Ladder> {
        let (min, max) = self.range();
        spacing::ordered(min, max)?;
        // A token ladder may pass its maximum; for the others that is a slip of rounding.
        let ceiling = if matches!(self, Self::Tokens { .. }) { u64::MAX } else { max };
        let mut rungs = self.rungs()?;
        rungs.retain(|rung| (min..=ceiling).contains(rung));
        if rungs.iter().all(|&rung| rung < max) {
            rungs.push(max);
        }
        Ladder::new(rungs)
    }

    /// Exactly the runner's rungs, sorted and distinct. Fails where the runner raises, hangs or gives none.
    pub fn stock(&self) -> Result<Ladder> {
        let rungs = self.rungs()?;
        if rungs.is_empty() {
            let (min, max) = self.range();
            return Err(Error::setting(
                "max",
                format!("the runner's rule gives no rung from min {min} to max {max}"),
            ));
        }
        Ladder::new(rungs)
    }

    /// The rule's `min` and `max`.
    pub fn range(&self) -> (u64, u64) {
        match *self {
            Self::Tokens { min, max, .. }
            | Self::Requests { min, max }
            | Self::Linear { min, max, .. }
            | Self::Exponential { min, max, .. }
            | Self::PaddingAware { min, max, .. } => (min, max),
        }
    }

    fn rungs(&self) -> Result<Vec<u64>> {
        let (min, max) = self.range();
        at_most("min", min, MAX_SIZE)?;
        at_most("max", max, MAX_SIZE)?;
        match *self {
            Self::Tokens { gap, .. } => spacing::tokens(min, max, gap),
            Self::Requests { .. } => spacing::requests(min, max),
            Self::Linear { step, .. } => spacing::linear(min, step, max),
            Self::Exponential { step, limit, contiguous_pa, .. } => {
                spacing::exponential(min, step, max, limit, contiguous_pa)
            }
            Self::PaddingAware { step, pad_max, pad_percent, .. } => {
                spacing::padding_aware(min, step, max, pad_max, pad_percent)
            }
        }
    }
}
