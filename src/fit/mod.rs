//! Fits buckets to traffic, and judges plans on it.
//!
//! ```
//! use padplan::fit::{Budget, Options, fit};
//! use padplan::histogram::{Counts, Observation};
//! use padplan::{Histogram, Runner, Settings};
//!
//! let mut workload = Histogram::default();
//! let sizes = workload.series.entry(Histogram::TOKENS.into()).or_default();
//! sizes.insert(Observation::of(21), Counts { unordered: 1000, ..Counts::default() });
//!
//! let options = Options { budget: Budget::Graphs(4), ..Options::default() };
//! let fitted = fit(&Settings::new(Runner::Vllm), Some(&workload), &options)?;
//! assert!(fitted.plan.graphs() <= 4);
//! assert_eq!(fitted.plan.lookup("tokens", 21), Some(21.into()));
//! # Ok::<(), padplan::Error>(())
//! ```

mod cost;
#[cfg(feature = "formats")]
mod cost_file;
mod demand;
mod fitter;
mod front;
mod gaudi;
mod hull;
mod ladders;
mod score;
mod weights;

pub use cost::{Cost, CostTable};
pub use score::{Score, Usage, blowup, score};

use serde::Serialize;

use self::demand::{Demand, Need, Part};
use self::fitter::Fitter;
use crate::runner::gaudi::{DECODE, PROMPT};
use crate::runner::{Buckets, Freedom};
use crate::{Error, Extent, Histogram, Plan, Result, Settings, Shape};

/// How many graphs a fit may use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Budget {
    /// As many as the stock plan.
    #[default]
    Stock,
    /// At most this many.
    Graphs(usize),
    /// As many as can be warmed in the time.
    Warmup {
        /// The time allowed, in seconds.
        seconds: f64,
        /// The seconds that one graph takes.
        per_graph: f64,
    },
    /// The fewest that keep waste on the workload within this share.
    Waste(f64),
}

/// The choices of a fit.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// How many graphs it may use.
    pub budget: Budget,
    /// The bound on [`Score::blowup`], wherever alignment allows.
    pub max_blowup: f64,
    /// The share of traffic, from 0 to 1, that is expected to drift to nearby sizes, for each axis that varies.
    pub hedge: f64,
    /// Rungs are multiples of this and of what the runner needs, in place of the rule for hardware tiles.
    pub align: Option<u64>,
    /// How waste is counted.
    pub cost: Cost,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            budget: Budget::Stock,
            max_blowup: 4.0,
            hedge: 0.1,
            align: None,
            cost: Cost::default(),
        }
    }
}

impl Options {
    fn validate(&self) -> Result<()> {
        let rule = |name, holds: bool, wanted| {
            holds.then_some(()).ok_or_else(|| Error::setting(name, format!("must be {wanted}")))
        };
        rule("max_blowup", self.max_blowup >= 1.0, "at least 1")?;
        rule("hedge", (0.0..=1.0).contains(&self.hedge), "from 0 to 1")?;
        rule(
            "align",
            (1..=crate::limits::MAX_SIZE).contains(&self.align.unwrap_or(1)),
            "a size of at least 1",
        )?;
        match self.budget {
            Budget::Warmup { seconds, per_graph } => {
                rule("max_warmup", seconds >= 0.0, "a time that is not negative")?;
                rule("per_graph", per_graph > 0.0, "a time above 0")
            }
            Budget::Waste(share) => rule("max_waste", share >= 0.0, "a share that is not negative"),
            Budget::Stock | Budget::Graphs(_) => Ok(()),
        }
    }
}

/// A fitted plan, and the evidence for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The plan, fitted to all of the workload. It passes [`Plan::check`].
    pub plan: Plan,
    /// How it compares.
    pub summary: Summary,
}

/// The figures of a [`Fit`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The graphs that were allowed.
    pub budget: usize,
    /// The graphs of the plan.
    pub graphs: usize,
    /// The graphs of the stock plan.
    pub stock_graphs: usize,
    /// The blow-up of the plan.
    pub blowup: f64,
    /// Whether the fit showed no gain, so that the plan is the covered stock plan.
    pub kept_stock: bool,
    /// The gain over stock, if there was a workload.
    pub trial: Option<Trial>,
    /// The waste of the plan on the whole workload, which it was fitted to.
    pub waste: Option<f64>,
    /// No aligned plan within the budget and the blow-up bound wastes less than this on the whole workload.
    /// Absent on Gaudi with a cost table.
    pub lower_bound: Option<f64>,
}

/// A fitted plan and the stock plan on the same steps.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// Whether these are later steps that this fit did not see. If not, the figures are in-sample.
    pub held_out: bool,
    /// The score of the fit.
    pub fitted: Score,
    /// The score of the stock plan.
    pub stock: Score,
}

/// Waste against graphs, for choosing a budget.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// Whether the plans were fitted on the earlier steps and judged on the later ones.
    pub held_out: bool,
    /// Fitted plans, from the fewest graphs that work up to about twice the stock plan's.
    pub points: Vec<Score>,
    /// The stock plan on the same steps.
    pub stock: Score,
}

/// The plan with the least waste on `workload` within the budget; without a workload, the least blow-up.
pub fn fit(settings: &Settings, workload: Option<&Histogram>, options: &Options) -> Result<Fit> {
    Fitter::with(settings, workload, options, |fitter| fitter.fit())
}

/// Fits plans for a range of budgets. [`Options::budget`] plays no part.
pub fn curve(settings: &Settings, workload: &Histogram, options: &Options) -> Result<Curve> {
    Fitter::with(settings, Some(workload), options, |fitter| fitter.curve())
}

/// Shapes, each with its number of steps.
pub type StepCounts = Vec<(Extent, u64)>;

/// Each phase that a fit chooses, with the shapes that `workload` sends to it and their step counts.
/// Where the log only bounds a shape, this is the smallest.
pub fn traffic(plan: &Plan, workload: &Histogram) -> Result<Vec<(String, StepCounts)>> {
    let freedom = plan.model().freedom(plan.listed())?;
    let demand = Demand::new(plan, &freedom, workload)?;
    let (names, extent): (Vec<&str>, fn(Shape) -> Extent) = match &freedom {
        Freedom::Ladders { axes, .. } => {
            (axes.iter().map(|axis| axis.phase.as_str()).collect(), |shape| shape.blocks.into())
        }
        Freedom::Gaudi(_) => (vec![PROMPT, DECODE], Extent::Shape),
    };
    let counted = |needs: &[Need]| {
        needs.iter().map(|need| (extent(need.low), need.steps(Part::All))).collect()
    };
    Ok(names
        .into_iter()
        .zip(&demand.0)
        .map(|(name, needs)| (name.to_owned(), counted(needs)))
        .collect())
}

/// What one run of an optimiser is for.
#[derive(Clone, Copy)]
struct Aim<'a> {
    options: &'a Options,
    demand: Option<&'a Demand>,
    part: Part,
    blowup: f64,
}

impl<'a> Aim<'a> {
    fn needs(&self, phase: usize) -> &'a [Need] {
        self.demand.map_or(&[], |demand| &demand.0[phase])
    }

    /// The least common multiple of `step` and the user's alignment.
    fn aligned(&self, step: u64) -> u64 {
        let align = self.options.align.unwrap_or(1);
        step / crate::ladder::gcd(step, align) * align
    }
}

trait Optimiser {
    /// The fewest graphs that give coverage and the blow-up bound.
    fn fewest(&mut self) -> usize;

    /// The best buckets found within `budget` graphs, or [`Error::Budget`].
    fn solve(&mut self, budget: usize) -> Result<Buckets>;
}
