//! Benchmarks of runtime.

fn main() {}
