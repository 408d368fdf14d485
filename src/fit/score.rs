//! Judges a plan on traffic, under its runner's own lookups.

use std::collections::BTreeMap;

use itertools::{Itertools, chain, iproduct};
use serde::Serialize;

use super::cost::{Cost, STEP_COST, ShapeCost};
use super::demand::{Demand, Need, Part};
use super::ladders::first_above;
use crate::runner::Freedom;
use crate::runner::gaudi::{DECODE, PROMPT, Server};
use crate::{BucketSet, Extent, Histogram, Plan, Result, Shape};

/// How a plan does on a workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// Graphs to warm.
    pub graphs: usize,
    /// The cost of the buckets used beyond that of the real shapes, as a share of the latter. Where the log only
    /// bounds a shape this takes the smallest, and under speculation all drafts.
    pub waste: f64,
    /// The least and the most waste that such bounds allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waste_range: Option<[f64; 2]>,
    /// Batches that have no bucket. They add no waste.
    pub missed_steps: u64,
    /// The largest (256 + cost of the bucket) / (256 + cost of the shape) over all reachable shapes, by the model.
    pub blowup: f64,
    /// All batches.
    pub steps: u64,
    /// The cost of the buckets used: milliseconds with a cost table, and token equivalents without.
    pub cost: f64,
    /// The cost of the real shapes, which waste is a share of.
    #[serde(skip)]
    pub(super) real: f64,
    /// The buckets that were used, in order.
    #[serde(skip)]
    pub usage: Vec<Usage>,
}

/// What one bucket served.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Usage {
    /// Its phase.
    pub phase: String,
    /// The bucket, as the graph that runs.
    pub bucket: Extent,
    /// The batches that it served.
    pub steps: u64,
    /// What they cost.
    pub cost: f64,
    /// Its part of [`Score::waste`].
    pub waste: f64,
}

/// Scores `plan` on all of `workload`.
pub fn score(plan: &Plan, workload: &Histogram, cost: &Cost) -> Result<Score> {
    let freedom = plan.model().freedom(plan.listed())?;
    cost.validate(matches!(freedom, Freedom::Gaudi(_)))?;
    score_part(plan, &Demand::new(plan, &freedom, workload)?, Part::All, cost)
}

/// One way in which a need may have run.
#[derive(Clone, Copy)]
struct Run {
    real: f64,
    /// The graph and its cost.
    padded: Option<(Extent, f64)>,
}

impl Run {
    fn waste(self) -> f64 {
        self.padded.map_or(0.0, |(_, cost)| cost - self.real)
    }
}

#[derive(Default)]
struct Tally<'a> {
    real: f64,
    steps: u64,
    missed: u64,
    /// Steps, cost and waste.
    used: BTreeMap<(&'a str, Extent), (u64, f64, f64)>,
    /// The real cost and the waste of the needs that are known exactly.
    exact: (f64, f64),
    /// For each other need, the real cost and the waste of each way in which it may have run.
    bounded: Vec<Vec<(f64, f64)>>,
}

impl<'a> Tally<'a> {
    /// `others` are the further ways in which the need may have run.
    fn add(&mut self, phase: &'a str, steps: u64, run: Run, others: impl Iterator<Item = Run>) {
        let weighted = |run: Run| (steps as f64 * run.real, steps as f64 * run.waste());
        let (real, waste) = weighted(run);
        self.steps = self.steps.saturating_add(steps);
        self.real += real;
        match run.padded {
            Some((bucket, cost)) => {
                let used = self.used.entry((phase, bucket)).or_default();
                *used =
                    (used.0.saturating_add(steps), used.1 + steps as f64 * cost, used.2 + waste);
            }
            None => self.missed = self.missed.saturating_add(steps),
        }
        let mut others = others.filter(|run| run.padded.is_some()).map(weighted).peekable();
        match others.peek() {
            Some(_) => self.bounded.push(outline(others.chain([(real, waste)]).collect())),
            None => self.exact = (self.exact.0 + real, self.exact.1 + waste),
        }
    }

    /// The extreme ratio, the largest if `sign` is 1: each round takes the ways that most beat the last ratio.
    fn extreme(&self, sign: f64, start: f64) -> f64 {
        (0..8).fold(start, |ratio, _| {
            let gain = |&(real, waste): &(f64, f64)| sign * (waste - ratio * real);
            let picks = self
                .bounded
                .iter()
                .filter_map(|ways| ways.iter().copied().max_by(|a, b| gain(a).total_cmp(&gain(b))));
            let (real, waste) = picks.fold(self.exact, |sum, way| (sum.0 + way.0, sum.1 + way.1));
            share(waste, real)
        })
    }
}

/// The corners of the convex hull, since only they can be extreme.
fn outline(mut ways: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    ways.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let side = |sign: f64| {
        ways.iter().fold(Vec::<(f64, f64)>::new(), |mut hull, &c| {
            while let [.., a, b] = hull[..]
                && sign * ((b.0 - a.0) * (c.1 - a.1) - (b.1 - a.1) * (c.0 - a.0)) <= 0.0
            {
                hull.pop();
            }
            hull.push(c);
            hull
        })
    };
    chain(side(1.0), side(-1.0)).collect()
}

pub(super) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// The ends of the stretches from `low` to `high` that each have one bucket. `edges` are sorted.
fn ends(edges: &[u64], low: u64, high: u64, unit: u64) -> impl Iterator<Item = u64> + Clone + '_ {
    let inside = edges[edges.partition_point(|&edge| edge < low)..]
        .iter()
        .take_while(move |&&edge| edge < high);
    chain![
        [low],
        inside.flat_map(move |&edge| [edge / unit * unit, (edge + 1).next_multiple_of(unit)]),
        [high]
    ]
    .dedup()
}

pub(super) fn score_part(plan: &Plan, demand: &Demand, part: Part, cost: &Cost) -> Result<Score> {
    let freedom = plan.model().freedom(plan.listed())?;
    let needs = |phase: usize| {
        demand.0[phase].iter().map(|need| (need, need.steps(part))).filter(|&(_, steps)| steps > 0)
    };
    let mut tally = Tally::default();
    match &freedom {
        Freedom::Ladders { axes, .. } => {
            for (index, axis) in axes.iter().enumerate() {
                let (phase, ladder) =
                    (plan.phase(&axis.phase)?, plan.listed().ladder(&axis.phase)?);
                let run = |size: u64| match phase.find(size).and_then(Extent::size) {
                    Some(rung) => Run {
                        real: cost.of_size(size),
                        padded: Some((rung.into(), cost.of_size(rung))),
                    },
                    // Sizes that run eagerly are no part of a ladder's work.
                    None => Run { real: 0.0, padded: None },
                };
                for (need, steps) in needs(index) {
                    let others =
                        ends(ladder.rungs(), need.low.blocks, need.high.blocks, axis.unit).skip(1);
                    tally.add(&axis.phase, steps, run(need.low.blocks), others.map(run));
                }
            }
        }
        Freedom::Gaudi(gaudi) => {
            let server = gaudi.server(plan.listed().set(PROMPT)?, plan.listed().set(DECODE)?)?;
            for (index, (phase, set)) in
                [(PROMPT, server.prompt), (DECODE, server.base)].into_iter().enumerate()
            {
                let judge = Judge::new(&server, phase, set, cost);
                for (need, steps) in needs(index) {
                    tally.add(
                        phase,
                        steps,
                        judge.run(need, need.low, judge.width),
                        judge.others(need),
                    );
                }
            }
        }
    }
    let usage = tally.used.iter().map(|(&(phase, bucket), &(steps, cost, waste))| Usage {
        phase: phase.to_owned(),
        bucket,
        steps,
        cost,
        waste: share(waste, tally.real),
    });
    let usage = usage.collect_vec();
    let waste = usage.iter().fold(0.0, |sum, used| sum + used.waste);
    Ok(Score {
        graphs: plan.graphs(),
        waste,
        waste_range: (!tally.bounded.is_empty())
            .then(|| [tally.extreme(-1.0, waste).min(waste), tally.extreme(1.0, waste).max(waste)]),
        missed_steps: tally.missed,
        blowup: blowup(plan, cost)?,
        steps: tally.steps,
        real: tally.real,
        cost: usage.iter().fold(0.0, |sum, used| sum + used.cost),
        usage,
    })
}

/// Runs the needs of one Gaudi phase.
struct Judge<'a> {
    server: &'a Server<'a>,
    is_prompt: bool,
    width: u64,
    cost: ShapeCost<'a>,
    /// The sizes that the buckets have on each axis.
    edges: [Vec<u64>; 3],
}

impl<'a> Judge<'a> {
    fn new(server: &'a Server<'a>, phase: &str, set: &BucketSet, cost: &'a Cost) -> Self {
        let is_prompt = phase == PROMPT;
        let edges = [0, 1, 2].map(|axis| {
            set.iter().map(|b| <[u64; 3]>::from(b)[axis]).sorted_unstable().dedup().collect()
        });
        let width = if is_prompt { 1 } else { server.gaudi.width };
        Self { server, is_prompt, width, cost: cost.of_phase(is_prompt, server.gaudi.block), edges }
    }

    fn run(&self, need: &Need, shape: Shape, width: u64) -> Run {
        let (server, priced) = (self.server, |graph: Shape| (graph.into(), self.cost.of(graph)));
        if !self.is_prompt {
            let (summed, wanted) = if server.gaudi.contiguous {
                (need.logged.blocks, shape.blocks)
            } else {
                (shape.blocks, shape.blocks * width)
            };
            let graph = server.run_decode(shape.batch, summed, width, wanted);
            return Run {
                real: self.cost.of(Shape::new(shape.batch * width, 1, wanted)),
                padded: graph.map(priced),
            };
        }
        // The runner splits a batch that its merge test turns down.
        let batch = if shape.blocks == 0 { server.batch_of(shape.batch, shape.query) } else { 1 };
        let groups = [(shape.batch / batch, batch), (1, shape.batch % batch)];
        let mut run = Run { real: 0.0, padded: Some((shape.into(), 0.0)) };
        for (count, batch) in groups.into_iter().filter(|&(_, batch)| batch > 0).rev() {
            let graph = server.run_prompt(Shape { batch, ..shape }).map(priced);
            run.real += count as f64 * self.cost.of(Shape { batch, ..shape });
            run.padded = run
                .padded
                .zip(graph)
                .map(|((_, sum), (graph, cost))| (graph, sum + count as f64 * cost));
        }
        run
    }

    fn others(&'a self, need: &'a Need) -> impl Iterator<Item = Run> + 'a {
        let (low, high) = (<[u64; 3]>::from(need.low), <[u64; 3]>::from(need.high));
        let [batches, queries, blocks] =
            [0, 1, 2].map(|axis| ends(&self.edges[axis], low[axis], high[axis], 1));
        let ways = (low != high || self.width > 1)
            .then(|| iproduct!([self.width, 1].into_iter().dedup(), batches, queries, blocks));
        ways.into_iter()
            .flatten()
            .skip(1)
            .map(move |(width, b, q, c)| self.run(need, Shape::new(b, q, c), width))
    }
}

/// The largest (256 + cost of the bucket) / (256 + cost of the shape) over the reachable shapes that have a bucket.
pub fn blowup(plan: &Plan, cost: &Cost) -> Result<f64> {
    let mut worst: f64 = 1.0;
    let mut see =
        |bucket: f64, shape: f64| worst = worst.max((STEP_COST + bucket) / (STEP_COST + shape));
    match plan.model().freedom(plan.listed())? {
        Freedom::Ladders { axes, .. } => {
            for axis in &axes {
                let ladder = plan.listed().ladder(&axis.phase)?;
                for (below, rung) in chain([0], ladder.iter()).zip(ladder.iter()) {
                    let size = first_above(axis, below);
                    if size <= axis.limit {
                        see(rung as f64, size as f64);
                    }
                }
            }
        }
        Freedom::Gaudi(gaudi) => {
            let server = gaudi.server(plan.listed().set(PROMPT)?, plan.listed().set(DECODE)?)?;
            let (prompt, decode) =
                (cost.of_phase(true, gaudi.block), cost.of_phase(false, gaudi.block));
            server.prompt_corners(|c| {
                c.graph
                    .into_iter()
                    .for_each(|graph| see(prompt.modelled(graph), prompt.modelled(c.needed)))
            });
            server.decode_corners(|c| {
                c.graph
                    .into_iter()
                    .for_each(|graph| see(decode.modelled(graph), decode.modelled(c.needed)))
            });
        }
    }
    Ok(worst)
}
