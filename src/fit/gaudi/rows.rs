//! Layouts by dynamic programming, at a price for each graph: the best ladder for one row, the best rows when each
//! holds its own shapes, and a descent that lets rows pass their rare shapes on to later ones.

use itertools::Itertools;

use super::board::{Board, Layout, Spot, Stairs, rows_of};

const MOST_PASSES: usize = 3;

/// Finds the best ladder of a row. The vectors are kept between calls.
struct Ladders<'a> {
    board: &'a Board,
    price: f64,
    /// Open steps before each column.
    steps: Vec<f64>,
    limits: Vec<f64>,
    /// What the columns from each on cost if they are left to later rows.
    tails: Vec<f64>,
    /// The least cost of the columns before each, if a rung ends just there, and where that rung's columns begin.
    best: Vec<(f64, usize)>,
}

impl<'a> Ladders<'a> {
    fn new(board: &'a Board, price: f64) -> Self {
        let size = board.columns.len() + 1;
        Self {
            board,
            price,
            steps: vec![0.0; size],
            limits: vec![0.0; size],
            tails: vec![0.0; size],
            best: vec![(0.0, 0); size],
        }
    }

    /// The best ladder of `row` and its cost with the price, given each column's first open row and the later rows.
    /// It has no rung if that is best.
    fn solve(
        &mut self,
        row: usize,
        open: impl Fn(usize) -> usize,
        later: &[Spot],
    ) -> (f64, Layout) {
        self.survey(row, open, later);
        let (board, columns) = (self.board, self.board.columns.len());
        let (mut top, mut least, mut earliest) = (0, self.tails[0], 0);
        for end in 1..=columns {
            let bucket = board.cell(row, end - 1);
            let (cost, load) = (board.costs[bucket], board.ceiling.loads[bucket]);
            // The rung before this one ends where the columns begin, and the best place for that only moves right.
            let last = (end - 1).min(board.top_only[row]);
            let first = if board.rules.gapless { end - 1 } else { earliest };
            let mut best = (f64::INFINITY, earliest);
            if cost.is_finite() {
                for from in first..=last {
                    let value = self.best[from].0 - self.steps[from] * cost;
                    if value < best.0 && load <= self.limits[from] {
                        best = (value, from);
                    }
                }
                best.0 += self.steps[end] * cost + self.price;
            }
            (self.best[end], earliest) = (best, best.1);
            if best.0 + self.tails[end] < least {
                (top, least) = (end, best.0 + self.tails[end]);
            }
        }
        let ends = std::iter::successors(Some(top), |&end| Some(self.best[end].1))
            .take_while(|&end| end > 0);
        let mut ladder = ends.map(|end| (row as u16, (end - 1) as u16)).collect_vec();
        ladder.reverse();
        (least, ladder)
    }

    fn survey(&mut self, row: usize, open: impl Fn(usize) -> usize, later: &[Spot]) {
        let (board, columns) = (self.board, self.board.columns.len());
        let mut later = later.iter().peekable();
        for column in 0..columns {
            let (rows, here) = (open(column)..row + 1, column..column + 1);
            let steps = board.steps.over(rows.clone(), here.clone());
            self.steps[column + 1] = self.steps[column] + steps;
            self.limits[column] = board.ceiling.limits[board.cell(rows.start, column)];
            // The first later bucket that holds a column is the first in the list that does.
            while later.next_if(|spot| usize::from(spot.1) < column).is_some() {}
            self.tails[column] =
                match later.peek().map(|spot| board.cell(spot.0.into(), spot.1.into())) {
                    Some(bucket) if board.ceiling.loads[bucket] <= self.limits[column] => {
                        steps * board.costs[bucket]
                    }
                    Some(_) if board.reachable.over(rows.clone(), here.clone()) == 0 => 0.0,
                    None if board.required.over(rows, here) == 0 => 0.0,
                    _ => f64::INFINITY,
                };
        }
        for column in (0..columns).rev() {
            self.tails[column] += self.tails[column + 1];
        }
    }
}

/// The best layout in which no row passes shapes on.
pub(super) fn self_contained(board: &Board, price: f64) -> Option<Layout> {
    let (mut ladders, columns) = (Ladders::new(board, price), board.columns.len());
    let mut best: Vec<(f64, usize, Layout)> = vec![(0.0, 0, Layout::new())];
    for row in 0..board.rows.len() {
        // No ladder costs less than a rung for every column would, if graphs were free.
        let mut cheapest = board.costs[board.cell(row, 0)..][..columns].to_vec();
        (1..columns)
            .rev()
            .for_each(|column| cheapest[column - 1] = cheapest[column - 1].min(cheapest[column]));
        let mut unpadded = 0.0;
        let bounds = (0..=row).rev().map(|first| {
            let costs = cheapest.iter().take_while(|cost| cost.is_finite()).enumerate();
            unpadded += costs
                .map(|(column, cost)| cost * board.steps.over(first..first + 1, column..column + 1))
                .sum::<f64>();
            (best[first].0 + unpadded, first)
        });
        let bounds = bounds.sorted_by(|a, b| a.0.total_cmp(&b.0));
        let mut found = (f64::INFINITY, 0, Layout::new());
        for (bound, first) in bounds {
            if bound + price >= found.0 {
                break;
            }
            let (cost, ladder) = ladders.solve(row, |_| first, &[]);
            if best[first].0 + cost < found.0 {
                found = (best[first].0 + cost, first, ladder);
            }
        }
        best.push(found);
    }
    let ends = std::iter::successors(Some(board.rows.len()), |&end| Some(best[end].1))
        .take_while(|&end| end > 0);
    best[board.rows.len()]
        .0
        .is_finite()
        .then(|| ends.flat_map(|end| best[end].2.iter().copied()).sorted().collect())
}

/// Tries the best ladder in every row, alone and in place of each neighbour, for as long as that pays.
pub(super) fn descend(board: &Board, mut layout: Layout, price: f64) -> Layout {
    let (mut ladders, mut stairs) = (Ladders::new(board, price), Stairs::default());
    let mut energy =
        |layout: &Layout| board.cost(layout, &mut stairs) + price * layout.len() as f64;
    let mut least = energy(&layout);
    for _ in 0..MOST_PASSES {
        let at_start = least;
        for row in 0..board.rows.len() {
            for (without_earlier, without_later) in [(false, false), (true, false), (false, true)] {
                let mut earlier =
                    &layout[..layout.partition_point(|spot| usize::from(spot.0) < row)];
                let mut later =
                    &layout[layout.partition_point(|spot| usize::from(spot.0) <= row)..];
                if without_earlier {
                    let Some(neighbour) = rows_of(earlier).last() else { continue };
                    earlier = &earlier[..earlier.len() - neighbour.len()];
                }
                if without_later {
                    let Some(neighbour) = rows_of(later).next() else { continue };
                    later = &later[neighbour.len()..];
                }
                let open = Stairs::open_rows(earlier, board.columns.len());
                let tried =
                    [earlier, &ladders.solve(row, |column| open[column], later).1, later].concat();
                let tried_energy = if tried == layout { least } else { energy(&tried) };
                if tried_energy < least {
                    (layout, least) = (tried, tried_energy);
                }
            }
        }
        if least >= at_start - 0.05 * price {
            break;
        }
    }
    layout
}
