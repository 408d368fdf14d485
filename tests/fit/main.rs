//! Fitting and scoring, through the command.
#![cfg(feature = "cli")]

mod commands;
mod costs;
mod public_logs;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use support::Sandbox;

const GAUDI: &str = "--runner gaudi --max-model-len 4096 --num-blocks 2048";

/// A sandbox that holds the example trace as `requests.csv`.
fn with_requests() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("requests.csv", include_str!("../../examples/requests.csv"));
    sandbox
}

/// The plan and the summary of a fit.
#[track_caller]
fn fitted(sandbox: &Sandbox, args: &str) -> (Value, Value) {
    sandbox.run(&format!("fit {args} -o plan.json --summary summary.json")).ok();
    ["plan.json", "summary.json"]
        .map(|name| serde_json::from_str(&sandbox.read(name)).unwrap())
        .into()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
