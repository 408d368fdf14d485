//! The three families of Gaudi buckets, each of which is two-dimensional, and the board of each.

use std::iter::successors;

use itertools::{Itertools, chain, iproduct};

use super::board::{Board, Rules, Spot, Sums, rows_of};
use crate::fit::Aim;
use crate::fit::cost::STEP_COST;
use crate::fit::weights::{Weights, start};
use crate::runner::gaudi::{Gaudi, MERGED_BAND};
use crate::{Result, Shape};

/// An axis of up to this many values has them all as candidates.
const ALL_ROWS: u64 = 96;
const ALL_COLUMNS: u64 = 160;
/// On a longer axis, this many are taken from the traffic, and the rest rise by a ratio.
const QUANTILES: usize = 64;
const RATIO: f64 = 1.12;
const FINEST_RATIO: f64 = 1.02;
const MOST_COLUMNS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// One prompt: rows are queries, columns are context blocks.
    Prompt,
    /// Several fresh prompts: rows are batches, columns are queries.
    Batch,
    /// Rows are batches, columns are blocks.
    Decode,
}

#[derive(Clone, Copy)]
pub(super) struct Family<'a> {
    pub kind: Kind,
    pub gaudi: &'a Gaudi,
    pub aim: Aim<'a>,
}

/// Steps between two points, each a row and a column.
pub(super) type Traffic = Vec<((u64, u64), (u64, u64), f64)>;

/// Multiples of `step` from `first`, and `last`: all if they are few, and otherwise those that the traffic and the
/// blow-up bound can use.
fn axis(
    first: u64,
    last: u64,
    step: u64,
    most: u64,
    ratio: f64,
    seen: impl Iterator<Item = (u64, f64)>,
) -> Vec<u64> {
    let ratio = if last / step <= most { 1.0 } else { ratio };
    let rising = successors(Some(first), |&value| {
        (value < last)
            .then(|| ((value as f64 * ratio) as u64).max(value + 1).next_multiple_of(step))
    });
    let values = chain(rising, quantiles(seen, QUANTILES))
        .map(|value| value.max(first).next_multiple_of(step).min(last));
    values.chain([last]).sorted_unstable().dedup().collect()
}

/// About `count` of the values, spaced by the root of their weight, which is how the best rungs are.
pub(super) fn quantiles(seen: impl Iterator<Item = (u64, f64)>, count: usize) -> Vec<u64> {
    let seen = seen
        .sorted_unstable_by_key(|&(value, _)| value)
        .coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
    let seen = seen.map(|(value, steps)| (value, steps.sqrt())).collect_vec();
    let stride = seen.iter().map(|(_, weight)| weight).sum::<f64>() / count as f64;
    let mut behind = 0.0;
    let picks = seen.iter().filter(|(_, weight)| {
        behind += weight;
        let due = behind >= stride || seen.len() <= count;
        behind = if due { 0.0 } else { behind };
        due
    });
    picks.chain(seen.last()).map(|&(value, _)| value).dedup().collect()
}

impl Family<'_> {
    pub fn is_prompt(&self) -> bool {
        self.kind != Kind::Decode
    }

    pub fn query_step(&self) -> u64 {
        self.aim.aligned(self.gaudi.block)
    }

    /// What runs for a row and a column, with all drafts.
    pub fn running(&self, row: u64, column: u64) -> Shape {
        let width = self.gaudi.width;
        match self.kind {
            Kind::Prompt => Shape::new(1, row, column),
            Kind::Batch => Shape::new(row, column, 0),
            Kind::Decode => Shape::new(
                row * width,
                1,
                if self.gaudi.contiguous { column } else { column * width },
            ),
        }
    }

    /// The traffic of this family that lies within the limits.
    pub fn traffic(&self) -> Traffic {
        let point = |shape: Shape| match self.kind {
            Kind::Prompt => (shape.query, shape.blocks),
            Kind::Batch => (shape.batch, shape.query),
            Kind::Decode => (shape.batch, shape.blocks),
        };
        let batches = self.gaudi.most_prompts() > 1;
        let needs = self.aim.needs(usize::from(!self.is_prompt())).iter().filter_map(|need| {
            let is_batch =
                self.is_prompt() && batches && need.low.batch > 1 && need.low.blocks == 0;
            let copies = if self.kind == Kind::Prompt { need.low.batch } else { 1 };
            let (low, steps) = (point(need.low), need.steps(self.aim.part) as f64 * copies as f64);
            let counts = steps > 0.0
                && is_batch == (self.kind == Kind::Batch)
                && self.smallest(low, low).is_some_and(|(_, required)| required);
            counts.then(|| (low, point(need.high), steps))
        });
        needs.collect()
    }

    /// The smallest shape from `low` to `high` that the runner can send, and whether it must have a bucket.
    fn smallest(&self, (row, column): (u64, u64), high: (u64, u64)) -> Option<((u64, u64), bool)> {
        let gaudi = self.gaudi;
        match self.kind {
            Kind::Prompt => (row <= gaudi.longest_fresh_query()
                && column <= gaudi.context_for(row))
            .then_some(((row, column), true)),
            Kind::Batch => {
                let row = row.max(2);
                (row <= gaudi.most_prompts() && column <= gaudi.longest_query())
                    .then(|| ((row, column), column <= self.batched(row).1))
            }
            Kind::Decode => {
                let (row, column) = match gaudi.contiguous {
                    true => (row, column.max(row + 1)),
                    false => (row.max(column.div_ceil(gaudi.longest_decode())), column.max(row)),
                };
                let within = row <= high.0.min(gaudi.most_decodes(1))
                    && column <= high.1.min(gaudi.block_limit());
                within.then_some(((row, column), true))
            }
        }
    }

    /// The batch that so many prompts are padded to, and the longest query for which they must have a bucket: where
    /// the runner would make one up, and where whole blocks fit the budget, so that batching is kept.
    fn batched(&self, prompts: u64) -> (u64, u64) {
        let gaudi = self.gaudi;
        let batch =
            crate::ladder::fallback_size(prompts, 2).unwrap_or(prompts).min(gaudi.most_prompts());
        let unplanned =
            gaudi.merges_unplanned(prompts, (1..=gaudi.longest_unplanned(prompts)).rev());
        let whole_blocks = (gaudi.budget / batch / self.query_step() * self.query_step())
            .min(gaudi.longest_query());
        (batch, unplanned.map_or(0, |shape| shape.query).max(whole_blocks))
    }

    /// Whether the runner loads and warms this bucket.
    fn allows(&self, row: u64, column: u64) -> bool {
        let gaudi = self.gaudi;
        match self.kind {
            Kind::Prompt => {
                row > 1
                    && (!gaudi.merged
                        || column.saturating_sub(MERGED_BAND - 1) <= gaudi.warmup_context(row))
            }
            Kind::Batch => {
                column > 1
                    && row * column <= gaudi.budget
                    && gaudi.batched_query(row, column) == column
            }
            Kind::Decode => {
                gaudi.contiguous || (row..=row * gaudi.blocks_per_request()).contains(&column)
            }
        }
    }

    fn candidates(&self, traffic: &Traffic) -> Result<(Vec<u64>, Vec<u64>)> {
        let gaudi = self.gaudi;
        let ratio = self.aim.blowup.cbrt().clamp(FINEST_RATIO, RATIO);
        let rows = |first, last, step| {
            axis(
                first,
                last,
                step,
                ALL_ROWS,
                ratio,
                traffic.iter().map(|(low, _, steps)| (low.0, *steps)),
            )
        };
        let columns = |first, last, step| {
            axis(
                first,
                last,
                step,
                ALL_COLUMNS,
                ratio,
                traffic.iter().map(|(low, _, steps)| (low.1, *steps)),
            )
        };
        let (rows, columns): (Vec<u64>, Vec<u64>) = match self.kind {
            Kind::Prompt => {
                let (rows, most) =
                    (rows(2, gaudi.top_query(), self.query_step()), gaudi.context_for(1));
                let edges = (0..rows.len()).map(|row| gaudi.context_for(start(&rows, row)));
                let columns = match gaudi.merged {
                    true => {
                        (0..=most.div_ceil(MERGED_BAND)).map(|band| band * MERGED_BAND).collect()
                    }
                    false => {
                        chain(columns(0, most, 1), edges.filter(|_| gaudi.ranks == 1)).collect()
                    }
                };
                (rows, columns)
            }
            Kind::Batch => {
                let next = |&(batch, _): &(u64, u64)| {
                    (batch < gaudi.most_prompts()).then(|| self.batched(batch + 1))
                };
                let classes = successors(Some(self.batched(2)), next)
                    .filter(|&(_, query)| query > 0)
                    .collect_vec();
                let tops = classes.iter().flat_map(|&(batch, query)| {
                    [batch, 1].map(|batch| gaudi.batched_query(batch, query))
                });
                let columns =
                    chain(columns(2, gaudi.top_query(), self.query_step()), tops).collect();
                (
                    chain(rows(2, gaudi.most_prompts(), 1), classes.iter().map(|class| class.0))
                        .collect(),
                    columns,
                )
            }
            Kind::Decode => {
                let last = gaudi.top_batch()?;
                let rows = rows(1, last, 1);
                let columns = if gaudi.contiguous {
                    // Warm-up first asks for two blocks a request, and lands on just one bucket beyond the cache.
                    let inner = columns(1, gaudi.block_limit(), 1)
                        .into_iter()
                        .filter(|&blocks| blocks < gaudi.block_limit());
                    inner.chain([gaudi.block_limit().max(2 * last)]).collect()
                } else {
                    chain(
                        columns(1, gaudi.blocks_for(last).max(last), 1),
                        rows.iter().map(|&batch| gaudi.blocks_for(batch)),
                    )
                    .collect()
                };
                (rows, columns)
            }
        };
        let sorted = |values: Vec<u64>| values.into_iter().sorted_unstable().dedup().collect_vec();
        crate::limits::at_most(
            "candidate buckets in a row",
            columns.len() as u64,
            MOST_COLUMNS as u64,
        )?;
        crate::limits::at_most("candidate rows", rows.len() as u64, MOST_COLUMNS as u64)?;
        Ok((sorted(rows), sorted(columns)))
    }

    /// The blow-up of a shape in its own nearest aligned bucket.
    fn aligned_blowup(&self, (row, column): (u64, u64), load: &impl Fn(Shape) -> f64) -> f64 {
        let aligned =
            |query: u64| query.next_multiple_of(self.query_step()).min(self.gaudi.top_query());
        let bucket = match self.kind {
            Kind::Prompt => self.gaudi.graph_of(self.running(aligned(row), column), true),
            Kind::Batch => self.running(row, self.gaudi.batched_query(row, column)),
            Kind::Decode => self.running(row, column),
        };
        (STEP_COST + load(bucket)) / (STEP_COST + load(self.running(row, column)))
    }

    /// Halves the columns whose own bucket is past the bound though a closer one is within it.
    fn refine(&self, rows: &[u64], columns: &mut Vec<u64>, load: &impl Fn(Shape) -> f64) {
        while self.kind == Kind::Prompt && !self.gaudi.merged && columns.len() < MOST_COLUMNS / 4 {
            let too_wide = |column: usize| {
                (0..rows.len().min(4)).any(|row| {
                    let (low, bound) =
                        ((start(rows, row), start(columns, column)), self.aim.blowup);
                    STEP_COST + load(self.running(rows[row], columns[column]))
                        > bound * (STEP_COST + load(self.running(low.0, low.1)))
                        && self.aligned_blowup(low, load) <= bound
                })
            };
            let wide = (1..columns.len())
                .filter(|&column| columns[column - 1] + 1 < columns[column] && too_wide(column));
            let middles =
                wide.map(|column| (columns[column - 1] + columns[column]) / 2).collect_vec();
            if middles.is_empty() {
                break;
            }
            *columns = columns.iter().copied().merge(middles).collect();
        }
    }

    pub fn board(&self) -> Result<Board> {
        let (gaudi, traffic) = (self.gaudi, self.traffic());
        let cost = self.aim.options.cost.of_phase(self.is_prompt(), gaudi.block);
        let load = |shape| cost.modelled(shape);
        let (rows, mut columns) = self.candidates(&traffic)?;
        self.refine(&rows, &mut columns, &load);
        let cells = || iproduct!(0..rows.len(), 0..columns.len());
        let smallest = cells()
            .map(|(r, c)| {
                self.smallest((start(&rows, r), start(&columns, c)), (rows[r], columns[c]))
            })
            .collect_vec();
        let graphs = cells()
            .map(|(r, c)| gaudi.graph_of(self.running(rows[r], columns[c]), self.is_prompt()))
            .collect_vec();
        let loads = graphs.iter().map(|&graph| load(graph)).collect_vec();
        let costs = cells().zip(graphs).map(|((r, c), graph)| {
            if self.allows(rows[r], columns[c]) { cost.of(graph) } else { f64::INFINITY }
        });
        let required = smallest
            .iter()
            .map(|cell| i32::from(cell.is_some_and(|(_, required)| required)))
            .collect_vec();

        let mut weights = Weights::new(&rows, &columns);
        traffic.iter().for_each(|&(low, high, steps)| weights.add(low, high, steps));
        let required_load = |r, c| {
            Some(r * columns.len() + c).filter(|&cell| required[cell] > 0).map(|cell| loads[cell])
        };
        let steps =
            weights.hedged(self.aim.options.hedge, self.kind == Kind::Decode, required_load);

        let last_required = required
            .chunks(columns.len())
            .map(|row| row.iter().rposition(|&is| is > 0).unwrap_or(0));
        let mut tops = last_required.collect_vec();
        (1..tops.len()).for_each(|row| tops[row] = tops[row].max(tops[row - 1]));
        let mut board = Board {
            rules: Rules {
                closed: gaudi.ranks > 1 || (self.kind == Kind::Decode && gaudi.contiguous),
                gapless: self.kind == Kind::Prompt && gaudi.merged,
            },
            steps: Sums::new(columns.len(), &steps),
            required: Sums::new(columns.len(), &required),
            reachable: Sums::new(
                columns.len(),
                &smallest.iter().map(|cell| i32::from(cell.is_some())).collect_vec(),
            ),
            costs: costs.collect(),
            limits: self.limits(&smallest, columns.len(), &load),
            top_only: self.top_only(&rows, &columns),
            loads,
            tops,
            rows,
            columns,
        };
        board.allow_finest();
        Ok(board)
    }

    fn limits(
        &self,
        smallest: &[Option<((u64, u64), bool)>],
        columns: usize,
        load: &impl Fn(Shape) -> f64,
    ) -> Vec<f64> {
        let bound = self.aim.blowup;
        // Shapes that alignment alone pads past the bound are held to the worst that it does.
        let longest = (self.kind == Kind::Prompt).then(|| (1, self.gaudi.context_for(1)));
        let points = smallest.iter().flatten().map(|&(point, _)| point).chain(longest);
        let floor = points.map(|point| self.aligned_blowup(point, load)).fold(bound, f64::max);
        let limit = |&((row, column), _): &((u64, u64), bool)| {
            let bound =
                if self.aligned_blowup((row, column), load) <= bound { bound } else { floor };
            // A hair under, so that rounding cannot put the blow-up over.
            bound * (1.0 - 1e-12) * (STEP_COST + load(self.running(row, column))) - STEP_COST
        };
        let mut limits =
            smallest.iter().map(|cell| cell.as_ref().map_or(f64::INFINITY, limit)).collect_vec();
        for cell in (0..limits.len()).rev() {
            let further = [
                (cell + 1 != (cell / columns + 1) * columns).then_some(cell + 1),
                Some(cell + columns),
            ];
            limits[cell] = further
                .into_iter()
                .flatten()
                .filter_map(|next| limits.get(next))
                .fold(limits[cell], |a, &b| a.min(b));
        }
        limits
    }

    fn top_only(&self, rows: &[u64], columns: &[u64]) -> Vec<usize> {
        let gaudi = self.gaudi;
        let (shared, keeps_ladder) = gaudi.shared_context(rows.iter().copied());
        let from = |&query: &u64| match self.kind {
            Kind::Prompt if gaudi.merged => u64::MAX,
            Kind::Prompt if gaudi.ranks == 1 => gaudi.warmup_context(query),
            Kind::Prompt => u64::from(keeps_ladder(query)) * shared,
            Kind::Batch | Kind::Decode => u64::MAX,
        };
        rows.iter().map(from).map(|from| columns.partition_point(|&column| column < from)).collect()
    }

    /// The buckets to list for `layout`.
    pub fn buckets(&self, board: &Board, layout: &[Spot]) -> Vec<Shape> {
        let gaudi = self.gaudi;
        let row = |spots: &[Spot]| -> Vec<Shape> {
            let row = board.rows[usize::from(spots[0].0)];
            let mut columns =
                spots.iter().map(|spot| board.columns[usize::from(spot.1)]).collect_vec();
            if board.rules.gapless {
                columns = gaudi
                    .merged_contexts(row, columns[columns.len() - 1].min(gaudi.context_for(1)));
            }
            let listed = |column| {
                if self.kind == Kind::Decode {
                    Shape::new(row, 1, column)
                } else {
                    self.running(row, column)
                }
            };
            columns.into_iter().map(listed).collect()
        };
        rows_of(layout).flat_map(row).collect()
    }
}
