//! The planner's promises, on generated engines and plans.

mod coverage;
mod generate;
mod loading;
mod lookup;
#[path = "../../tests/support/oracle.rs"]
mod oracle;
mod robustness;
#[path = "../../tests/support/mod.rs"]
mod support;
mod warmup;

use proptest::strategy::Strategy;
use proptest::test_runner::TestRunner;

/// Runs a property that asserts for itself, and reports the smallest input that fails.
#[track_caller]
fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let result = TestRunner::new(support::seeded(cases)).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}
