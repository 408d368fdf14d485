//! Benchmarks of profile.

fn main() {}
