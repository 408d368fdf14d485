//! Layer tables and trace merging, on generated input, beside parsing and printing the same JSON as a tree.
#![allow(missing_docs, reason = "criterion's macro makes a public function")]

use std::io;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use itertools::Itertools;
use padplan::profile::{LayerTable, LayerView, merge_traces};
use serde_json::{Value, json};

fn events(count: u64, origin: u64) -> String {
    let event = |index: u64| {
        let (ts, dur) = (origin + index * 37, index % 900);
        format!(
            r#"{{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 7, "tid": 3, "ts": {ts}.125, "dur": {dur}.5, "args": {{"External id": {index}, "Input Dims": [[64, 4096], [4096, 1024]]}}}}"#
        )
    };
    (0..count).map(event).join(",\n")
}

fn through_a_tree(json: &str) {
    serde_json::to_writer(io::sink(), &serde_json::from_str::<Value>(json).unwrap()).unwrap();
}

fn merge(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("merge");
    for count in [100, 200_000] {
        let torch = format!(
            r#"{{"traceEvents": [{}], "baseTimeNanoseconds": 1800000000000000000}}"#,
            events(count, 0)
        );
        let host = format!("[{}]", events(count / 10, 1_800_000_000_000_000));
        group.throughput(Throughput::Bytes((torch.len() + host.len()) as u64)).sample_size(10);
        group.bench_function(BenchmarkId::new("padplan", count), |bench| {
            bench.iter(|| {
                let mut out = Vec::new();
                merge_traces(host.as_bytes(), torch.as_bytes(), &mut out).unwrap();
                out
            });
        });
        group.bench_function(BenchmarkId::new("json tree", count), |bench| {
            bench.iter(|| [&host, &torch].map(|json| through_a_tree(json)));
        });
    }
}

fn layer(depth: u32) -> Value {
    let children = (0..if depth == 0 { 0 } else { 10 }).map(|_| layer(depth - 1)).collect_vec();
    let name = "RowParallelLinear(weight=bfloat16[4096, 14336])";
    json!({"entry": {"name": name, "cuda_time_us": 1359.375, "pct_cuda_time": 21.18427, "invocations": 32}, "children": children})
}

fn layers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("layers");
    for depth in [2, 5] {
        let profile = json!({"prefill": {"summary_stats": [layer(depth)]}}).to_string();
        let kernels = 10_u32.pow(depth);
        group.throughput(Throughput::Bytes(profile.len() as u64)).sample_size(10);
        group.bench_function(BenchmarkId::new("padplan", kernels), |bench| {
            bench.iter(|| {
                LayerTable::read(&profile, "prefill", LayerView::default()).unwrap().to_string()
            });
        });
        group.bench_function(BenchmarkId::new("json tree", kernels), |bench| {
            bench.iter(|| through_a_tree(&profile));
        });
    }
}

criterion_group!(benches, merge, layers);
criterion_main!(benches);
