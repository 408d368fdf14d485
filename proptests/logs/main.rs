//! Properties of the workload readers and of replay.

mod model;
mod readers;
mod replay;
#[path = "../../tests/support/mod.rs"]
mod support;
