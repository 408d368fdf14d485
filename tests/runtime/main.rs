//! What a runner calls at every step.
#![cfg(feature = "cli")]

mod guard;
mod padding;
mod phases;
mod recorder;
#[path = "../support/mod.rs"]
mod support;
mod timeline;

use padplan::{Plan, Runner, Settings};

fn settings(runner: Runner) -> Settings {
    let mut settings = Settings::new(runner);
    let engine = &mut settings.engine;
    (engine.max_num_seqs, engine.max_num_batched_tokens) = (Some(64), Some(2048));
    (engine.max_model_len, engine.num_blocks) = (Some(8192), Some(2048));
    settings
}

fn plan(runner: Runner) -> Plan {
    Plan::new(&settings(runner)).unwrap()
}

/// How many allocations `work` makes on this thread.
fn allocations(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).count_total
}

#[test]
fn the_allocator_counts() {
    assert_eq!(allocations(|| drop(std::hint::black_box(vec![1]))), 1);
}
