//! On small Gaudi engines: the lower bound, the optimum by brute force, and the fit.

use itertools::{Itertools, iproduct};
use padplan::fit::{Budget, Options, fit};
use padplan::{Error, Runner, Settings, Shape};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::seeded;
use crate::workload;

const BLOCK: u64 = 128;

/// One phase: every reachable shape with its steps, and every aligned bucket that the runner loads.
struct Phase {
    name: &'static str,
    shapes: Vec<(Shape, u64)>,
    candidates: Vec<Shape>,
}

impl Phase {
    fn cost(&self, Shape { batch, query, blocks }: Shape) -> f64 {
        let (batch, query, context) = (batch as f64, query as f64, (blocks * BLOCK) as f64);
        if self.name == "prompt" {
            query * (1.0 + (context + query) / 32768.0)
        } else {
            batch + context / 512.0
        }
    }

    /// The least waste with each number of buckets, from 0.
    fn optima(&self, most: usize, length: u64, max_blowup: f64) -> Vec<f64> {
        let waste = |buckets: Vec<&Shape>| {
            let find = |shape: Shape| {
                buckets.iter().find(|bucket| bucket.covers(shape)).map(|&&bucket| bucket)
            };
            let dummy = |b: Shape| Shape { blocks: b.blocks.min((length - b.query) / BLOCK), ..b };
            if self.name == "prompt"
                && buckets.iter().any(|&&bucket| find(dummy(bucket)) != Some(bucket))
            {
                return None;
            }
            // The largest shapes come first, as most choices fail on them.
            self.shapes.iter().rev().try_fold(0.0, |sum, &(shape, steps)| {
                let (real, padded) = (self.cost(shape), self.cost(find(shape)?));
                (256.0 + padded <= max_blowup * (256.0 + real))
                    .then_some(sum + steps as f64 * (padded - real))
            })
        };
        (0..=most)
            .map(|count| {
                self.candidates
                    .iter()
                    .combinations(count)
                    .filter_map(waste)
                    .fold(f64::INFINITY, f64::min)
            })
            .collect()
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_bound_is_true_and_the_fit_is_within_two_percent(
        (seqs, budget_blocks, length, cache) in (2..=4u64, 2..=4u64, 385..=640u64, 6..=9u64),
        graphs in 2..=7usize,
        max_blowup in prop_oneof![Just(4.0), 1.6..3.0],
        prompts in vec((any::<prop::sample::Index>(), 1..20u64), 1..25),
        decodes in vec((any::<prop::sample::Index>(), 1..3000u64), 1..25),
    ) {
        let (budget, widest) = (budget_blocks * BLOCK, (length - 1).div_ceil(BLOCK));
        // A bucket's cost rises with its query, so the first query of each block stands for the worst blow-up.
        let prompt_shapes = iproduct!(1..=budget.min(length - 1), 0..=widest)
            .filter(|&(query, blocks)| blocks <= (length - 1 - query).div_ceil(BLOCK) && [1, 50, 0].contains(&(query % BLOCK)));
        let queries = (1..=budget_blocks).map(|blocks| (blocks * BLOCK).min(length)).dedup();
        let decode = |most: u64| iproduct!(1..=seqs, 1..cache).filter(move |&(n, blocks)| (n..=n * most).contains(&blocks));
        let mut phases = [
            Phase {
                name: "prompt",
                shapes: prompt_shapes.map(|(query, blocks)| (Shape::new(1, query, blocks), 0)).collect(),
                candidates: iproduct!(queries, 0..=widest).map(|(query, blocks)| Shape::new(1, query, blocks)).collect(),
            },
            Phase {
                name: "decode",
                shapes: decode(widest).map(|(n, blocks)| (Shape::new(n, 1, blocks), 0)).collect(),
                candidates: decode(length.div_ceil(BLOCK)).map(|(n, blocks)| Shape::new(n, 1, blocks)).collect(),
            },
        ];
        for (phase, picks) in phases.iter_mut().zip([prompts, decodes]) {
            picks.iter().for_each(|(pick, steps)| pick.get_mut(&mut phase.shapes).1 += steps);
        }
        let [prompt, decode] = phases.each_ref().map(|phase| phase.optima(graphs - 1, length, max_blowup));
        let real: f64 = phases.iter().flat_map(|p| p.shapes.iter().map(|&(shape, steps)| steps as f64 * p.cost(shape))).sum();
        let splits = iproduct!(0..prompt.len(), 0..decode.len()).filter(|(a, b)| a + b <= graphs);
        let optimum = splits.map(|(a, b)| (prompt[a] + decode[b]) / real).fold(f64::INFINITY, f64::min);

        let mut settings = Settings::new(Runner::Gaudi);
        let engine = &mut settings.engine;
        (engine.max_num_seqs, engine.max_num_batched_tokens, engine.max_model_len) = (Some(seqs), Some(budget), Some(length));
        (engine.num_blocks, engine.prefix_caching) = (Some(cache), Some(false));
        let seen = phases.iter().flat_map(|p| p.shapes.iter().map(|&(shape, steps)| (p.name, shape.into(), steps)));
        let options = Options { budget: Budget::Graphs(graphs), max_blowup, hedge: 0.0, ..Options::default() };
        match fit(&settings, Some(&workload(seen.filter(|seen| seen.2 > 0))), &options) {
            Ok(fitted) => {
                let (waste, bound) = (fitted.summary.waste.unwrap(), fitted.summary.lower_bound.unwrap());
                prop_assert!(bound <= optimum + 1e-12, "the bound {bound} is above the optimum {optimum}");
                prop_assert!(waste <= 1.02 * optimum + 1e-12, "{waste} against the optimum {optimum}");
                prop_assert!(waste >= optimum - 1e-9, "{waste} beats brute force, {optimum}");
            }
            Err(Error::Budget { .. }) => prop_assert!(optimum.is_infinite(), "refused, though {optimum} is possible"),
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}
