//! The fit of Gaudi's buckets. One price for a graph across all phases splits the budget between them; dynamic
//! programming finds layouts at that price; annealing brings them to the exact budget.

mod anneal;
mod board;
mod bound;
mod family;
mod rows;

pub(super) use bound::lower_bound;

use itertools::Itertools;

use self::anneal::{Random, Schedule, anneal};
use self::board::{Board, Layout, Stairs, rows_of};
use self::family::{Family, Kind};
use super::front::{Front, split};
use super::{Aim, Optimiser};
use crate::runner::Buckets;
use crate::runner::gaudi::{DECODE, Gaudi, PROMPT};
use crate::{BucketSet, Error, Result, Shape};

/// More graphs than this buy nothing that a warm-up could pay for.
const MOST_GRAPHS: usize = 2048;
const MOST_PRICES: usize = 5;
/// Annealing stops after it has costed this many buckets.
const ANNEALING_WORK: usize = 4_000_000;

pub(super) struct GaudiFit<'a> {
    searches: Vec<Search<'a>>,
    has_sought_fewest: bool,
}

/// The search in one family.
struct Search<'a> {
    family: Family<'a>,
    board: Board,
    /// By the number of spots.
    front: Front<Layout>,
    /// The cost of the finest layout, which sets the scale of prices.
    least_cost: f64,
    random: Random,
}

impl<'a> Search<'a> {
    fn new(family: Family<'a>) -> Result<Self> {
        let board = family.board()?;
        let finest = board.finest();
        let least_cost = board.cost(&finest, &mut Stairs::default());
        if !least_cost.is_finite() {
            return Err(Error::setting("align", "no aligned buckets cover these settings"));
        }
        let mut search =
            Self { family, board, front: Front::default(), least_cost, random: Random(0) };
        search.front.offer(finest.len(), least_cost, || finest.clone());
        if search.board.rules.closed {
            search.thin(finest);
        }
        Ok(search)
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
    fn explore(&mut self, price: f64, afresh: bool) -> Layout {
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
    fn graphs(&self, layout: &Layout) -> usize {
        let (gaudi, buckets) = (self.family.gaudi, self.family.buckets(&self.board, layout));
        if self.family.is_prompt() || gaudi.width == 1 {
            return buckets.len();
        }
        BucketSet::new(buckets)
            .and_then(|base| gaudi.with_derived(&base))
            .map_or(usize::MAX / 4, |all| all.len())
    }

    /// Speculation makes up to three graphs of a spot.
    fn graphs_per_spot(&self) -> f64 {
        if self.family.is_prompt() || self.family.gaudi.width == 1 { 1.0 } else { 3.0 }
    }

    fn by_graphs(&self, most: usize) -> Front<&Layout> {
        let mut front = Front::default();
        for (_, cost, layout) in self
            .front
            .iter()
            .enumerate()
            .take_while(|(rank, (spots, ..))| *rank == 0 || *spots <= most)
            .map(|(_, entry)| entry)
        {
            front.offer(self.graphs(layout), cost, || layout);
        }
        front
    }

    /// Anneals with `spots` free of charge, from the best layout that has no more. Returns the work done.
    fn polish(&mut self, spots: usize, price: f64, work: usize) -> usize {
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

impl<'a> GaudiFit<'a> {
    pub fn new(gaudi: &'a Gaudi, aim: Aim<'a>) -> Result<Self> {
        let kinds = [Kind::Prompt, Kind::Decode]
            .into_iter()
            .chain((gaudi.most_prompts() > 1).then_some(Kind::Batch));
        let searches =
            kinds.map(|kind| Search::new(Family { kind, gaudi, aim })).collect::<Result<_>>()?;
        Ok(Self { searches, has_sought_fewest: false })
    }

    fn fewest_known(&self) -> usize {
        self.searches.iter().map(|search| search.by_graphs(MOST_GRAPHS).fewest()).sum()
    }

    /// Closes in on the price at which the layouts use the budget. Returns it with the spots that each should have.
    fn settle_price(&mut self, budget: usize) -> (f64, Vec<usize>) {
        // Padding falls about as the root of the number of graphs.
        let mut price = 0.4 * self.searches.iter().map(|search| search.least_cost).sum::<f64>()
            / (budget as f64).powf(1.5);
        let (mut spots, mut excess) = (Vec::new(), f64::INFINITY);
        for _ in 0..MOST_PRICES {
            let afresh = !(0.8..1.25).contains(&excess);
            let layouts = self
                .searches
                .iter_mut()
                .map(|search| search.explore(price * search.graphs_per_spot(), afresh))
                .collect_vec();
            excess = self
                .searches
                .iter()
                .zip(&layouts)
                .map(|(search, layout)| search.graphs(layout))
                .sum::<usize>() as f64
                / budget as f64;
            spots = layouts
                .iter()
                .map(|layout| (layout.len() as f64 / excess).round() as usize)
                .collect();
            if (0.97..=1.0).contains(&excess) {
                break;
            }
            price *= (excess / 0.985).powi(2).clamp(0.02, 50.0);
        }
        (price, spots)
    }
}

impl Optimiser for GaudiFit<'_> {
    fn fewest(&mut self) -> Result<usize> {
        if !std::mem::replace(&mut self.has_sought_fewest, true) {
            for search in &mut self.searches {
                // A graph costs more than any layout wastes, so waste only breaks ties.
                let price = 1e3 * search.least_cost.max(1.0);
                let start = search.explore(price, true);
                let moves = (2000 * start.len()).min(ANNEALING_WORK / 2 / start.len().max(1));
                search.random = Random(1);
                search.anneal(start, Schedule { price, free: 0, heat: price, moves });
            }
        }
        Ok(self.fewest_known())
    }

    fn solve(&mut self, asked: usize) -> Result<Buckets> {
        let mut budget = asked.clamp(1, MOST_GRAPHS);
        // The search for the fewest comes first where it may be needed, so that its answer holds for every budget.
        if budget < MOST_GRAPHS / 32 {
            let smallest = self.fewest()?;
            if smallest > asked {
                return Err(Error::Budget { asked, smallest });
            }
        }
        let (price, spots) = self.settle_price(budget);
        if self.fewest_known() > budget {
            let smallest = self.fewest()?;
            if smallest > asked {
                return Err(Error::Budget { asked, smallest });
            }
            budget = budget.max(smallest);
        }
        // Small plans leave work for other splits of the budget.
        let mut work = 0;
        for offset in (0..=budget as isize).flat_map(|distance| [distance, -distance]).skip(1) {
            if work >= ANNEALING_WORK {
                break;
            }
            for (index, (search, &spots)) in self.searches.iter_mut().zip(&spots).enumerate() {
                let spots = spots.saturating_add_signed(if index == 0 { offset } else { -offset });
                let share = ANNEALING_WORK * spots.min(budget) / budget;
                work += search.polish(spots, price * search.graphs_per_spot(), share);
            }
        }
        let fronts = self.searches.iter().map(|search| search.by_graphs(budget)).collect_vec();
        let chosen =
            split(&fronts, budget).ok_or(Error::Budget { asked, smallest: self.fewest_known() })?;
        let set = |is_prompt: bool| {
            let searches = self
                .searches
                .iter()
                .zip(&chosen)
                .filter(|(search, _)| search.family.is_prompt() == is_prompt);
            BucketSet::new(searches.flat_map(|(search, layout)| -> Vec<Shape> {
                search.family.buckets(&search.board, layout)
            }))
        };
        Ok(Buckets::default().with_set(PROMPT, set(true)?).with_set(DECODE, set(false)?))
    }
}
