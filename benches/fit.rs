//! Fitting and scoring on generated traffic, small and large.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use criterion::{Criterion, criterion_group, criterion_main};
use padplan::fit::{Budget, Cost, Options, fit, score};
use padplan::workload::{self, Counting, Replay, Request, Trace};
use padplan::{Histogram, Plan, Runner, Settings};

/// Requests whose lengths are spread evenly over every scale up to half the model length.
fn traffic(settings: &Settings, requests: u64) -> Histogram {
    let longest = settings.engine.max_model_len.unwrap() as f64 / 2.0;
    let mut trace = Trace::new();
    for index in 0..requests {
        let spread = |turn: f64| (index as f64 * turn).fract();
        let (input, output) =
            (16.0 * (longest / 16.0).powf(spread(0.618_034)), 400.0 * spread(0.414_214));
        let arrival_ns = (index as f64 * longest * 10_000.0) as i64;
        trace
            .push(Request { arrival_ns, input: input as u64, output: output as u64, hash_ids: &[] })
            .unwrap();
    }
    Replay::new(trace, settings, &workload::Options::default())
        .unwrap()
        .histogram(Counting::of(settings).unwrap())
        .unwrap()
}

fn fitting(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fit");
    group.sample_size(10);
    for (size, requests, length, budget) in
        [("small", 1000, 4096, 2048), ("large", 30_000, 131_072, 16384)]
    {
        for runner in [Runner::Gaudi, Runner::Tpu, Runner::Vllm] {
            let mut settings = Settings::new(runner);
            let engine = &mut settings.engine;
            (engine.max_model_len, engine.max_num_batched_tokens, engine.num_blocks) =
                (Some(length), Some(budget), Some(16384));
            let (workload, stock) = (traffic(&settings, requests), Plan::stock(&settings).unwrap());
            let options = Options { budget: Budget::Stock, ..Options::default() };
            group.bench_function(format!("{runner}/{size}"), |b| {
                b.iter(|| fit(&settings, Some(&workload), &options).unwrap())
            });
            group.bench_function(format!("score {runner}/{size}"), |b| {
                b.iter(|| score(&stock, &workload, &Cost::default()).unwrap())
            });
        }
    }
}

criterion_group!(benches, fitting);
criterion_main!(benches);
