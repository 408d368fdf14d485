//! The three families of Gaudi buckets, each of which is two-dimensional.

use itertools::Itertools;

use super::board::{Board, Spot, rows_of};
use crate::Shape;
use crate::fit::Aim;
use crate::fit::cost::STEP_COST;
use crate::runner::gaudi::{Gaudi, MERGED_BAND};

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
    pub fn smallest(
        &self,
        (row, column): (u64, u64),
        high: (u64, u64),
    ) -> Option<((u64, u64), bool)> {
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
    pub fn batched(&self, prompts: u64) -> (u64, u64) {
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
    pub fn allows(&self, row: u64, column: u64) -> bool {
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
            // With drafts, the runner keeps a bucket's blocks only if they are as many as its tokens.
            Kind::Decode if gaudi.contiguous => {
                gaudi.width == 1 || column >= gaudi.block_limit().min(row * gaudi.width)
            }
            Kind::Decode => (row..=row * gaudi.blocks_per_request()).contains(&column),
        }
    }

    /// The blow-up of a shape in its own nearest aligned bucket.
    pub fn aligned_blowup(&self, (row, column): (u64, u64), load: &impl Fn(Shape) -> f64) -> f64 {
        let aligned =
            |query: u64| query.next_multiple_of(self.query_step()).min(self.gaudi.top_query());
        let bucket = match self.kind {
            Kind::Prompt => self.gaudi.graph_of(self.running(aligned(row), column), true),
            Kind::Batch => self.running(row, self.gaudi.batched_query(row, column)),
            Kind::Decode => self.running(row, column),
        };
        (STEP_COST + load(bucket)) / (STEP_COST + load(self.running(row, column)))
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
