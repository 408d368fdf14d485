//! The exact fit of ladders: a dynamic programme over candidates and the number of rungs.

use std::iter::successors;

use itertools::{Itertools, chain};

use super::cost::STEP_COST;
use super::demand::{Need, Part};
use super::front::{Front, split};
use super::hull::window_minima;
use super::weights::Weights;
use super::{Aim, Optimiser};
use crate::limits::at_most;
use crate::runner::{Buckets, FreeAxis, Reach};
use crate::{Error, Ladder, Result};

const MAX_CANDIDATES: u64 = 300_000;
/// The programme keeps one link for each candidate and number of rungs.
const MAX_LINKS: u64 = 64_000_000;

pub(super) struct LadderFit<'a> {
    base: &'a Buckets,
    graphs_per_rung: usize,
    /// Each axis, with one chain of candidates for each set of rungs that the runner can force.
    axes: Vec<(&'a str, Vec<Chain>)>,
}

/// Candidates in order. Entry 0 is the start, below every size; the last is the top rung.
struct Chain {
    sizes: Vec<u64>,
    costs: Vec<f64>,
    /// Steps up to and with each candidate.
    steps: Vec<f64>,
    /// The earliest candidate that may come right before each.
    firsts: Vec<usize>,
}

/// The sizes that a rung may have.
fn candidates(axis: &FreeAxis, top: u64, aim: &Aim<'_>) -> Result<Vec<u64>> {
    let step = aim.aligned(axis.step);
    let tiled = axis.tiled && aim.options.align.is_none() && aim.options.cost.table.is_none();
    let free_up_to = if tiled { top.min(128) } else { top };
    let count = free_up_to / step + if tiled { top / 128 } else { 0 };
    at_most("candidate sizes (raise --align)", count, MAX_CANDIDATES)?;
    let tiles = chain((192..=512).step_by(64), (640..).step_by(128))
        .take_while(|&size| tiled && size <= top);
    Ok((1..=free_up_to / step)
        .map(|n| n * step)
        .chain(tiles.map(|size| size / step * step))
        .filter(|&size| size > 0)
        .collect())
}

/// The smallest size that a rung after `rung` serves.
pub(super) fn first_above(axis: &FreeAxis, rung: u64) -> u64 {
    let size = (rung + 1).next_multiple_of(axis.unit);
    // No aligned rung is within twice a smaller size.
    if axis.reach == Reach::Double { size.max(axis.step.div_ceil(2)) } else { size }
}

impl Chain {
    fn new(
        axis: &FreeAxis,
        forced: &[u64],
        needs: &[Need],
        part: Part,
        aim: &Aim<'_>,
    ) -> Result<Self> {
        let top = forced.iter().copied().max().unwrap_or(axis.limit);
        let edges = chain(candidates(axis, top, aim)?, forced.iter().copied())
            .sorted_unstable()
            .dedup()
            .collect_vec();
        let mut weights = Weights::new(&[1], &edges);
        for need in needs.iter().filter(|need| need.low.blocks <= top) {
            weights.add((1, need.low.blocks), (1, need.high.blocks), need.steps(part) as f64);
        }
        let cells = weights.hedged(aim.options.hedge, true, |_, cell| Some(edges[cell] as f64));
        let running = cells.iter().scan(0.0, |sum, steps| {
            *sum += steps;
            Some(*sum)
        });
        let sizes = chain([0], edges.iter().copied()).collect_vec();
        let may_follow = |before: usize, rung: u64| {
            let size = first_above(axis, sizes[before]);
            let within_bound = STEP_COST + rung as f64 <= aim.blowup * (STEP_COST + size as f64);
            size > axis.limit || (within_bound && axis.reach.allows(size, rung))
        };
        let mut firsts = vec![0];
        for (before, &rung) in edges.iter().enumerate() {
            let earliest =
                if before > 0 && forced.contains(&sizes[before]) { before } else { firsts[before] };
            // Neighbours always may: alignment allows nothing closer.
            firsts
                .push((earliest..before).find(|&first| may_follow(first, rung)).unwrap_or(before));
        }
        let costs = sizes.iter().map(|&size| aim.options.cost.of_size(size)).collect();
        Ok(Self { costs, steps: chain([0.0], running).collect(), firsts, sizes })
    }

    fn fewest(&self) -> usize {
        successors(Some(self.sizes.len() - 1), |&at| {
            Some(self.firsts[at]).filter(|&first| first > 0)
        })
        .count()
    }

    /// Offers the best ladder of each length up to `most`.
    fn solve(&self, most: usize, front: &mut Front<Vec<u64>>) -> Result<()> {
        let last = self.sizes.len() - 1;
        at_most(
            "candidate sizes x rungs (raise --align)",
            (last * most.min(last)) as u64,
            MAX_LINKS,
        )?;
        let mut best = chain([0.0], vec![f64::INFINITY; last]).collect_vec();
        let mut links: Vec<Vec<u32>> = Vec::new();
        for rungs in 1..=most.min(last) {
            let minima = window_minima(&best, &self.steps, &self.costs, &self.firsts);
            best = minima
                .iter()
                .enumerate()
                .map(|(at, (least, _))| least + self.steps[at] * self.costs[at])
                .collect();
            links.push(minima.iter().map(|&(_, before)| before as u32).collect());
            front.offer(rungs, best[last], || {
                let path = links
                    .iter()
                    .rev()
                    .scan(last, |at, link| Some(std::mem::replace(at, link[*at] as usize)));
                path.map(|at| self.sizes[at]).collect()
            });
        }
        Ok(())
    }
}

impl<'a> LadderFit<'a> {
    pub fn new(
        base: &'a Buckets,
        axes: &'a [FreeAxis],
        graphs_per_rung: usize,
        aim: &Aim<'_>,
    ) -> Result<Self> {
        let axes = axes.iter().enumerate().map(|(index, axis)| {
            let chains = axis
                .forced
                .iter()
                .map(|forced| Chain::new(axis, forced, aim.needs(index), aim.part, aim));
            Ok((axis.phase.as_str(), chains.collect::<Result<_>>()?))
        });
        Ok(Self { base, graphs_per_rung, axes: axes.collect::<Result<_>>()? })
    }
}

impl Optimiser for LadderFit<'_> {
    fn fewest(&mut self) -> usize {
        let fewest = |chains: &[Chain]| chains.iter().map(Chain::fewest).min().unwrap_or(0);
        self.axes.iter().map(|(_, chains)| fewest(chains)).sum::<usize>() * self.graphs_per_rung
    }

    fn solve(&mut self, budget: usize) -> Result<Buckets> {
        let (rungs, smallest) = (budget / self.graphs_per_rung, self.fewest());
        let mut fronts = vec![Front::default(); self.axes.len()];
        for ((_, chains), front) in self.axes.iter().zip(&mut fronts) {
            chains.iter().try_for_each(|chain| chain.solve(rungs, front))?;
        }
        let chosen = split(&fronts, rungs).ok_or(Error::Budget { asked: budget, smallest })?;
        self.axes.iter().zip(chosen).try_fold(self.base.clone(), |buckets, ((phase, _), sizes)| {
            Ok(buckets.with_ladder(phase, Ladder::new(sizes.iter().copied())?))
        })
    }
}
