//! Benchmarks of workload.

fn main() {}
