//! What a runner calls at every step.
#![cfg(feature = "cli")]

mod padding;
mod phases;
#[path = "../support/mod.rs"]
mod support;
mod timeline;

/// How many allocations `work` makes on this thread.
fn allocations(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).count_total
}

#[test]
fn the_allocator_counts() {
    assert_eq!(allocations(|| drop(std::hint::black_box(vec![1]))), 1);
}
