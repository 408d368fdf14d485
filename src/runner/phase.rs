//! The buckets of one phase, and the steps that warm them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use itertools::Either;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_SIZE, at_most};
use crate::{BucketSet, Error, Extent, Ladder, Result, Shape};

/// Buckets of one axis or of three.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grid {
    Ladder(Ladder),
    Set(BucketSet),
}

impl Grid {
    pub fn new(extents: &[Extent]) -> Result<Self> {
        if extents.iter().all(|extent| extent.size().is_some()) {
            Ladder::new(extents.iter().filter_map(|extent| extent.size())).map(Self::Ladder)
        } else if extents.iter().all(|extent| extent.shape().is_some()) {
            BucketSet::new(extents.iter().filter_map(|extent| extent.shape())).map(Self::Set)
        } else {
            Err(Error::setting(
                "buckets",
                "plain sizes and [batch, query, blocks] cannot share a list",
            ))
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ladder(ladder) => ladder.rungs().len(),
            Self::Set(set) => set.len(),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Extent> + Clone + '_ {
        match self {
            Self::Ladder(ladder) => Either::Left(ladder.iter().map(Extent::Size)),
            Self::Set(set) => Either::Right(set.iter().map(Extent::Shape)),
        }
    }
}

/// The listed buckets of every phase: what a plan file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Buckets(pub BTreeMap<String, Grid>);

impl Buckets {
    pub fn with_ladder(mut self, phase: &str, ladder: Ladder) -> Self {
        self.0.insert(phase.to_owned(), Grid::Ladder(ladder));
        self
    }

    pub fn with_set(mut self, phase: &str, set: BucketSet) -> Self {
        self.0.insert(phase.to_owned(), Grid::Set(set));
        self
    }

    pub fn ladder(&self, phase: &str) -> Result<&Ladder> {
        match self.0.get(phase) {
            Some(Grid::Ladder(ladder)) => Ok(ladder),
            _ => Err(not_sizes(phase)),
        }
    }

    pub fn set(&self, phase: &str) -> Result<&BucketSet> {
        match self.0.get(phase) {
            Some(Grid::Set(set)) => Ok(set),
            _ => Err(Error::setting(
                format!("buckets.{phase}"),
                "must be a list of [batch, query, blocks]",
            )),
        }
    }
}

fn not_sizes(phase: &str) -> Error {
    Error::setting(format!("buckets.{phase}"), "must be a list of plain sizes")
}

/// How far a runner pads a size before it gives up on the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Any,
    Double,
    Exact,
}

impl Reach {
    #[inline]
    pub fn allows(self, size: u64, rung: u64) -> bool {
        match self {
            Self::Any => true,
            Self::Double => rung <= size.saturating_mul(2),
            Self::Exact => rung == size,
        }
    }
}

/// The buckets that one kind of step is padded to, under its runner's rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phase {
    name: String,
    pub(crate) grid: Grid,
    reach: Reach,
}

impl Phase {
    pub(super) fn of_ladder(name: &str, grid: Grid, reach: Reach) -> Result<Self> {
        if grid.iter().next() == Some(Extent::Size(0)) {
            return Err(Error::setting(
                format!("buckets.{name}"),
                "sizes must be at least 1, not 0",
            ));
        }
        Ok(Self { reach, ..Self::of_any_ladder(name, grid)? })
    }

    pub(super) fn of_any_ladder(name: &str, grid: Grid) -> Result<Self> {
        match grid {
            Grid::Ladder(_) => Ok(Self { name: name.to_owned(), grid, reach: Reach::Any }),
            Grid::Set(_) => Err(not_sizes(name)),
        }
    }

    pub(super) fn of_set(name: &str, set: BucketSet) -> Self {
        Self { name: name.to_owned(), grid: Grid::Set(set), reach: Reach::Any }
    }

    /// The name under `buckets` in a plan file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bucket for `shape`, or `None` on a miss or a shape of the other kind. Does not allocate.
    #[inline]
    pub fn find(&self, shape: impl Into<Extent>) -> Option<Extent> {
        self.locate(shape).map(|(_, bucket)| bucket)
    }

    /// Like [`find`](Self::find), with the bucket's position in [`buckets`](Self::buckets).
    // Passing an `Extent` through memory costs more than the lookup.
    #[inline(always)]
    pub fn locate(&self, shape: impl Into<Extent>) -> Option<(usize, Extent)> {
        match (&self.grid, shape.into()) {
            (Grid::Ladder(ladder), Extent::Size(size)) => {
                let position = ladder.position(size);
                let rung = *ladder.rungs().get(position)?;
                self.reach.allows(size, rung).then_some((position, rung.into()))
            }
            (Grid::Set(set), Extent::Shape(shape)) => {
                set.locate(shape).map(|(at, bucket)| (at, bucket.into()))
            }
            _ => None,
        }
    }

    /// Refuses a shape of the other kind, or past the largest size.
    #[inline]
    pub(crate) fn validate(&self, shape: Extent) -> Result<()> {
        if shape.shape().is_some() != self.set().is_some() {
            return Err(self.wrong_kind(shape));
        }
        at_most("shape", shape.largest(), MAX_SIZE).map(drop)
    }

    #[cold]
    fn wrong_kind(&self, shape: Extent) -> Error {
        let form = if self.set().is_some() { "batch,query,blocks" } else { "one size" };
        Error::setting("shape", format!("{} takes {form}, not {shape}", self.name))
    }

    /// All buckets in order, those derived for speculation included.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = Extent> + Clone + '_ {
        self.grid.iter()
    }

    /// The number of buckets.
    #[allow(clippy::len_without_is_empty, reason = "never empty")]
    pub fn len(&self) -> usize {
        self.grid.len()
    }

    /// The buckets, if this phase has one axis.
    pub fn ladder(&self) -> Option<&Ladder> {
        match &self.grid {
            Grid::Ladder(ladder) => Some(ladder),
            Grid::Set(_) => None,
        }
    }

    /// The buckets, if this phase has three axes.
    pub fn set(&self) -> Option<&BucketSet> {
        match &self.grid {
            Grid::Ladder(_) => None,
            Grid::Set(set) => Some(set),
        }
    }

    pub(super) fn step(&self, shape: impl Into<Extent>) -> WarmupStep<'_> {
        WarmupStep { phase: Cow::Borrowed(&self.name), shape: shape.into(), requests: None }
    }

    pub(super) fn steps(&self) -> impl DoubleEndedIterator<Item = WarmupStep<'_>> + Clone {
        self.buckets().map(|bucket| self.step(bucket))
    }
}

/// One shape to run before serving.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WarmupStep<'a> {
    /// The phase of the bucket.
    pub phase: Cow<'a, str>,
    /// The bucket.
    pub shape: Extent,
    /// On TPU, the attention request size that a token size is compiled with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<u64>,
}

/// Identical made-up requests. Sent together, the groups of a [`WarmupStep`] land on its bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct DummyRequests {
    /// How many requests.
    pub count: u64,
    /// Tokens to schedule for each.
    pub query_tokens: u64,
    /// Tokens of each that count as already computed.
    pub context_tokens: u64,
    /// The block id to give them, where the lookup goes by the highest id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_id: Option<u64>,
}

impl DummyRequests {
    pub(super) fn new(count: u64, query_tokens: u64, context_tokens: u64) -> Self {
        Self { count, query_tokens, context_tokens, block_id: None }
    }

    /// Requests of one token each.
    pub(super) fn decoding(step: &WarmupStep<'_>) -> Vec<Self> {
        step.shape.size().map(|count| Self::new(count, 1, 1)).into_iter().collect()
    }

    /// Fresh prompts that hold the step's tokens: as many as it names, and more where one would pass `longest`.
    pub(super) fn prompts(step: &WarmupStep<'_>, longest: Option<u64>) -> Vec<Self> {
        let tokens = step.shape.size().unwrap_or(0);
        let count = step
            .requests
            .unwrap_or(1)
            .max(tokens.div_ceil(longest.unwrap_or(u64::MAX).max(1)))
            .min(tokens);
        shares(tokens, count).map(|(count, tokens)| Self::new(count, tokens, 0)).collect()
    }
}

/// `total` dealt evenly to `parts`, as (how many parts, the size of each), larger first.
pub(super) fn shares(total: u64, parts: u64) -> impl Iterator<Item = (u64, u64)> {
    let (size, larger) = (total / parts.max(1), total % parts.max(1));
    [(larger, size + 1), (parts - larger, size)].into_iter().filter(|&(count, _)| count > 0)
}

/// The buckets of a phase whose sizes no runner accepts.
pub(super) fn nonsense(phase: &str, bucket: Shape, rule: &str) -> Error {
    Error::setting(format!("buckets.{phase}"), format!("{bucket} is not a bucket: {rule}"))
}
