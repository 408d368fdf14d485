//! Lookups equal a plain scan, and a fallback holds its shape.

use itertools::Itertools;
use padplan::{BucketSet, Extent, Ladder, Plan, Shape};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::for_all;
use crate::generate::{self, Case};
use crate::oracle::gaudi::scan;

fn shape() -> impl Strategy<Value = Shape> {
    let size = || prop_oneof![20 => 0..9u64, 10 => 0..300u64, 1 => Just(i32::MAX as u64)];
    [size(), size(), size()].prop_map(Shape::from)
}

#[test]
fn a_ladder_pads_to_the_smallest_rung_that_holds() {
    let sizes = vec(prop_oneof![0..520u64, any::<u64>()], 30);
    for_all(500, (vec(0..500u64, 1..80), sizes), |(rungs, sizes)| {
        let ladder = Ladder::new(rungs.clone()).unwrap();
        for size in sizes {
            assert_eq!(ladder.pad(size), rungs.iter().copied().filter(|&rung| rung >= size).min());
        }
    });
}

#[test]
fn a_set_finds_the_first_bucket_that_holds() {
    let shapes = vec(prop_oneof![30 => shape(), 1 => any::<[u64; 3]>().prop_map(Shape::from)], 60);
    // Dense sets get a table of answers, and the others are searched.
    let dense = vec([0..9u64, 0..9u64, 0..9u64].prop_map(Shape::from), 1..150);
    for_all(1000, (prop_oneof![dense, vec(shape(), 1..150)], shapes), |(buckets, shapes)| {
        let set = BucketSet::new(buckets.clone()).unwrap();
        let sorted = buckets.into_iter().sorted().dedup().collect_vec();
        assert_eq!(set.iter().collect_vec(), sorted);
        for shape in shapes {
            let found = scan(&sorted, shape);
            assert_eq!(set.locate(shape), found.map(|b| (sorted.binary_search(&b).unwrap(), b)));
        }
    });
}

#[test]
fn a_mended_plan_never_answers_with_less_than_the_shape() {
    for_all(600, (generate::any_runner(), vec(shape(), 20)), |(Case(settings), shapes)| {
        let Ok(plan) = Plan::new(&settings) else { return };
        for (phase, &shape) in plan.phases().iter().cartesian_product(&shapes) {
            let asked =
                if phase.set().is_some() { Extent::Shape(shape) } else { shape.query.into() };
            let answer = plan.answer(phase.name(), asked).unwrap();
            assert_ne!(answer.bucket.is_some(), answer.fallback.is_some());
            match answer.bucket.or(answer.fallback).unwrap() {
                Extent::Size(size) => assert!(size >= shape.query),
                Extent::Shape(padded) => assert!(padded.covers(shape), "{answer:?}"),
            }
        }
    });
}
