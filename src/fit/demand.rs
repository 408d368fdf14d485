//! A histogram as one runner sees it: for each phase, what each step needed, exactly or within bounds.

use itertools::Itertools;

use crate::histogram::{Counts, Observation};
use crate::runner::gaudi::{DECODE, Gaudi, PROMPT};
use crate::runner::{FreeAxis, Freedom};
use crate::{Error, Extent, Histogram, Plan, Result, Runner, Shape};

/// Which steps of each source count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    /// The earlier half, and what has no order.
    Earlier,
    Later,
    All,
}

/// Steps that needed between `low` and `high`. A size is held as the blocks of a shape, so that both kinds share code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    /// What the log shows.
    pub logged: Shape,
    pub low: Shape,
    pub high: Shape,
    counts: Counts,
}

impl Need {
    pub fn steps(&self, part: Part) -> u64 {
        match part {
            Part::Earlier => self.counts.earlier.saturating_add(self.counts.unordered),
            Part::Later => self.counts.later,
            Part::All => self.counts.total(),
        }
    }
}

/// The needs of each phase that the fitter chooses, in the order of its [`Freedom`].
#[derive(Clone, Debug)]
pub(super) struct Demand(pub Vec<Vec<Need>>);

impl Demand {
    pub fn new(plan: &Plan, freedom: &Freedom<'_>, histogram: &Histogram) -> Result<Self> {
        let (demand, wanted) = match freedom {
            Freedom::Ladders { axes, .. } => {
                let wanted = axes.iter().flat_map(|axis| &axis.series).unique().join(", ");
                (Self(axes.iter().map(|axis| sizes(plan, axis, histogram)).collect()), wanted)
            }
            Freedom::Gaudi(gaudi) => {
                if let Some(counted) = histogram.block_size.filter(|&size| size != gaudi.block) {
                    let problem =
                        format!("is {}, and the workload counts blocks of {counted}", gaudi.block);
                    return Err(Error::setting("block_size", problem));
                }
                (
                    Self([PROMPT, DECODE].map(|phase| shapes(gaudi, phase, histogram)).into()),
                    "prompt or decode shapes".into(),
                )
            }
        };
        if demand.steps(Part::All) == 0 {
            let has = histogram
                .series
                .iter()
                .filter(|(_, series)| !series.is_empty())
                .map(|(name, _)| name)
                .join(", ");
            return Err(Error::input(format!(
                "the workload has no steps for {}, which needs {wanted}; it has {}. Give that runner's own log, a step \
                 log or a request trace",
                plan.runner(),
                if has.is_empty() { "nothing" } else { &has }
            )));
        }
        Ok(demand)
    }

    pub fn steps(&self, part: Part) -> u64 {
        self.0.iter().flatten().fold(0, |sum: u64, need| sum.saturating_add(need.steps(part)))
    }

    /// Whether there is a later part to check on, and an earlier one to fit on.
    pub fn is_ordered(&self) -> bool {
        self.steps(Part::Later) > 0 && self.steps(Part::Earlier) > 0
    }
}

fn sizes(plan: &Plan, axis: &FreeAxis, histogram: &Histogram) -> Vec<Need> {
    let ranks = plan.settings().engine.data_parallel_size.unwrap_or(1);
    let need = |(seen, &counts): (&Observation, &Counts)| {
        let (size, ran_as) =
            (seen.shape.size().filter(|&size| size > 0)?, seen.ran_as.and_then(Extent::size));
        let (low, high) = match plan.runner() {
            // The total is logged, and the busiest rank has between an even share and all of it.
            Runner::Tpu => {
                let most =
                    ran_as.unwrap_or(u64::MAX).min(size.saturating_mul(axis.unit)).min(axis.limit);
                (size.checked_next_multiple_of(axis.unit)?, most)
            }
            // One rank is logged, and it may have been padded up to another.
            _ if ranks > 1 => (size, ran_as.unwrap_or(size).min(axis.limit)),
            _ => (size, size),
        };
        let [logged, low, high] = [size, low, high.max(low)].map(|size| Shape::new(1, 1, size));
        Some(Need { logged, low, high, counts })
    };
    let series = axis.series.iter().unique().filter_map(|name| histogram.series.get(name));
    series.flatten().filter_map(need).collect()
}

fn shapes(gaudi: &Gaudi, phase: &str, histogram: &Histogram) -> Vec<Need> {
    let need = |(seen, &counts): (&Observation, &Counts)| {
        let sane = |shape: &Shape| {
            shape.batch > 0
                && shape.query > 0
                && Shape::from([crate::limits::MAX_SIZE; 3]).covers(*shape)
        };
        let mut logged = seen.shape.shape().filter(sane)?;
        if gaudi.merged && phase == PROMPT {
            logged = Shape::new(
                1,
                (logged.batch * logged.query).min(gaudi.budget.max(logged.query)),
                logged.blocks,
            );
        }
        let ran_as =
            seen.ran_as.and_then(Extent::shape).filter(|&ran_as| sane(&ran_as) && ran_as != logged);
        let (mut low, mut high) = (logged, ran_as.filter(|_| gaudi.ranks > 1).unwrap_or(logged));
        if phase == DECODE {
            high = Shape::new(
                high.batch.min(gaudi.most_decodes(1)),
                1,
                high.blocks.min(gaudi.block_limit()),
            );
        }
        if phase == DECODE && gaudi.contiguous {
            // The lookup goes by the highest block id, which no log has.
            low.blocks += 1;
            high.blocks = ran_as.map_or(u64::MAX, |ran_as| ran_as.blocks).min(gaudi.block_limit());
        }
        Some(Need { logged, low, high: high.join(low), counts })
    };
    histogram.series.get(phase).into_iter().flatten().filter_map(need).collect()
}
