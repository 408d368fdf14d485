//! Simulated annealing, which reaches the exact number of graphs and the layouts that no single row can.

use super::board::{Board, Layout, Stairs};
use crate::fit::front::Front;
use crate::workload::{SCRAMBLE_STRIDE, scramble};

/// SplitMix64, so that a fit is the same on every run.
pub(super) struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        let number = scramble(self.0);
        self.0 = self.0.wrapping_add(SCRAMBLE_STRIDE);
        number
    }

    fn below(&mut self, end: usize) -> usize {
        (((self.next() >> 32) * end as u64) >> 32) as usize
    }

    /// An index beside `index`, more often close than far.
    fn near(&mut self, index: u16, end: usize) -> u16 {
        let scale = 1 << self.below(end.ilog2() as usize + 1);
        let distance = 1 + self.below(scale);
        let moved = if self.below(2) == 0 {
            usize::from(index).saturating_sub(distance)
        } else {
            usize::from(index) + distance
        };
        moved.min(end - 1) as u16
    }
}

/// One run of annealing.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    /// What each spot beyond `free` costs.
    pub price: f64,
    pub free: usize,
    /// How much worse a move may be at first. It falls to 0.
    pub heat: f64,
    pub moves: usize,
}

/// Wanders from `layout`, and offers all that it meets to `front`.
pub(super) fn anneal(
    board: &Board,
    mut layout: Layout,
    schedule: Schedule,
    random: &mut Random,
    front: &mut Front<Layout>,
) -> Layout {
    let (mut stairs, mut tried) = (Stairs::default(), Layout::new());
    let charge =
        |layout: &Layout| schedule.price * layout.len().saturating_sub(schedule.free) as f64;
    let mut energy = board.cost(&layout, &mut stairs) + charge(&layout);
    for left in (0..if layout.is_empty() { 0 } else { schedule.moves }).rev() {
        tried.clone_from(&layout);
        for _ in 0..1 + random.below(2) {
            change(board, &mut tried, random);
        }
        board.tidy(&mut tried);
        if tried == layout {
            continue;
        }
        let cost = board.cost(&tried, &mut stairs);
        front.offer(tried.len(), cost, || tried.clone());
        let cooled = left as f64 / schedule.moves as f64;
        if cost + charge(&tried)
            <= energy + schedule.heat * cooled * cooled * random.below(1024) as f64 / 512.0
        {
            energy = cost + charge(&tried);
            std::mem::swap(&mut layout, &mut tried);
        }
    }
    layout
}

fn change(board: &Board, layout: &mut Layout, random: &mut Random) {
    if layout.is_empty() {
        return;
    }
    let picked = random.below(layout.len());
    let (row, column) = layout[picked];
    let (new_row, new_column) =
        (random.near(row, board.rows.len()), random.near(column, board.columns.len()));
    // In a closed layout a column belongs to all rows.
    let in_column = |spot: &(u16, u16)| spot.1 == column && (board.rules.closed || spot.0 == row);
    match random.below(12) {
        0..=2 => {
            layout.iter_mut().filter(|spot| in_column(spot)).for_each(|spot| spot.1 = new_column)
        }
        3..=4 => layout.iter_mut().filter(|spot| spot.0 == row).for_each(|spot| spot.0 = new_row),
        5 => layout.retain(|spot| !in_column(spot)),
        6 => layout.push((row, new_column)),
        7 => _ = layout.remove(picked),
        8 if board.rules.closed => layout.retain(|spot| spot.0 != row),
        9 if board.rules.closed => layout.push((
            new_row,
            layout.iter().filter(|spot| spot.0 == row).fold(column, |low, spot| low.min(spot.1)),
        )),
        8 => layout[picked].0 = new_row,
        9 => layout[picked] = (new_row, new_column),
        10 => layout.push((new_row, new_column)),
        _ => {
            layout.push((if random.below(2) == 0 { row } else { new_row }, new_column));
            layout.remove(random.below(layout.len()));
        }
    }
}
