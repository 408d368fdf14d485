//! Benchmarks of fit.

fn main() {}
