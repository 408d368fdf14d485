//! Lookups, planning and checking, each beside a baseline or at two sizes.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use padplan::{Ladder, Plan, Runner, Settings, Shape};

const LOOKUPS: usize = 4096;
const SEQS: u64 = 256;
const BUDGET: u64 = 8192;
const LENGTH: u64 = 131_072;
const BLOCK: u64 = 128;
const CACHE: u64 = 8192;

/// The same numbers on every run.
struct Numbers(u64);

impl Numbers {
    fn between(&mut self, least: u64, most: u64) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        least + (self.0 >> 33) % (most - least + 1)
    }

    /// A shape that the scheduler can send.
    fn reachable(&mut self, phase: &str) -> Shape {
        if phase == "prompt" {
            let query = self.between(1, BUDGET);
            return Shape::new(1, query, self.between(0, LENGTH - 1 - query).div_ceil(BLOCK));
        }
        let requests = self.between(1, SEQS);
        Shape::new(requests, 1, self.between(requests, (requests * LENGTH / BLOCK).min(3 * CACHE)))
    }
}

fn gaudi(strategy: &str, length: u64) -> Settings {
    let mut settings = Settings::new(Runner::Gaudi);
    settings.engine.max_num_seqs = Some(SEQS);
    settings.engine.max_num_batched_tokens = Some(BUDGET);
    settings.engine.max_model_len = Some(length);
    settings.engine.num_blocks = Some(CACHE);
    settings.set_env("VLLM_BUCKETING_STRATEGY", strategy, "the benchmark");
    settings
}

/// The runner's method, in Rust.
fn search_then_scan(buckets: &[Shape], shape: Shape) -> Option<Shape> {
    let from = buckets.partition_point(|&bucket| bucket < shape);
    buckets[from..].iter().copied().find(|bucket| bucket.covers(shape))
}

fn each<T: Copy, R>(inputs: &[T], lookup: impl Fn(T) -> R) {
    inputs.iter().for_each(|&input| _ = black_box(lookup(input)));
}

fn ladder_lookup(c: &mut Criterion) {
    for count in [10, 64, 100_000] {
        let rungs: Vec<u64> = (1..=count).map(|rung| rung * 64).collect();
        let ladder = Ladder::new(rungs.clone()).unwrap();
        let mut numbers = Numbers(1);
        let sizes: Vec<u64> = (0..LOOKUPS).map(|_| numbers.between(1, ladder.top())).collect();
        let bare = |size| rungs.get(rungs.partition_point(|&rung| rung < size)).copied();
        let mut group = c.benchmark_group(format!("ladder lookup/{count} rungs"));
        group.throughput(Throughput::Elements(LOOKUPS as u64));
        group.bench_function("padplan", |b| b.iter(|| each(&sizes, |size| ladder.pad(size))));
        group.bench_function("partition_point", |b| b.iter(|| each(&sizes, bare)));
    }
}

fn three_axis_lookup(c: &mut Criterion) {
    for strategy in ["exp", "lin"] {
        let plan = Plan::stock(&gaudi(strategy, LENGTH)).unwrap();
        for phase in plan.phases() {
            let (set, mut numbers) = (phase.set().unwrap(), Numbers(1));
            let buckets: Vec<Shape> = set.iter().collect();
            let shapes: Vec<Shape> =
                (0..LOOKUPS).map(|_| numbers.reachable(phase.name())).collect();
            let scan = |shape| search_then_scan(&buckets, shape);
            assert!(shapes.iter().all(|&shape| set.find(shape) == scan(shape)));
            let mut group = c.benchmark_group(format!("gaudi lookup/{strategy} {}", phase.name()));
            group.throughput(Throughput::Elements(LOOKUPS as u64));
            group.bench_function("padplan", |b| b.iter(|| each(&shapes, |shape| set.find(shape))));
            group.bench_function("search then scan", |b| b.iter(|| each(&shapes, scan)));
        }
    }
}

fn whole_plans(c: &mut Criterion) {
    for (strategy, length) in [("exp", LENGTH), ("lin", LENGTH), ("lin", 8 * LENGTH)] {
        let settings = gaudi(strategy, length);
        let plan = Plan::new(&settings).unwrap();
        let yaml = plan.to_yaml().unwrap();
        let mut group = c.benchmark_group(format!("plan/{strategy} at {length}"));
        group.sample_size(10).throughput(Throughput::Elements(plan.graphs() as u64));
        group.bench_function("stock", |b| b.iter(|| Plan::stock(&settings).unwrap()));
        group.bench_function("covered", |b| b.iter(|| Plan::new(&settings).unwrap()));
        group.bench_function("check", |b| b.iter(|| plan.check().unwrap()));
        group.bench_function("write", |b| b.iter(|| plan.to_yaml().unwrap()));
        group.bench_function("read", |b| b.iter(|| Plan::from_text(&yaml).unwrap()));
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    ladder_lookup(&mut criterion);
    three_axis_lookup(&mut criterion);
    whole_plans(&mut criterion);
    criterion.final_summary();
}
