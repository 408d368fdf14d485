//! Traffic spread over a grid of candidates, with a hedge toward the shapes near it.

use itertools::iproduct;

/// Where hedged traffic goes: from one factor on its size to another, and which share of it.
const DRIFTS: [(f64, f64, f64); 7] = [
    (0.25, 0.5, 0.03),
    (0.5, 0.7, 0.09),
    (0.7, 0.9, 0.2),
    (0.9, 1.11, 0.36),
    (1.11, 1.43, 0.2),
    (1.43, 2.0, 0.09),
    (2.0, 4.0, 0.03),
];

/// The share of the hedge that goes to every reachable shape, so that spare graphs are placed with sense.
const EVERYWHERE: f64 = 0.02;

/// Steps in each cell of a grid. A cell holds the values above the edge before it, up to its own.
pub(super) struct Weights<'a> {
    rows: &'a [u64],
    columns: &'a [u64],
    pub cells: Vec<f64>,
    /// Steps for a unit of area over rectangles of cells, as differences at their corners.
    spread: Vec<f64>,
}

/// The cells from `.0` up to, but without, `.1`.
type Span = (usize, usize);

fn span(edges: &[u64], low: u64, high: u64) -> Span {
    let cell = |value: u64| edges.partition_point(|&edge| edge < value).min(edges.len() - 1);
    (cell(low), cell(high) + 1)
}

/// The smallest value of a cell.
pub(super) fn start(edges: &[u64], cell: usize) -> u64 {
    cell.checked_sub(1).map_or(edges[0].min(1), |before| edges[before] + 1)
}

fn width(edges: &[u64], (first, end): Span) -> f64 {
    (edges[end - 1] + 1 - start(edges, first)) as f64
}

/// Where each cell goes under each drift. The last cell is held there by a limit, so it stays.
fn drifted(edges: &[u64]) -> [Vec<Span>; DRIFTS.len()] {
    DRIFTS.map(|(from, to, _)| {
        let scaled =
            |value: u64, factor: f64| ((value as f64 * factor).round() as u64).max(value.min(1));
        let middle = |cell| (start(edges, cell) + edges[cell]).div_ceil(2);
        let moved = (0..edges.len() - 1)
            .map(|cell| span(edges, scaled(middle(cell), from), scaled(middle(cell), to)));
        moved.chain([(edges.len() - 1, edges.len())]).collect()
    })
}

impl<'a> Weights<'a> {
    pub fn new(rows: &'a [u64], columns: &'a [u64]) -> Self {
        let spread = vec![0.0; (rows.len() + 1) * (columns.len() + 1)];
        Self { rows, columns, cells: vec![0.0; rows.len() * columns.len()], spread }
    }

    /// Adds steps that lie between two points, as (row, column). Where that is a range, half count at its low end,
    /// which is what the log shows, and half across it.
    pub fn add(&mut self, low: (u64, u64), high: (u64, u64), steps: f64) {
        let (rows, columns) = (span(self.rows, low.0, high.0), span(self.columns, low.1, high.1));
        let at_low = if low == high { steps } else { steps / 2.0 };
        self.cells[rows.0 * self.columns.len() + columns.0] += at_low;
        if low != high {
            self.scatter(rows, columns, steps - at_low);
        }
    }

    fn scatter(&mut self, rows: Span, columns: Span, steps: f64) {
        let (density, stride) = (
            steps / (width(self.rows, rows) * width(self.columns, columns)),
            self.columns.len() + 1,
        );
        self.spread[rows.0 * stride + columns.0] += density;
        self.spread[rows.0 * stride + columns.1] -= density;
        self.spread[rows.1 * stride + columns.0] -= density;
        self.spread[rows.1 * stride + columns.1] += density;
    }

    fn settle(&mut self) {
        let stride = self.columns.len() + 1;
        let mut above = vec![0.0; stride];
        for (row, cells) in self.cells.chunks_mut(self.columns.len()).enumerate() {
            let mut density = 0.0;
            for (column, cell) in cells.iter_mut().enumerate() {
                above[column] += self.spread[row * stride + column];
                density += above[column];
                *cell += density.max(0.0)
                    * width(self.rows, (row, row + 1))
                    * width(self.columns, (column, column + 1));
            }
        }
        self.spread.fill(0.0);
    }

    /// The steps of each cell once the share `hedge` has drifted for each axis: on both axes `together`, as load moves a batch and
    /// its blocks, or on each by itself. `load` is a cell's cost, or `None` if nothing reaches it.
    /// With no steps at all, every reachable scale counts alike.
    pub fn hedged(
        mut self,
        hedge: f64,
        together: bool,
        load: impl Fn(usize, usize) -> Option<f64>,
    ) -> Vec<f64> {
        self.settle();
        let hedge = if self.rows.len() > 1 { 1.0 - (1.0 - hedge).powi(2) } else { hedge };
        let grid = || iproduct!(0..self.rows.len(), 0..self.columns.len());
        let loads: Vec<Option<f64>> = grid().map(|(row, column)| load(row, column)).collect();
        let work: f64 =
            self.cells.iter().zip(&loads).map(|(steps, load)| steps * load.unwrap_or(0.0)).sum();
        let scales =
            |edges: &[u64], cell| ((edges[cell] + 2) as f64 / (start(edges, cell) + 1) as f64).ln();
        let areas = grid().zip(&loads).map(|((row, column), load)| {
            load.map_or(0.0, |_| scales(self.rows, row) * scales(self.columns, column))
        });
        let areas: Vec<f64> = areas.collect();
        let everywhere =
            if work > 0.0 { work * hedge * EVERYWHERE } else { 1.0 } / areas.iter().sum::<f64>();

        if hedge > 0.0 {
            let (rows, columns) = (drifted(self.rows), drifted(self.columns));
            let pairs =
                iproduct!(0..DRIFTS.len(), 0..DRIFTS.len()).filter(|(a, b)| !together || a == b);
            let shares: Vec<_> = pairs
                .map(|(a, b)| (a, b, DRIFTS[a].2 * if together { 1.0 } else { DRIFTS[b].2 }))
                .collect();
            for (cell, (row, column)) in grid().enumerate() {
                let steps = self.cells[cell] * hedge;
                self.cells[cell] -= steps;
                for &(a, b, share) in shares.iter().filter(|_| steps > 0.0) {
                    self.scatter(rows[a][row], columns[b][column], steps * share);
                }
            }
            self.settle();
        }
        let cells = self.cells.iter().zip(loads).zip(areas);
        cells
            .map(|((steps, load), area)| {
                load.map_or(0.0, |load| steps + everywhere * area / load.max(1.0))
            })
            .collect()
    }
}
