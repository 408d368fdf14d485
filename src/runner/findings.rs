//! What a coverage check found.

use serde::Serialize;

use crate::{Extent, Ladder};

/// Gaps and faults are each listed up to this many; the rest are counted.
const MOST_LISTED: usize = 1000;

/// The result of [`Plan::check`](crate::Plan::check).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// Whether every shape within the limits has a warmed bucket.
    pub covered: bool,
    /// The smallest shape of each region that has none.
    pub gaps: Vec<Gap>,
    /// What else is wrong.
    pub faults: Vec<Fault>,
    /// Gaps and faults beyond the first thousand of each.
    pub unlisted: u64,
    /// What the scheduler can send beyond the plan's limits.
    pub beyond_limits: Vec<String>,
}

/// A shape that the scheduler can send and that no warmed bucket serves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    /// The phase of the shape.
    pub phase: String,
    /// The shape.
    pub shape: Extent,
    /// What happens to it.
    pub reason: String,
}

/// A defect other than a gap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// Which kind.
    pub kind: FaultKind,
    /// The bucket or field, and what is wrong with it.
    pub reason: String,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FaultKind {
    /// Warm-up does not land on a bucket.
    Cold,
    /// The runner would drop, change or fail on a bucket, or adds one.
    Unloadable,
    /// A derived field of the plan file does not match its buckets.
    Stale,
    /// Warm-up runs a larger shape than the one that memory was measured with.
    ProfileRun,
    /// The runner's rule gives rungs that are out of order or below their minimum.
    Ladder,
}

impl FaultKind {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cold => "cold",
            Self::Unloadable => "unloadable",
            Self::Stale => "stale",
            Self::ProfileRun => "profile_run",
            Self::Ladder => "ladder",
        }
    }
}

impl Check {
    pub(crate) fn new() -> Self {
        Self {
            covered: true,
            gaps: Vec::new(),
            faults: Vec::new(),
            unlisted: 0,
            beyond_limits: Vec::new(),
        }
    }

    /// Whether there is neither a gap nor a fault.
    pub fn passed(&self) -> bool {
        self.covered && self.faults.is_empty()
    }

    pub(crate) fn gap(&mut self, phase: &str, shape: impl Into<Extent>, reason: impl ToString) {
        self.covered = false;
        if self.gaps.len() < MOST_LISTED {
            self.gaps.push(Gap {
                phase: phase.to_owned(),
                shape: shape.into(),
                reason: reason.to_string(),
            });
        } else {
            self.unlisted += 1;
        }
    }

    /// Faults of a kind not yet listed are never left out.
    pub(crate) fn fault(&mut self, kind: FaultKind, reason: impl ToString) {
        if self.faults.len() < MOST_LISTED
            || self.faults.iter().rev().all(|fault| fault.kind != kind)
        {
            self.faults.push(Fault { kind, reason: reason.to_string() });
        } else {
            self.unlisted += 1;
        }
    }

    /// Adds the gap of a ladder that stops short of `limit`, where sizes are multiples of `unit`.
    pub(super) fn reaches(&mut self, phase: &str, ladder: &Ladder, unit: u64, limit: u64) {
        if ladder.top() < limit {
            let first = (ladder.top() + 1).next_multiple_of(unit);
            self.gap(
                phase,
                first,
                format_args!("the ladder ends at {}, and sizes reach {limit}", ladder.top()),
            );
        }
    }
}
