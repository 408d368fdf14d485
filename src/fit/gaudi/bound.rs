//! A true lower bound on waste, from the dual of the problem in which each shape may take any bucket that holds it.
//!
//! Let each shape bid a cost `v`. A bucket collects, from each shape that it holds, what the bid exceeds its own
//! cost by. Any plan of K buckets then costs at least all bids less the K largest collections, whatever the bids
//! are. They are raised and lowered until no bucket collects much more than another.

use itertools::{Itertools, iproduct};

use super::candidates::quantiles;
use super::family::{Family, Kind};
use crate::fit::score::share;
use crate::fit::{Aim, Score};
use crate::runner::gaudi::{Gaudi, MERGED_BAND};

const ROWS: usize = 96;
const COLUMNS: usize = 320;
const MOST_ROUNDS: usize = 24;
/// No round starts once this many bids have been collected.
const WORK: usize = 30_000_000;

/// The shapes of one cell.
struct Bidder {
    row: usize,
    column: usize,
    steps: f64,
    /// The mean cost of their own aligned buckets.
    own: f64,
    margin: f64,
}

/// One phase. A cell stands for all buckets in it: it holds what the largest holds, and costs what the least does.
struct Market {
    columns: usize,
    costs: Vec<f64>,
    collected: Vec<f64>,
    bidders: Vec<Bidder>,
    /// The cost of the real shapes.
    real: f64,
}

impl Market {
    fn new(family: Family<'_>) -> Self {
        let (gaudi, cost) = (
            family.gaudi,
            family.aim.options.cost.of_phase(family.is_prompt(), family.gaudi.block),
        );
        let load = |(row, column)| cost.modelled(family.running(row, column));
        let aligned = |(row, column): (u64, u64)| match family.kind {
            Kind::Prompt => (
                row.next_multiple_of(family.query_step()).min(gaudi.top_query()),
                column.next_multiple_of(if gaudi.merged { MERGED_BAND } else { 1 }),
            ),
            _ => (row, column),
        };
        let traffic = family.traffic();
        let real = traffic.iter().map(|&(low, _, steps)| steps * load(low)).sum();
        let points = traffic.iter().map(|&(low, _, steps)| (aligned(low), steps)).collect_vec();
        let rows = quantiles(points.iter().map(|&(point, steps)| (point.0, steps)), ROWS);
        let columns = quantiles(points.iter().map(|&(point, steps)| (point.1, steps)), COLUMNS);

        let (mut least_rows, mut least_columns) = (rows.clone(), columns.clone());
        let mut cells = vec![(0.0, 0.0); rows.len() * columns.len()];
        for &(point, steps) in &points {
            let (row, column) = (
                rows.partition_point(|&edge| edge < point.0),
                columns.partition_point(|&edge| edge < point.1),
            );
            least_rows[row] = least_rows[row].min(point.0);
            least_columns[column] = least_columns[column].min(point.1);
            let cell = &mut cells[row * columns.len() + column];
            *cell = (cell.0 + steps, cell.1 + steps * load(point));
        }
        let bidders =
            iproduct!(0..rows.len(), 0..columns.len()).zip(&cells).filter(|(_, cell)| cell.0 > 0.0);
        let bidders = bidders.map(|((row, column), &(steps, own))| Bidder {
            row,
            column,
            steps,
            own: own / steps,
            margin: 0.03 * own / steps,
        });
        let costs = iproduct!(least_rows, least_columns).map(load).collect_vec();
        Self {
            columns: columns.len(),
            collected: vec![0.0; costs.len()],
            costs,
            bidders: bidders.collect(),
            real,
        }
    }

    /// For each row, the cells that hold the bidder's shapes for less than its bid.
    fn outbid<'a>(
        costs: &'a [f64],
        columns: usize,
        bidder: &Bidder,
    ) -> impl Iterator<Item = std::ops::Range<usize>> + use<'a> {
        let (column, bid) = (bidder.column, bidder.own + bidder.margin);
        let starts = (bidder.row * columns + column..costs.len())
            .step_by(columns)
            .take_while(move |&start| costs[start] < bid);
        starts.map(move |start| {
            start
                ..start + costs[start..start + columns - column].partition_point(|&cost| cost < bid)
        })
    }

    /// Returns the work done.
    fn collect(&mut self) -> usize {
        self.collected.fill(0.0);
        let mut work = 0;
        for bidder in &self.bidders {
            for cells in Self::outbid(&self.costs, self.columns, bidder) {
                work += cells.len() + 8;
                for (collected, cost) in
                    self.collected[cells.clone()].iter_mut().zip(&self.costs[cells])
                {
                    let padding = if *cost > bidder.own { cost - bidder.own } else { 0.0 };
                    *collected += bidder.steps * (bidder.margin - padding);
                }
            }
        }
        work
    }

    fn rebid(&mut self, price: f64) {
        for bidder in &mut self.bidders {
            let cells = Self::outbid(&self.costs, self.columns, bidder)
                .flat_map(|cells| &self.collected[cells]);
            let most =
                cells.fold(0.0, |most, &collected| if collected > most { collected } else { most });
            // A collection grows with up to the cube of the margins.
            bidder.margin *= (price / most).powf(0.4).clamp(0.5, 2.0);
        }
    }
}

/// No plan of `budget` graphs with aligned queries that serves the workload wastes less.
/// There is none with a cost table, in which a larger bucket may be cheaper.
pub(in crate::fit) fn lower_bound(
    gaudi: &Gaudi,
    aim: &Aim<'_>,
    budget: usize,
    reached: &Score,
) -> Option<f64> {
    if aim.options.cost.table.is_some() {
        return None;
    }
    // Batched prompts and shapes beyond the limits count as free of waste.
    let mut markets =
        [Kind::Prompt, Kind::Decode].map(|kind| Market::new(Family { kind, gaudi, aim: *aim }));
    let total = |part: fn(&Bidder) -> f64, markets: &[Market]| {
        markets.iter().flat_map(|market| &market.bidders).map(part).sum::<f64>()
    };
    let alignment = total(|bidder| bidder.steps * bidder.own, &markets)
        - markets.iter().map(|market| market.real).sum::<f64>();
    let price = 0.5 * (reached.waste * reached.real - alignment).max(0.0) / budget as f64;
    let (mut best, mut work): (f64, _) = (0.0, 0);
    for _ in 0..MOST_ROUNDS {
        work += markets.iter_mut().map(Market::collect).sum::<usize>();
        let collections = markets.iter().flat_map(|market| &market.collected).copied();
        let largest: f64 =
            collections.k_largest_relaxed_by(budget.min(ROWS * COLUMNS * 4), f64::total_cmp).sum();
        best = best.max(total(|bidder| bidder.steps * bidder.margin, &markets) - largest);
        if work > WORK || price <= 0.0 {
            break;
        }
        markets.iter_mut().for_each(|market| market.rebid(price));
    }
    // A hair under, for rounding.
    Some(share((alignment + best).max(0.0) * (1.0 - 1e-9), reached.real))
}
