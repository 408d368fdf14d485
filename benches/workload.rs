//! Replay and the readers on generated traffic, small and large. Step tables are read beside the `csv` crate
//! splitting the same text into cells.
#![allow(missing_docs, reason = "criterion's macro makes a public function")]

use std::fmt::Write;
use std::io;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use padplan::workload::{Options, Reader, Replay, Step, read_trace, write_steps};
use padplan::{Histogram, Runner, Settings};

const REQUESTS: [u64; 2] = [100, 30_000];

/// Six requests a second, with scattered lengths.
fn trace(requests: u64) -> String {
    (0..requests).fold("time_ms,input_tokens,output_tokens\n".to_owned(), |mut text, row| {
        let scattered = |range: u64| (row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % range;
        let (input, output) = (1 + scattered(59) * scattered(61), 1 + scattered(401));
        writeln!(text, "{},{input},{output}", row * 160 + scattered(150)).unwrap();
        text
    })
}

fn settings(runner: Runner) -> Settings {
    let mut settings = Settings::new(runner);
    settings.engine.num_blocks = Some(4096);
    settings
}

fn start(trace: &str) -> Replay {
    let trace = read_trace(trace.as_bytes(), &Options::default()).unwrap().0;
    Replay::new(trace, &settings(Runner::Gaudi), &Options::default()).unwrap()
}

fn read(text: &[u8], runner: Runner) -> Histogram {
    let (settings, options) = (settings(runner), Options::default());
    let mut reader = Reader::new(&settings, &options).unwrap();
    reader.add(text).unwrap();
    reader.finish().unwrap().0
}

fn replay(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("replay");
    for requests in REQUESTS {
        let trace = trace(requests);
        group.throughput(Throughput::Elements(requests)).sample_size(10);
        group.bench_function(BenchmarkId::new("to a step table", requests), |bench| {
            bench.iter(|| write_steps(&mut start(&trace), io::sink()).unwrap());
        });
        group.bench_function(BenchmarkId::new("to a histogram", requests), |bench| {
            bench.iter(|| read(trace.as_bytes(), Runner::Gaudi));
        });
    }
}

fn step_table(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("step table");
    for requests in REQUESTS {
        let mut table = Vec::new();
        let steps = write_steps(&mut start(&trace(requests)), &mut table).unwrap();
        group.throughput(Throughput::Bytes(table.len() as u64)).sample_size(10);
        for (name, runner) in [("sizes", Runner::Vllm), ("sizes and shapes", Runner::Gaudi)] {
            group.bench_function(BenchmarkId::new(name, steps), |bench| {
                bench.iter(|| read(&table, runner))
            });
        }
        group.bench_function(BenchmarkId::new("csv crate, cells only", steps), |bench| {
            bench.iter(|| {
                let (mut reader, mut row) =
                    (csv::Reader::from_reader(&table[..]), csv::ByteRecord::new());
                while reader.read_byte_record(&mut row).unwrap() {}
            });
        });
    }
}

fn record(runner: Runner, step: &Step) -> String {
    let Step { time_us, tokens, requests, prefill_tokens, decode_requests, decode_blocks, .. } =
        step;
    match runner {
        Runner::Gaudi => format!(
            r#"{{"pid": 7, "tid": 3, "ph": "X", "name": "decode", "ts": {time_us}.5, "dur": 900.0, "args": null}},{{"pid": 7, "tid": 1, "ph": "C", "name": "utils", "ts": {time_us}.5, "args": {{"decode_bucket_batch_size": 256, "decode_batch_size": {decode_requests}, "decode_bucket_seq_len": 1, "decode_bucket_ctx_blocks": 4096, "cache_num_blocks_used": {decode_blocks}}}}},"#
        ),
        Runner::Tpu => format!(
            "{{\"total_num_scheduled_tokens\": {tokens}, \"num_prefill_tokens\": {prefill_tokens}, \"num_decode_tokens\": {decode_requests}, \"padded_total_num_scheduled_tokens\": 2048, \"num_reqs\": {requests}, \"phase\": \"BALANCED\"}}\n"
        ),
        Runner::Sglang => format!(
            "[2026-03-09 10:00:00] Decode batch, #running-req: {requests}, #token: 30500, token usage: 0.09, cuda graph: True, #queue-req: 0\n"
        ),
        _ => format!(
            "INFO 03-09 10:00:00 [loggers.py:199] Engine 000: Iteration(88): 1 context requests, {prefill_tokens} context tokens, {decode_requests} generation requests, {decode_requests} generation tokens, iteration elapsed time: 31.40 ms\n"
        ),
    }
}

fn logs(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("log");
    for requests in REQUESTS {
        for runner in [Runner::Gaudi, Runner::Tpu, Runner::Vllm, Runner::Sglang] {
            let mut log = String::from(if runner == Runner::Gaudi { "[" } else { "" });
            let mut replay = start(&trace(requests));
            while let Some([step]) = replay.next_step().unwrap() {
                log += &record(runner, step);
            }
            group.throughput(Throughput::Bytes(log.len() as u64)).sample_size(10);
            group.bench_function(BenchmarkId::new(runner.name(), requests), |bench| {
                bench.iter(|| read(log.as_bytes(), runner));
            });
        }
    }
}

criterion_group!(benches, replay, step_table, logs);
criterion_main!(benches);
