//! Sets up a family's board: its traffic, costs and limits on the grid of candidates.

use itertools::{Itertools, iproduct};

use super::board::{Board, Ceiling, Rules, Sums};
use super::family::{Family, Kind};
use crate::fit::cost::STEP_COST;
use crate::fit::weights::{Weights, start};
use crate::{Result, Shape};

/// A cell's smallest shape, if the runner sends any, and whether that must have a bucket.
type Smallest = Option<((u64, u64), bool)>;

impl Family<'_> {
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
            ceiling: Ceiling { loads, limits: self.limits(&smallest, columns.len(), &load) },
            undrafted: self.undrafted(&rows, &columns, &smallest, &load),
            top_only: self.top_only(&rows, &columns),
            tops,
            rows,
            columns,
        };
        board.allow_finest();
        Ok(board)
    }

    /// Drafts do not raise the highest block id, so under contiguous paged attention a step without them pays the same
    /// for its blocks and has less work to set against that.
    fn undrafted(
        &self,
        rows: &[u64],
        columns: &[u64],
        smallest: &[Smallest],
        load: &impl Fn(Shape) -> f64,
    ) -> Option<Ceiling> {
        let gaudi = self.gaudi;
        if self.kind != Kind::Decode || !gaudi.contiguous || gaudi.width == 1 {
            return None;
        }
        let loads = iproduct!(rows, columns).map(|(&row, &column)| {
            // Such a step also lands on a row that the runner derives, unless the last row comes first.
            let batch = Some(row * gaudi.width).filter(|wide| Some(wide) < rows.last());
            load(gaudi.graph_of(Shape::new(batch.unwrap_or(row), 1, column), false))
        });
        let mut plain = gaudi.clone();
        plain.width = 1;
        let limits = Family { gaudi: &plain, ..*self }.limits(smallest, columns.len(), load);
        Some(Ceiling { loads: loads.collect(), limits })
    }

    fn limits(
        &self,
        smallest: &[Smallest],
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
}
