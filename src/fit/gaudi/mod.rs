//! The fit of Gaudi's buckets. One price for a graph across all phases splits the budget between them; dynamic
//! programming finds layouts at that price; annealing brings them to the exact budget.

mod anneal;
mod board;
mod bound;
mod candidates;
mod family;
mod rows;
mod search;
mod setup;

pub(super) use bound::lower_bound;

use itertools::Itertools;

use self::family::{Family, Kind};
use self::search::{ANNEALING_WORK, Search};
use super::front::split;
use super::{Aim, Optimiser};
use crate::runner::Buckets;
use crate::runner::gaudi::{DECODE, Gaudi, MERGED_BAND, PROMPT};
use crate::settings::names::gaudi::MERGED;
use crate::{BucketSet, Error, Result, Shape};

/// More graphs than this buy nothing that a warm-up could pay for.
const MOST_GRAPHS: usize = 2048;
const MOST_PRICES: usize = 5;

pub(super) struct GaudiFit<'a> {
    searches: Vec<Search<'a>>,
    is_slimmed: bool,
}

/// Why no layout covers a family.
fn unfit(family: Family<'_>) -> Error {
    let gaudi = family.gaudi;
    if family.kind != Kind::Prompt || !gaudi.merged {
        return Error::setting("align", "no aligned buckets cover these settings");
    }
    let shape = Shape::new(1, 1, gaudi.context_for(1));
    let last_band = (shape.blocks.max(1) - 1) / MERGED_BAND * MERGED_BAND + 1;
    let room = gaudi.length.saturating_sub(last_band * gaudi.block);
    let or_lower = if room < gaudi.block {
        String::new()
    } else {
        format!(", or lower max_num_batched_tokens to {room}")
    };
    let problem = format!(
        "warm-up reaches the context of prompt {shape} only in a bucket of the longest query, far past the blow-up \
         bound; unset it{or_lower}"
    );
    Error::setting(MERGED, problem)
}

impl<'a> GaudiFit<'a> {
    pub fn new(gaudi: &'a Gaudi, aim: Aim<'a>) -> Result<Self> {
        let batches = (gaudi.most_prompts() > 1).then_some(Kind::Batch);
        let families = [Kind::Prompt, Kind::Decode].into_iter().chain(batches).map(|kind| Family {
            kind,
            gaudi,
            aim,
        });
        let searches = families.map(|family| Search::new(family)?.ok_or_else(|| unfit(family)));
        Ok(Self { searches: searches.collect::<Result<_>>()?, is_slimmed: false })
    }

    fn fewest_known(&self) -> usize {
        self.searches.iter().map(Search::fewest).sum()
    }

    /// Closes in on the price at which the layouts use the budget. Returns it with the spots that each should have.
    fn settle_price(&mut self, budget: usize) -> (f64, Vec<usize>) {
        // Padding falls about as the root of the number of graphs.
        let mut price = 0.4 * self.searches.iter().map(|search| search.least_cost).sum::<f64>()
            / (budget as f64).powf(1.5);
        let (mut spots, mut excess) = (Vec::new(), f64::INFINITY);
        for _ in 0..MOST_PRICES {
            let afresh = !(0.8..1.25).contains(&excess);
            let layouts = self
                .searches
                .iter_mut()
                .map(|search| search.explore(price * search.graphs_per_spot(), afresh))
                .collect_vec();
            excess = self
                .searches
                .iter()
                .zip(&layouts)
                .map(|(search, layout)| search.graphs(layout))
                .sum::<usize>() as f64
                / budget as f64;
            spots = layouts
                .iter()
                .map(|layout| (layout.len() as f64 / excess).round() as usize)
                .collect();
            if (0.97..=1.0).contains(&excess) {
                break;
            }
            price *= (excess / 0.985).powi(2).clamp(0.02, 50.0);
        }
        (price, spots)
    }
}

impl Optimiser for GaudiFit<'_> {
    fn fewest(&mut self) -> usize {
        if !std::mem::replace(&mut self.is_slimmed, true) {
            self.searches.iter_mut().for_each(Search::slim);
        }
        self.fewest_known()
    }

    fn solve(&mut self, asked: usize) -> Result<Buckets> {
        // Nothing that depends on the budget has run yet, so the smallest is the same for every budget.
        if asked < self.fewest_known() && asked < self.fewest() {
            return Err(Error::Budget { asked, smallest: self.fewest() });
        }
        let budget = asked.min(MOST_GRAPHS).max(self.fewest_known());
        let (price, spots) = self.settle_price(budget);
        // Small plans leave work for other splits of the budget.
        let mut work = 0;
        for offset in (0..=budget as isize).flat_map(|distance| [distance, -distance]).skip(1) {
            if work >= ANNEALING_WORK {
                break;
            }
            for (index, (search, &spots)) in self.searches.iter_mut().zip(&spots).enumerate() {
                let spots = spots.saturating_add_signed(if index == 0 { offset } else { -offset });
                let share = ANNEALING_WORK * spots.min(budget) / budget;
                work += search.polish(spots, price * search.graphs_per_spot(), share);
            }
        }
        let fronts = self.searches.iter().map(|search| search.by_graphs(budget)).collect_vec();
        let chosen =
            split(&fronts, budget).ok_or(Error::Budget { asked, smallest: self.fewest_known() })?;
        let (mut prompt, mut decode) = (Vec::new(), Vec::new());
        for (search, layout) in self.searches.iter().zip(chosen) {
            if search.family.is_prompt() { &mut prompt } else { &mut decode }
                .extend(search.buckets(layout));
        }
        Ok(Buckets::default()
            .with_set(PROMPT, BucketSet::new(prompt)?)
            .with_set(DECODE, BucketSet::new(decode)?))
    }
}
