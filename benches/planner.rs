//! Benchmarks of planner.

fn main() {}
