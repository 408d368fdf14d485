//! The rows and columns that a family's buckets are chosen from.

use std::iter::successors;

use itertools::{Itertools, chain};

use super::family::{Family, Kind, Traffic};
use crate::fit::cost::STEP_COST;
use crate::fit::weights::start;
use crate::runner::gaudi::MERGED_BAND;
use crate::{Result, Shape};

/// An axis of up to this many values has them all as candidates.
const ALL_ROWS: u64 = 96;
const ALL_COLUMNS: u64 = 160;
/// On a longer axis, this many are taken from the traffic, and the rest rise by a ratio.
const QUANTILES: usize = 64;
const RATIO: f64 = 1.12;
const FINEST_RATIO: f64 = 1.02;
const MOST_COLUMNS: usize = 4096;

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
    /// Rows and columns, both sorted.
    pub fn candidates(&self, traffic: &Traffic) -> Result<(Vec<u64>, Vec<u64>)> {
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

    /// Halves the columns whose own bucket is past the bound though a closer one is within it.
    pub fn refine(&self, rows: &[u64], columns: &mut Vec<u64>, load: &impl Fn(Shape) -> f64) {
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
}
