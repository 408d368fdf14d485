//! One axis is exactly optimal.

use itertools::Itertools;
use microlp::{ComparisonOp, OptimizationDirection, Problem};
use padplan::fit::{Budget, Cost, CostTable, Fit, Options, fit, score};
use padplan::settings::Axis;
use padplan::{Error, Ladder, Runner, Settings};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use crate::support::seeded;
use crate::workload;

/// Sizes up to `times.len() * step`, where a rung of `n * step` takes `times[n - 1]`.
#[derive(Clone, Debug)]
struct Case {
    step: u64,
    times: Vec<u32>,
    steps: Vec<(u64, u64)>,
    budget: usize,
    max_blowup: f64,
}

fn cases(candidates: std::ops::Range<usize>) -> impl Strategy<Value = Case> {
    (candidates, prop_oneof![Just(1), Just(16), Just(200)], any::<bool>()).prop_flat_map(
        |(count, step, rising)| {
            let steps = btree_map(1..=count as u64 * step, 1..50u64, 1..=count);
            (vec(1..100u32, count), steps, 1..=count.min(8), 1.2..4.0).prop_map(
                move |(mut times, steps, budget, max_blowup)| {
                    if rising {
                        times.sort_unstable();
                    }
                    Case { step, times, steps: steps.into_iter().collect(), budget, max_blowup }
                },
            )
        },
    )
}

impl Case {
    fn rungs(&self) -> Vec<u64> {
        (1..=self.times.len() as u64).map(|n| n * self.step).collect()
    }

    /// The time of all steps that `rung` serves after `below`, if the blow-up bound lets it follow.
    fn time(&self, below: u64, rung: u64) -> Option<f64> {
        let allowed = rung == below + self.step
            || (256 + rung) as f64 <= self.max_blowup * (257 + below) as f64;
        let steps: u64 = self
            .steps
            .iter()
            .filter(|(size, _)| (below + 1..=rung).contains(size))
            .map(|(_, n)| n)
            .sum();
        allowed.then(|| steps as f64 * f64::from(self.times[(rung / self.step) as usize - 1]))
    }

    /// The time under the fitted plan.
    fn fitted(&self) -> padplan::Result<f64> {
        let mut settings = Settings::new(Runner::Custom);
        settings.axes.insert(
            "tokens".into(),
            Axis::Sizes(Ladder::new([self.times.len() as u64 * self.step])?),
        );
        let table = CostTable::by_tokens(
            self.rungs().into_iter().zip(self.times.iter().map(|&ms| ms.into())),
        )?;
        let cost = Cost { table: Some(table), ..Cost::default() };
        let (budget, max_blowup) = (Budget::Graphs(self.budget), self.max_blowup);
        let options = Options { budget, max_blowup, hedge: 0.0, align: Some(self.step), cost };
        let steps =
            workload(self.steps.iter().map(|&(size, count)| ("tokens", size.into(), count)));
        let Fit { plan, .. } = fit(&settings, Some(&steps), &options)?;
        assert!(plan.graphs() <= self.budget);
        Ok(score(&plan, &steps, &options.cost)?.cost)
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn equals_brute_force(case in cases(1..12)) {
        let (rungs, top) = (case.rungs(), case.times.len() as u64 * case.step);
        let ladders = rungs.iter().copied().filter(|&rung| rung < top).powerset();
        let timed = ladders.filter_map(|inner| {
            let pairs = [&[0], &inner[..], &[top]].concat().into_iter().tuple_windows();
            Some((inner.len() + 1, pairs.map(|(below, rung)| case.time(below, rung)).sum::<Option<f64>>()?))
        });
        let timed = timed.collect_vec();
        let best = timed.iter().filter(|(count, _)| *count <= case.budget).map(|&(_, time)| time).reduce(f64::min);
        match (case.fitted(), best) {
            (Ok(time), Some(best)) => prop_assert!((time - best).abs() < 1e-6, "{time} against {best}"),
            (Err(Error::Budget { smallest, .. }), None) => {
                prop_assert_eq!(Some(smallest), timed.iter().map(|&(count, _)| count).min());
            }
            (fitted, best) => prop_assert!(false, "{fitted:?} against {best:?}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    /// A ladder is a path from 0 to the top with one edge for each rung.
    #[test]
    fn equals_an_outside_solver(case in cases(15..32)) {
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        let nodes = [&[0], &case.rungs()[..]].concat();
        let edges = nodes.iter().array_combinations().filter_map(|[&below, &rung]| {
            Some((below, rung, problem.add_binary_var(case.time(below, rung)?)))
        });
        let edges = edges.collect_vec();
        for &node in &nodes[..nodes.len() - 1] {
            let flow = edges.iter().filter(|edge| edge.0 == node || edge.1 == node);
            let flow = flow.map(|&(below, _, used)| (used, if below == node { 1.0 } else { -1.0 }));
            problem.add_constraint(flow.collect_vec(), ComparisonOp::Eq, f64::from(node == 0));
        }
        problem.add_constraint(edges.iter().map(|edge| (edge.2, 1.0)).collect_vec(), ComparisonOp::Le, case.budget as f64);
        match (case.fitted(), problem.solve()) {
            (Ok(time), Ok(solved)) => {
                let best = solved.solution().unwrap().objective();
                prop_assert!((time - best).abs() < 1e-3, "{time} against {best}");
            }
            (Err(Error::Budget { .. }), Err(microlp::Error::Infeasible)) => {}
            (fitted, solved) => prop_assert!(false, "{fitted:?} against {:?}", solved.err()),
        }
    }
}
