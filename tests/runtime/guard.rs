use std::hint::black_box;
use std::thread;

use padplan::runtime::{Admitted, Guard, GuardError, Miss, Mode};
use padplan::{Error, Extent, Ladder, Plan, Runner, Shape};
use proptest::prelude::*;

use crate::{allocations, plan, settings, support};

fn warmed(plan: Plan, mode: Mode) -> Guard {
    let guard = Guard::new(plan, mode);
    guard.warm_up(|_| Ok::<_, Error>(())).unwrap();
    guard
}

#[test]
fn warm_up_leaves_no_bucket_cold() {
    for runner in [Runner::Gaudi, Runner::Tpu, Runner::Vllm, Runner::Sglang] {
        let buckets: usize = plan(runner).phases().iter().map(|phase| phase.len()).sum();
        assert_eq!(Guard::new(plan(runner), Mode::Strict).cold().count(), buckets);
        assert_eq!(warmed(plan(runner), Mode::Strict).cold().next(), None, "{runner}");
    }
}

#[test]
fn a_bucket_whose_warm_up_failed_stays_cold() {
    let guard = Guard::new(plan(Runner::Tpu), Mode::Strict);
    let outcome = guard.warm_up(|step| match step.shape {
        Extent::Size(512) => Err(Error::Io(std::io::ErrorKind::OutOfMemory.into())),
        _ => Ok(()),
    });
    assert!(outcome.is_err());
    assert_eq!(guard.admit("tokens", 200).unwrap(), Admitted { bucket: 256.into(), warm: true });
    let refusal = guard.admit("tokens", 412).unwrap_err().to_string();
    assert_eq!(refusal, "tokens 412 needs the bucket 512, which was not warmed");
}

#[test]
fn strict_scopes_nest_and_end() {
    let guard = Guard::new(plan(Runner::Tpu), Mode::Counting);
    let (outer, inner) = (guard.strict(), guard.strict());
    drop(outer);
    assert!(matches!(guard.admit("tokens", 9000), Err(GuardError::Cold { bucket: None, .. })));
    drop(inner);
    assert_eq!(guard.admit("tokens", 412).unwrap(), Admitted { bucket: 512.into(), warm: false });
    assert_eq!(guard.misses().total, 2);
}

#[test]
fn a_mistake_of_the_caller_is_no_miss() {
    let guard = Guard::new(plan(Runner::Gaudi), Mode::Counting);
    let huge = Shape::new(1, 1, u64::MAX).into();
    for (phase, shape) in [("tokens", Extent::Size(1)), ("decode", 1.into()), ("decode", huge)] {
        assert!(matches!(guard.admit(phase, shape), Err(GuardError::Invalid(_))));
        assert!(guard.mark_warm(phase, shape).is_err());
    }
    assert!(guard.mark_warm("prompt", Shape::new(1, 100, 0)).is_err());
    assert_eq!(guard.misses().total, 0);
}

#[test]
fn threads_lose_no_miss_and_the_list_is_bounded() {
    let guard = warmed(plan(Runner::Tpu), Mode::Counting);
    let rounds = 2 * Guard::MOST_LISTED as u64;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for round in 0..rounds {
                    let warm = [9000, 100, 10_000 + round]
                        .map(|size| guard.admit("tokens", size).unwrap().warm);
                    assert_eq!(warm, [false, true, false]);
                }
            });
        }
    });
    let misses = guard.misses();
    assert_eq!((misses.total, misses.listed.len()), (8 * rounds, Guard::MOST_LISTED));
    let most = Miss { phase: "tokens".into(), shape: 9000.into(), count: 4 * rounds };
    assert_eq!(misses.listed[0], most);
}

#[test]
fn lookups_and_hits_do_not_allocate() {
    let (gaudi, tpu) =
        (warmed(plan(Runner::Gaudi), Mode::Strict), warmed(plan(Runner::Tpu), Mode::Strict));
    let ladder = Ladder::new([16, 512]).unwrap();
    let count = allocations(|| {
        for size in 1..2048 {
            black_box(ladder.pad(size));
            black_box(tpu.plan().lookup("tokens", 4 * size));
            black_box(gaudi.plan().lookup("decode", Shape::new(size, 1, size)));
            assert!(tpu.admit("tokens", size).unwrap().warm);
            assert!(gaudi.admit("prompt", Shape::new(1, size, size % 9)).unwrap().warm);
        }
    });
    assert_eq!(count, 0);
}

#[test]
fn a_fallback_is_never_smaller_than_its_shape() {
    let guard = warmed(Plan::stock(&settings(Runner::Gaudi)).unwrap(), Mode::Counting);
    proptest!(support::seeded(2000), |(batch in 1..80u64, query in 1..3000u64, blocks in 0..20_000u64)| {
        for (phase, shape) in [("prompt", Shape::new(1, query, blocks % 99)), ("decode", Shape::new(batch, 1, blocks))] {
            let admitted = guard.admit(phase, shape).unwrap();
            prop_assert!(admitted.bucket.shape().unwrap().covers(shape));
            prop_assert_eq!(admitted.warm, guard.plan().lookup(phase, shape).is_some());
        }
    });
    assert!((500..3500).contains(&guard.misses().total));
}
