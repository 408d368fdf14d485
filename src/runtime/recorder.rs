//! Counting the real shapes of a running server, for `fit`.

use std::sync::Arc;

use crate::histogram::{Builder, Observation, SeriesId};
use crate::{Extent, Histogram, Plan, Result, Shape};

/// Counts real shapes by phase, in bounded memory. `fit` and `score` read its [`histogram`](Self::histogram).
///
/// It drops no count. Instead, the fuller it gets, the more it rounds sizes up, though never past their bucket:
///
/// | Distinct shapes held | A size is raised by |
/// |---|---|
/// | under half the capacity | nothing |
/// | under three quarters | at most 1/32 |
/// | under the capacity | at most 1/8 |
/// | more | to a power of two, of which there are few |
///
/// ```
/// use padplan::runtime::Recorder;
/// use padplan::{Plan, Runner, Settings};
///
/// let mut recorder = Recorder::new(Plan::new(&Settings::new(Runner::Tpu))?);
/// recorder.record("tokens", 412)?;
/// assert_eq!(recorder.histogram().series["tokens"].len(), 1);
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recorder {
    plan: Arc<Plan>,
    builder: Builder,
    /// One for each phase of the plan.
    series: Vec<SeriesId>,
    capacity: usize,
    rounded: u64,
}

impl Recorder {
    /// The capacity of [`new`](Self::new), in distinct shapes.
    pub const DEFAULT_CAPACITY: usize = 200_000;

    /// A recorder with one series for each phase of `plan`.
    pub fn new(plan: impl Into<Arc<Plan>>) -> Self {
        Self::with_capacity(plan, Self::DEFAULT_CAPACITY)
    }

    /// Like [`new`](Self::new), with room for about `capacity` distinct shapes.
    pub fn with_capacity(plan: impl Into<Arc<Plan>>, capacity: usize) -> Self {
        let (plan, mut builder) = (plan.into(), Builder::new());
        let series = plan.phases().iter().map(|phase| builder.series(phase.name())).collect();
        Self { plan, builder, series, capacity, rounded: 0 }
    }

    /// Counts the real shape of one batch. Fails if the plan has no such phase, or the shape cannot be one of it.
    #[inline]
    pub fn record(&mut self, phase: &str, shape: impl Into<Extent>) -> Result<()> {
        let (index, shape) = (self.plan.phase_index(phase)?, shape.into());
        self.plan.phases()[index].validate(shape)?;
        if 2 * self.builder.distinct() < self.capacity {
            self.builder.add(self.series[index], Observation::of(shape), 1)?;
        } else {
            self.add_rounded(index, shape)?;
        }
        self.builder.advance(1);
        Ok(())
    }

    fn add_rounded(&mut self, index: usize, shape: Extent) -> Result<()> {
        let bits = match (4 * self.builder.distinct()).checked_div(self.capacity) {
            Some(2) => 6,
            Some(3) => 4,
            _ => 1,
        };
        let kept = rounded_up(shape, bits, self.plan.phases()[index].find(shape));
        self.builder.add(self.series[index], Observation::of(kept), 1)?;
        self.rounded += u64::from(kept != shape);
        Ok(())
    }

    /// How many shapes were recorded.
    pub fn recorded(&self) -> u64 {
        self.builder.steps()
    }

    /// How many of them were rounded up for lack of room.
    pub fn rounded(&self) -> u64 {
        self.rounded
    }

    /// The counts so far, the earlier and the later half apart. Serialised as JSON, this is a workload file.
    pub fn histogram(&self) -> Histogram {
        let counts_blocks = self.plan.phases().iter().any(|phase| phase.set().is_some());
        let block_size = self.plan.settings().engine.block_size.filter(|_| counts_blocks);
        Histogram { block_size, ..self.builder.clone().finish() }
    }
}

/// `shape` with `bits` significant bits on each axis. It keeps its `bucket`, so it stays within the plan's limits.
fn rounded_up(shape: Extent, bits: u32, bucket: Option<Extent>) -> Extent {
    let round = |size: u64, ceiling: Option<u64>| {
        let unit = 1 << (u64::BITS - size.leading_zeros()).saturating_sub(bits);
        size.next_multiple_of(unit).min(ceiling.unwrap_or(crate::limits::MAX_SIZE))
    };
    match shape {
        Extent::Size(size) => round(size, bucket.and_then(Extent::size)).into(),
        Extent::Shape(shape) => {
            let bucket = bucket.and_then(Extent::shape);
            Extent::Shape(Shape {
                batch: round(shape.batch, bucket.map(|bucket| bucket.batch)),
                query: round(shape.query, bucket.map(|bucket| bucket.query)),
                blocks: round(shape.blocks, bucket.map(|bucket| bucket.blocks)),
            })
        }
    }
}
