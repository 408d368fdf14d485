//! The search for layouts in one family of buckets.

use itertools::Itertools;

use super::anneal::{Random, Schedule, anneal};
use super::board::{Board, Layout, Stairs, rows_of};
use super::family::Family;
use super::rows;
use crate::fit::front::Front;
use crate::{BucketSet, Result, Shape};

/// Annealing stops after it has costed this many buckets.
pub(super) const ANNEALING_WORK: usize = 4_000_000;

pub(super) struct Search<'a> {
    pub family: Family<'a>,
    board: Board,
    /// By the number of spots.
    front: Front<Layout>,
    /// The layout with the fewest graphs, which under speculation need not be the one with the fewest spots.
    leanest: Layout,
    /// The cost of the finest layout, which sets the scale of prices.
    pub least_cost: f64,
    random: Random,
}

impl<'a> Search<'a> {
    /// `None` if no layout covers the family.
    pub fn new(family: Family<'a>) -> Result<Option<Self>> {
        let board = family.board()?;
        let finest = board.finest();
        let least_cost = board.cost(&finest, &mut Stairs::default());
        if !least_cost.is_finite() {
            return Ok(None);
        }
        let mut search = Self {
            family,
            board,
            front: Front::default(),
            leanest: Layout::new(),
            least_cost,
            random: Random(0),
        };
        search.front.offer(finest.len(), least_cost, || finest.clone());
        if search.board.rules.closed {
            search.thin(finest);
        }
        search.leanest = search.explore(search.top_price(), true);
        Ok(Some(search))
    }

    /// More than any layout wastes, so that waste only breaks ties.
    fn top_price(&self) -> f64 {
        1e3 * self.least_cost.max(1.0)
    }

    /// Looks harder for the layout with the fewest graphs.
    pub fn slim(&mut self) {
        let (price, spots) = (self.top_price(), self.leanest.len());
        let moves = (2000 * spots).min(ANNEALING_WORK / 2 / spots.max(1));
        self.anneal(self.leanest.clone(), Schedule { price, free: 0, heat: price, moves });
        let leanest = self.by_graphs(spots).iter().next().map(|(.., &layout)| layout.clone());
        self.leanest = leanest.unwrap_or_default();
    }

    pub fn fewest(&self) -> usize {
        self.graphs(&self.leanest)
    }

    pub fn buckets(&self, layout: &Layout) -> Vec<Shape> {
        self.family.buckets(&self.board, layout)
    }

    /// Closed layouts have no row to solve by itself, so they are thinned from the finest as the price rises.
    fn thin(&mut self, mut layout: Layout) {
        let mut price = self.least_cost * 1e-7;
        while price > 0.0 && price < 4.0 * self.least_cost {
            let lines =
                rows_of(&layout).count() + layout.iter().map(|spot| spot.1).unique().count();
            let moves = (30 * lines).min(ANNEALING_WORK / 8 / layout.len().max(1));
            layout = self.anneal(layout, Schedule { price, free: 0, heat: price / 4.0, moves });
            price *= 1.5;
        }
    }

    fn anneal(&mut self, layout: Layout, schedule: Schedule) -> Layout {
        anneal(&self.board, layout, schedule, &mut self.random, &mut self.front)
    }

    /// The best layout known at `price` for each spot.
    fn best_at(&self, price: f64) -> Layout {
        let energies =
            self.front.iter().map(|(spots, cost, layout)| (cost + price * spots as f64, layout));
        energies
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, layout)| layout.clone())
            .unwrap_or_default()
    }

    /// Looks for a better one, from nothing or from the best known.
    pub fn explore(&mut self, price: f64, afresh: bool) -> Layout {
        if !self.board.rules.closed {
            let start = afresh.then(|| rows::self_contained(&self.board, price)).flatten();
            let layout =
                rows::descend(&self.board, start.unwrap_or_else(|| self.best_at(price)), price);
            self.front.offer(
                layout.len(),
                self.board.cost(&layout, &mut Stairs::default()),
                || layout,
            );
        }
        self.best_at(price)
    }

    /// The graphs that the runner warms for `layout`.
    pub fn graphs(&self, layout: &Layout) -> usize {
        let (gaudi, buckets) = (self.family.gaudi, self.buckets(layout));
        if self.family.is_prompt() || gaudi.width == 1 {
            return buckets.len();
        }
        BucketSet::new(buckets)
            .and_then(|base| gaudi.with_derived(&base))
            .map_or(usize::MAX / 4, |all| all.len())
    }

    /// Speculation makes up to three graphs of a spot.
    pub fn graphs_per_spot(&self) -> f64 {
        if self.family.is_prompt() || self.family.gaudi.width == 1 { 1.0 } else { 3.0 }
    }

    /// The known layouts of up to `most` spots, by their graphs.
    pub fn by_graphs(&self, most: usize) -> Front<&Layout> {
        let leanest = (0, self.board.cost(&self.leanest, &mut Stairs::default()), &self.leanest);
        let mut front = Front::default();
        for (_, cost, layout) in
            self.front.iter().take_while(|entry| entry.0 <= most).chain([leanest])
        {
            front.offer(self.graphs(layout), cost, || layout);
        }
        front
    }

    /// Anneals with `spots` free of charge, from the best layout that has no more. Returns the work done.
    pub fn polish(&mut self, spots: usize, price: f64, work: usize) -> usize {
        let Some((.., start)) = self.front.iter().take_while(|entry| entry.0 <= spots).last()
        else {
            return 0;
        };
        let moves = (2000 + 500 * spots).min(work / spots.max(1));
        let heat = price * (moves as f64 / (spots * spots) as f64 / 50.0).min(1.0);
        self.anneal(start.clone(), Schedule { price: 2.0 * price, free: spots, heat, moves });
        moves * (spots + 16)
    }
}
