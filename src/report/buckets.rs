//! The buckets that waste most, and those never used.

use itertools::Itertools;

use super::Judged;
use super::words::{number, percent, some_of};

const WASTEFUL_SHOWN: usize = 10;
const UNUSED_SHOWN: usize = 200;

pub(super) struct BucketLists<'a> {
    pub name: &'a str,
    pub wasteful: Vec<Wasteful>,
    pub unused: Vec<Unused<'a>>,
}

pub(super) struct Wasteful {
    pub bucket: String,
    pub steps: String,
    /// Its part of the plan's waste, rounded and not.
    pub waste: [String; 2],
    /// That part, from 0 to 100 for the largest.
    pub bar: f64,
}

/// The buckets of one phase that served no step.
pub(super) struct Unused<'a> {
    pub phase: &'a str,
    pub count: String,
    pub of: String,
    pub buckets: String,
}

impl<'a> BucketLists<'a> {
    pub fn new(judged: &'a Judged<'a>) -> Self {
        let wasting = judged.score.usage.iter().filter(|used| used.waste > 0.0);
        let most = wasting.clone().map(|used| used.waste).fold(0.0, f64::max);
        let ranked = wasting.sorted_by(|a, b| b.waste.total_cmp(&a.waste)).take(WASTEFUL_SHOWN);
        let wasteful = ranked.map(|used| Wasteful {
            bucket: format!("{} {}", used.phase, used.bucket),
            steps: number(used.steps),
            waste: [2, 4].map(|decimals| percent(used.waste, decimals)),
            bar: 100.0 * used.waste / most,
        });
        // Of a phase that the workload does not measure, nothing is known.
        let measured = judged.plan.phases().iter().filter(|p| judged.served.contains_key(p.name()));
        let unused = measured.map(|phase| {
            let idle = judged.buckets(phase.name()).filter(|&(_, steps)| steps == 0);
            Unused {
                phase: phase.name(),
                count: number(idle.clone().count() as u64),
                of: number(phase.len() as u64),
                buckets: some_of(idle.map(|(bucket, _)| bucket), UNUSED_SHOWN),
            }
        });
        Self { name: judged.name, wasteful: wasteful.collect(), unused: unused.collect() }
    }
}
