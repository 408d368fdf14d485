use std::collections::BTreeMap;

use padplan::histogram::{Counts, Observation};
use padplan::runtime::Recorder;
use padplan::{Extent, Runner, Shape};

use crate::plan;

#[test]
fn counts_are_exact_and_keep_their_order() {
    let mut recorder = Recorder::new(plan(Runner::Gaudi));
    let (first, second) = (Shape::new(1, 412, 0), Shape::new(3, 1, 77));
    (0..2).for_each(|_| recorder.record("prompt", first).unwrap());
    (0..2).for_each(|_| recorder.record("decode", second).unwrap());
    assert!(recorder.record("decode", 3).is_err());
    assert!(recorder.record("tokens", 3).is_err());

    let histogram = recorder.histogram();
    let counts = |phase: &str, shape| histogram.series[phase][&Observation::of(shape)];
    assert_eq!(counts("prompt", first), Counts { earlier: 2, ..Counts::default() });
    assert_eq!(counts("decode", second), Counts { later: 2, ..Counts::default() });
    assert_eq!((recorder.recorded(), recorder.rounded(), histogram.block_size), (4, 0, Some(128)));
}

#[test]
fn a_full_recorder_rounds_within_buckets_and_drops_no_count() {
    let plan = plan(Runner::Gaudi);
    let mut recorder = Recorder::with_capacity(plan.clone(), 400);
    let mut by_bucket = BTreeMap::<Option<Extent>, u64>::new();
    for step in 0..100_000 {
        let shape = Shape::new(1 + step % 71, 1, 71 + step * 7919 % 2003);
        recorder.record("decode", shape).unwrap();
        *by_bucket.entry(plan.lookup("decode", shape)).or_default() += 1;
    }
    let histogram = recorder.histogram();
    assert!((400..600).contains(&histogram.distinct()), "{}", histogram.distinct());
    assert!(recorder.rounded() > 90_000);
    let mut recorded = BTreeMap::new();
    for (seen, counts) in &histogram.series["decode"] {
        *recorded.entry(plan.lookup("decode", seen.shape)).or_default() += counts.total();
    }
    assert_eq!(recorded, by_bucket);
}
