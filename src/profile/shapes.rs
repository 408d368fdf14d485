//! The shapes of a plan that are worth profiling.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use itertools::{Itertools, chain};
use serde::Serialize;

use crate::fit::{Cost, Usage, score};
use crate::plan::Phase;
use crate::runner::Freedom;
use crate::runner::gaudi::PROMPT;
use crate::{Error, Extent, Histogram, Plan, Result, Runner, Shape};

/// Which shapes to list besides the peak-memory ones.
#[derive(Clone, Debug, PartialEq)]
pub struct ShapeChoice {
    /// In each phase, the costliest buckets are listed until they carry this share of its cost, from 0 to 1.
    pub share: f64,
    /// The most buckets of a phase that are listed for their cost.
    pub top: usize,
    /// Adds buckets from the smallest to the largest, which a cost table needs to price every shape.
    pub range: bool,
    /// How cost is counted.
    pub cost: Cost,
}

impl Default for ShapeChoice {
    fn default() -> Self {
        Self { share: 0.8, top: 10, range: false, cost: Cost::default() }
    }
}

/// Why a shape is worth profiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// No bucket of its phase needs more memory, or the stock runner measures memory with it.
    PeakMemory,
    /// It is among the buckets that carry most of the cost of its phase.
    Cost,
    /// It spreads the rows of a cost table.
    Range,
}

/// One shape to profile.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProfileShape {
    /// Its phase.
    pub phase: String,
    /// The shape.
    pub shape: Extent,
    /// Why it is listed; never empty.
    pub reasons: Vec<Reason>,
    /// The steps of the workload that ran at it, if there is a workload and it measures this phase.
    pub steps: Option<u64>,
    /// Their share of the cost of the phase.
    pub cost_share: Option<f64>,
    /// The variables that make the runner profile this shape and exit. Only Gaudi has any.
    pub env: BTreeMap<String, String>,
}

/// The result of [`shapes`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ShapeList {
    /// By phase; the costliest first, then the largest.
    pub shapes: Vec<ProfileShape>,
    /// Steps of the workload that have no bucket, and so no part in the shares.
    pub missed_steps: u64,
    /// The phases that a cost table prices.
    priced: Vec<String>,
}

/// The peak-memory shapes of `plan` and, with a workload, those that carry most of the cost in each phase.
pub fn shapes(
    plan: &Plan,
    workload: Option<&Histogram>,
    choice: &ShapeChoice,
) -> Result<ShapeList> {
    if !(0.0..=1.0).contains(&choice.share) {
        return Err(Error::setting("share", format!("must be from 0 to 1, not {}", choice.share)));
    }
    let priced: Vec<String> = match plan.model().freedom(plan.listed())? {
        Freedom::Ladders { axes, .. } => axes.into_iter().map(|axis| axis.phase).collect(),
        Freedom::Gaudi(_) => plan.phases().iter().map(|phase| phase.name().to_owned()).collect(),
    };
    let score = workload.map(|workload| score(plan, workload, &choice.cost)).transpose()?;
    // The stock Gaudi runner measures memory with one shape, which its buckets may exceed.
    let peaks = [plan.profile_run(), plan.model().profile_run(plan.phases(), false)].concat();

    let mut shapes = Vec::new();
    for phase in plan.phases() {
        let name = phase.name();
        let usage = score.iter().flat_map(|score| &score.usage).filter(|used| used.phase == name);
        let usage: BTreeMap<Extent, &Usage> = usage.map(|used| (used.bucket, used)).collect();
        let total: f64 = usage.values().map(|used| used.cost).sum();
        let wants_range = choice.range && priced.iter().any(|priced| priced == name);
        let chosen = chain![
            peaks.iter().filter(|step| step.phase == name).map(|s| (s.shape, Reason::PeakMemory)),
            costliest(&usage, choice.share * total).take(choice.top).map(|s| (s, Reason::Cost)),
            wants_range.then(|| range(phase)).into_iter().flatten().map(|s| (s, Reason::Range)),
        ];
        let listed = chosen.into_group_map().into_iter().map(|(shape, reasons)| {
            let (steps, cost) = usage.get(&shape).map_or((0, 0.0), |used| (used.steps, used.cost));
            ProfileShape {
                phase: name.to_owned(),
                shape,
                reasons: reasons.into_iter().dedup().collect(),
                steps: (total > 0.0).then_some(steps),
                cost_share: (total > 0.0).then(|| cost / total),
                env: variables(plan.runner(), name, shape),
            }
        });
        let share = |listed: &ProfileShape| listed.cost_share.unwrap_or(0.0);
        shapes.extend(
            listed.sorted_by(|a, b| share(b).total_cmp(&share(a)).then(b.shape.cmp(&a.shape))),
        );
    }
    Ok(ShapeList { shapes, missed_steps: score.map_or(0, |score| score.missed_steps), priced })
}

/// The fewest buckets that cost `wanted` together.
fn costliest(usage: &BTreeMap<Extent, &Usage>, wanted: f64) -> impl Iterator<Item = Extent> {
    let ranked = usage.values().sorted_by(|a, b| b.cost.total_cmp(&a.cost));
    ranked.scan(0.0, move |carried, used| {
        let needed = *carried < wanted;
        *carried += used.cost;
        needed.then_some(used.bucket)
    })
}

/// A rung for each doubling. On Gaudi the model fills in between the smallest bucket and the peaks.
fn range(phase: &Phase) -> Vec<Extent> {
    match phase.ladder() {
        Some(ladder) => {
            let rungs = ladder.iter().filter(|&rung| rung > 0);
            rungs.dedup_by(|a, b| a.ilog2() == b.ilog2()).map(Extent::Size).collect()
        }
        None => phase.buckets().take(1).collect(),
    }
}

fn variables(runner: Runner, phase: &str, shape: Extent) -> BTreeMap<String, String> {
    let shape = shape.shape().filter(|_| runner == Runner::Gaudi);
    let variable = shape.map(|Shape { batch, query, blocks }| match phase {
        PROMPT => ("VLLM_PROFILE_PROMPT".to_owned(), format!("{batch},{query},{blocks}")),
        _ => ("VLLM_PROFILE_DECODE".to_owned(), format!("{batch},{blocks}")),
    });
    variable.into_iter().collect()
}

impl ShapeList {
    /// Writes the CSV that [`CostTable::read`](crate::fit::CostTable::read) takes once `ms` is filled in.
    /// Choose the shapes with [`ShapeChoice::range`].
    pub fn write_cost_table(&self, mut out: impl Write) -> Result<()> {
        let priced = self.shapes.iter().filter(|listed| self.priced.contains(&listed.phase));
        let sizes: BTreeSet<u64> =
            priced.clone().filter_map(|listed| listed.shape.size()).collect();
        writeln!(
            out,
            "{},ms",
            if sizes.is_empty() { "phase,batch,query,blocks" } else { "tokens" }
        )?;
        for size in sizes.range(1..) {
            writeln!(out, "{size},")?;
        }
        for listed in priced {
            if let Extent::Shape(Shape { batch, query, blocks }) = listed.shape {
                writeln!(out, "{},{batch},{query},{blocks},", listed.phase)?;
            }
        }
        Ok(())
    }
}
