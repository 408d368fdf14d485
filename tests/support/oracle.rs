//! A second opinion on coverage, for small engines. It plays the runner: loads the buckets, warms them, and sends
//! every batch that the scheduler can, with plain scans and none of the crate's reasoning.
#![allow(dead_code, reason = "each test target uses a part")]

#[path = "oracle/gaudi.rs"]
pub mod gaudi;
#[path = "oracle/ladders.rs"]
mod ladders;

use std::collections::{BTreeMap, BTreeSet};

use padplan::{Extent, Plan, Runner};

/// What happened when the runner was played.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Batches within the plan's limits that ran no warmed graph, by phase.
    pub unserved: BTreeSet<(String, Extent)>,
    /// Listed buckets that warm-up did not land on.
    pub cold: BTreeSet<(String, Extent)>,
    /// Whether the runner would drop, change or fail on a listed bucket. Not judged for TPU.
    pub unloadable: bool,
}

impl Outcome {
    pub fn is_clean(&self) -> bool {
        self.unserved.is_empty() && self.cold.is_empty() && !self.unloadable
    }

    fn miss(&mut self, phase: &str, shape: impl Into<Extent>) {
        self.unserved.insert((phase.to_owned(), shape.into()));
    }
}

pub fn simulate(plan: &Plan) -> Outcome {
    match plan.runner() {
        Runner::Gaudi => gaudi::simulate(plan),
        Runner::Tpu => ladders::tpu(plan),
        Runner::Vllm => ladders::vllm(plan),
        Runner::Sglang => ladders::sglang(plan),
        Runner::Custom => ladders::custom(plan),
    }
}

/// The `buckets` of the plan's file.
pub fn listed(plan: &Plan) -> BTreeMap<String, Vec<Extent>> {
    serde_json::from_value(serde_json::to_value(plan).unwrap()["buckets"].take()).unwrap()
}
