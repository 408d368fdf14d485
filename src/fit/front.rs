//! The best plan known for each number of graphs, and the best split of a budget between phases.

use std::collections::BTreeMap;

/// Differences in cost below this share are rounding.
const NOISE: f64 = 1e-12;

#[derive(Clone, Debug)]
pub(super) struct Front<T>(BTreeMap<usize, (f64, T)>);

impl<T> Default for Front<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Front<T> {
    /// Keeps the plan if it is the cheapest with its number of graphs.
    pub fn offer(&mut self, graphs: usize, cost: f64, plan: impl FnOnce() -> T) {
        if cost < self.0.get(&graphs).map_or(f64::INFINITY, |best| best.0 * (1.0 - NOISE)) {
            self.0.insert(graphs, (cost, plan()));
        }
    }

    /// The plans that cost less than all with fewer graphs, as (graphs, cost, plan).
    pub fn iter(&self) -> impl Iterator<Item = (usize, f64, &T)> {
        let mut cheapest = f64::INFINITY;
        self.0.iter().map(|(&graphs, (cost, plan))| (graphs, *cost, plan)).filter(
            move |&(_, cost, _)| {
                let is_cheaper = cost < cheapest * (1.0 - NOISE);
                cheapest = if is_cheaper { cost } else { cheapest };
                is_cheaper
            },
        )
    }
}

/// One plan from each front, with the least cost within `budget` graphs and then the fewest graphs.
pub(super) fn split<T>(fronts: &[Front<T>], budget: usize) -> Option<Vec<&T>> {
    let mut sums = Front::default();
    sums.offer(0, 0.0, Vec::new);
    for front in fronts {
        let mut next = Front::default();
        for (used, cost, chosen) in sums.iter() {
            for (graphs, more, plan) in
                front.iter().take_while(|&(graphs, ..)| used + graphs <= budget)
            {
                next.offer(used + graphs, cost + more, || {
                    chosen.iter().copied().chain([plan]).collect()
                });
            }
        }
        sums = next;
    }
    sums.iter().last().map(|(.., chosen)| chosen.clone())
}
