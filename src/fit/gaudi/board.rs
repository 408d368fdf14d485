//! One phase as a grid of candidate buckets, and the cost of a choice among them under the first-covering rule.

use std::mem::take;
use std::ops::{Add, Range, Sub};

use itertools::{Itertools, chain, iproduct};

/// A bucket, as its row and column.
pub(super) type Spot = (u16, u16);

/// Sorted, distinct spots.
pub(super) type Layout = Vec<Spot>;

/// What a runner's mode asks of a layout.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rules {
    /// Each row holds all of its own shapes, and the layout holds the axis-wise maximum of any two spots.
    pub closed: bool,
    /// A row has every column up to its top.
    pub gapless: bool,
}

/// Sums over rectangles of cells.
pub(super) struct Sums<T> {
    stride: usize,
    corners: Vec<T>,
}

impl<T: Copy + Default + Add<Output = T> + Sub<Output = T>> Sums<T> {
    pub fn new(columns: usize, cells: &[T]) -> Self {
        let stride = columns + 1;
        let mut corners = vec![T::default(); stride];
        for row in cells.chunks(columns) {
            let mut left = T::default();
            corners.push(left);
            for &cell in row {
                left = left + cell;
                corners.push(corners[corners.len() - stride] + left);
            }
        }
        Self { stride, corners }
    }

    #[inline]
    pub fn over(&self, rows: Range<usize>, columns: Range<usize>) -> T {
        let strip = |row: usize| {
            self.corners[row * self.stride + columns.end]
                - self.corners[row * self.stride + columns.start]
        };
        strip(rows.end) - strip(rows.start)
    }
}

/// The blow-up bound, cell by cell.
#[derive(Default)]
pub(super) struct Ceiling {
    /// Each bucket's modelled cost.
    pub loads: Vec<f64>,
    /// The largest load that may serve a rectangle that starts at each cell.
    pub limits: Vec<f64>,
}

impl Ceiling {
    #[inline]
    fn allows(&self, bucket: usize, start: usize) -> bool {
        self.loads[bucket] <= self.limits[start]
    }
}

/// Each cell holds the shapes above the row and column before it, up to its own; its bucket is its far corner.
pub(super) struct Board {
    pub rows: Vec<u64>,
    pub columns: Vec<u64>,
    pub rules: Rules,
    pub steps: Sums<f64>,
    /// Cells that must have a bucket.
    pub required: Sums<i32>,
    /// Cells that the runner sends if they have one.
    pub reachable: Sums<i32>,
    /// What each bucket costs; infinite if the runner cannot have it.
    pub costs: Vec<f64>,
    pub ceiling: Ceiling,
    /// The bound for steps without drafts, where it does not follow. Only closed boards have one.
    pub undrafted: Option<Ceiling>,
    /// In each row, the first column that only the top may have, because warm-up lands on just one of those.
    pub top_only: Vec<usize>,
    /// In each row, the last column that it or an earlier row requires.
    pub tops: Vec<usize>,
}

/// The region that earlier rows serve: for each step, the first row that is still open and the column at which the
/// step ends. The last step has the lowest columns.
#[derive(Default)]
pub(super) struct Stairs(Vec<(usize, usize)>);

impl Stairs {
    /// The first open row of each column.
    pub fn open_rows(layout: &[Spot], columns: usize) -> Vec<usize> {
        let mut open = vec![0; columns];
        let mut filled = 0;
        for &(row, column) in layout.iter().rev() {
            let end = usize::from(column) + 1;
            if end > filled {
                open[filled..end].fill(usize::from(row) + 1);
                filled = end;
            }
        }
        open
    }
}

pub(super) fn rows_of(layout: &[Spot]) -> impl Iterator<Item = &[Spot]> {
    layout.chunk_by(|a, b| a.0 == b.0)
}

impl Board {
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> usize {
        row * self.columns.len() + column
    }

    /// Calls `serve` with each bucket's cell and each rectangle that it serves, for as long as that returns true.
    /// Leaves in `stairs` the region served.
    #[inline]
    fn walk(
        &self,
        layout: &[Spot],
        stairs: &mut Stairs,
        mut serve: impl FnMut(usize, Range<usize>, Range<usize>) -> bool,
    ) -> bool {
        let stairs = &mut stairs.0;
        stairs.clear();
        for spots in rows_of(layout) {
            let (row, mut from) = (usize::from(spots[0].0), 0);
            for &(_, column) in spots {
                let (bucket, end) = (self.cell(row, column.into()), usize::from(column) + 1);
                while from < end {
                    let (open, step_end) = stairs.last().copied().unwrap_or((0, usize::MAX));
                    let until = step_end.min(end);
                    if !serve(bucket, open..row + 1, from..until) {
                        return false;
                    }
                    stairs.pop_if(|_| step_end == until);
                    from = until;
                }
            }
            stairs.push((row + 1, from));
        }
        true
    }

    /// The cost of all steps under `layout`; infinite if it leaves a gap, a cold bucket or too much blow-up.
    pub fn cost(&self, layout: &[Spot], stairs: &mut Stairs) -> f64 {
        let mut total = 0.0;
        let within_limits = self.walk(layout, stairs, |bucket, rows, columns| {
            total += self.steps.over(rows.clone(), columns.clone()) * self.costs[bucket];
            let start = self.cell(rows.start, columns.start);
            self.ceiling.allows(bucket, start)
                && self.undrafted.as_ref().is_none_or(|ceiling| ceiling.allows(bucket, start))
                || self.reachable.over(rows, columns) == 0
        });
        let is_warmed = |pair: &[Spot]| {
            pair[0].0 != pair[1].0 || usize::from(pair[0].1) < self.top_only[usize::from(pair[0].0)]
        };
        let steps = stairs.0.iter().rev().copied().chain([(0, self.columns.len())]);
        let mut unserved = steps.scan(0, |from, (open, end)| {
            Some((open..self.rows.len(), std::mem::replace(from, end)..end))
        });
        let sound =
            within_limits && unserved.all(|(rows, columns)| self.required.over(rows, columns) == 0);
        if sound && total.is_finite() && layout.windows(2).all(is_warmed) {
            total.max(0.0)
        } else {
            f64::INFINITY
        }
    }

    /// Sorts `layout`, drops the spots that cannot be, and adds those that the rules ask for.
    pub fn tidy(&self, layout: &mut Layout) {
        layout.sort();
        layout.dedup();
        layout
            .retain(|&(row, column)| self.costs[self.cell(row.into(), column.into())].is_finite());
        if !self.rules.closed && !self.rules.gapless {
            return;
        }
        let (mut tidied, mut present) =
            (Layout::with_capacity(layout.len()), vec![false; self.columns.len()]);
        for spots in rows_of(layout) {
            let (row, mut first) = (spots[0].0, usize::from(spots[0].1));
            if self.rules.closed {
                first = first.min(self.tops[usize::from(row)]);
                present[self.tops[usize::from(row)]] = true;
            } else {
                present.fill(false);
            }
            spots.iter().for_each(|spot| present[usize::from(spot.1)] = true);
            if self.rules.gapless {
                let top = present.iter().rposition(|&is| is).unwrap_or(0);
                present[..top].fill(true);
                first = 0;
            }
            tidied.extend(
                present[first..]
                    .iter()
                    .positions(|&is| is)
                    .map(|offset| (row, (first + offset) as u16)),
            );
        }
        *layout = tidied;
    }

    /// Every bucket that can be of use.
    pub fn finest(&self) -> Layout {
        let columns = self.columns.len();
        let mut layout = Layout::new();
        for row in 0..self.rows.len() {
            let last_required = (0..columns)
                .rfind(|&column| self.required.over(row..row + 1, column..column + 1) > 0);
            let Some(needed) =
                last_required.map(|own| if self.rules.closed { self.tops[row] } else { own })
            else {
                continue;
            };
            let top = (needed..columns)
                .find(|&column| self.costs[self.cell(row, column)].is_finite())
                .unwrap_or(needed);
            layout.extend(
                (0..top.min(self.top_only[row]))
                    .chain([top])
                    .map(|column| (row as u16, column as u16)),
            );
        }
        self.tidy(&mut layout);
        layout
    }

    /// Raises the limits that even the finest layout passes, so that there always is a layout within them.
    pub fn allow_finest(&mut self) {
        let (mut ceiling, mut undrafted) = (take(&mut self.ceiling), self.undrafted.take());
        self.walk(&self.finest(), &mut Stairs::default(), |bucket, rows, columns| {
            for Ceiling { loads, limits } in chain([&mut ceiling], &mut undrafted) {
                for (row, column) in iproduct!(rows.clone(), columns.clone()) {
                    let limit = &mut limits[self.cell(row, column)];
                    *limit = limit.max(loads[bucket]);
                }
            }
            true
        });
        (self.ceiling, self.undrafted) = (ceiling, undrafted);
    }
}
