//! The planner, through the library and the command.
#![cfg(feature = "cli")]

mod commands;
mod field_cases;
mod golden;
mod known_faults;
mod plan_files;
#[path = "../support/mod.rs"]
mod support;

use padplan::{Extent, Plan, Settings, Shape};

/// Settings from words such as `gaudi max_model_len=8192 VLLM_MERGED_PREFILL=1`.
fn settings(words: &str) -> Settings {
    let mut words = words.split_whitespace();
    let mut settings = Settings::new(words.next().unwrap().parse().unwrap());
    for (name, value) in words.map(|word| word.split_once('=').unwrap()) {
        match name.starts_with(char::is_uppercase) {
            true => settings.set_env(name, value, "the test"),
            false => settings.set(name, value, "the test").unwrap(),
        }
    }
    settings
}

/// The stock plan and the mended one, which must pass the check.
#[track_caller]
fn plans(words: &str) -> (Plan, Plan) {
    let stock = Plan::stock(&settings(words)).unwrap();
    let mended = stock.mended().unwrap();
    assert!(mended.check().unwrap().passed());
    (stock, mended)
}

#[track_caller]
fn refusal(words: &str) -> String {
    Plan::new(&settings(words)).map(|plan| plan.graphs()).unwrap_err().to_string()
}

fn sizes(plan: &Plan, phase: &str) -> Vec<u64> {
    plan.phase(phase).unwrap().ladder().unwrap().rungs().to_vec()
}

fn gaps(plan: &Plan, phase: &str) -> Vec<Extent> {
    let gaps = plan.check().unwrap().gaps.into_iter();
    gaps.filter(|gap| gap.phase == phase).map(|gap| gap.shape).collect()
}

fn shape(batch: u64, query: u64, blocks: u64) -> Extent {
    Shape::new(batch, query, blocks).into()
}

/// Asserts that the check has a fault whose reason holds `text`.
#[track_caller]
fn assert_fault(plan: &Plan, kind: &str, text: &str) {
    let faults = plan.check().unwrap().faults;
    assert!(faults.iter().any(|f| f.kind.name() == kind && f.reason.contains(text)), "{faults:?}");
}
