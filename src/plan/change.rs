//! How one plan differs from another.

use std::fmt;

use itertools::{EitherOrBoth, Itertools};
use serde::Serialize;

use super::{Plan, WarmupStep};
use crate::Extent;
use crate::runner::Freedom;
use crate::runner::gaudi::PROMPT;

/// One difference between two plans.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "lowercase")]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Change<'a> {
    /// `bucket` is new.
    Added { phase: &'a str, bucket: Extent },
    /// `bucket` is gone.
    Dropped { phase: &'a str, bucket: Extent },
    /// `from` became `to`, which has more blocks.
    Raised { phase: &'a str, from: Extent, to: Extent },
    /// The variable `name` now has `value`.
    Set { name: &'a str, value: &'a str },
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added { phase, bucket } => write!(f, "added {phase} {bucket}"),
            Self::Dropped { phase, bucket } => write!(f, "dropped {phase} {bucket}"),
            Self::Raised { phase, from, to } => write!(f, "raised {phase} {from} to {to}"),
            Self::Set { name, value } => write!(f, "set {name}={value}"),
        }
    }
}

fn share_a_row(a: Extent, b: Extent) -> bool {
    a.shape().zip(b.shape()).is_some_and(|(a, b)| (a.batch, a.query) == (b.batch, b.query))
}

impl Plan {
    /// What turns the variables and listed buckets of `old` into those of this plan.
    #[allow(clippy::result_large_err, reason = "coalesce returns both items as its error")]
    pub fn changes_from<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = Change<'a>> {
        let set = self
            .settings
            .env
            .iter()
            .filter(|&(name, value)| old.settings.env.get(name) != Some(value));
        let phases = self.phases.iter().map(|phase| phase.name());
        let buckets = phases.flat_map(move |phase| {
            let [old, new] = [old, self]
                .map(|plan| plan.listed.0.get(phase).into_iter().flat_map(|grid| grid.iter()));
            let changes =
                old.merge_join_by(new, Extent::cmp).filter_map(move |bucket| match bucket {
                    EitherOrBoth::Left(bucket) => Some(Change::Dropped { phase, bucket }),
                    EitherOrBoth::Right(bucket) => Some(Change::Added { phase, bucket }),
                    EitherOrBoth::Both(..) => None,
                });
            changes.coalesce(move |first, second| match (&first, &second) {
                (&Change::Dropped { bucket: from, .. }, &Change::Added { bucket: to, .. })
                    if share_a_row(from, to) =>
                {
                    Ok(Change::Raised { phase, from, to })
                }
                _ => Err((first, second)),
            })
        });
        set.map(|(name, value)| Change::Set { name, value }).chain(buckets)
    }

    /// The Gaudi buckets that need more memory than any of `stock`. The runner measures its own shape whatever the
    /// plan says, so these may need more than it leaves free.
    pub fn peaks_above(&self, stock: &Self) -> Vec<WarmupStep<'_>> {
        let Ok(Freedom::Gaudi(gaudi)) = self.model.freedom(&self.listed) else { return Vec::new() };
        let stock_peaks = stock.model.profile_run(&stock.phases, false);
        let is_measured = |step: &WarmupStep<'_>| {
            let rivals = stock_peaks.iter().filter(|peak| peak.phase == step.phase);
            let mut pairs = rivals.filter_map(|peak| peak.shape.shape().zip(step.shape.shape()));
            pairs.any(|(peak, bucket)| gaudi.measures(peak, bucket, step.phase == PROMPT))
        };
        self.model
            .profile_run(&self.phases, false)
            .into_iter()
            .filter(|step| !is_measured(step))
            .collect()
    }
}
