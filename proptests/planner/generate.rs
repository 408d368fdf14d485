//! Engines small enough to list every batch of, and edits to their plans.

use std::fmt;

use itertools::Itertools;
use padplan::{Extent, Plan, Runner, Settings, Shape};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use crate::oracle;

/// Settings that print as the flags that make them.
#[derive(Clone)]
pub struct Case(pub Settings);

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { runner, engine, env, axes, bucket_file, .. } = &self.0;
        write!(f, "--runner {}", runner.unwrap())?;
        engine.entries().iter().try_for_each(|(key, value)| write!(f, " --{key}={value}"))?;
        env.iter().try_for_each(|(name, value)| write!(f, " -e {name}={value}"))?;
        write!(f, " {axes:?} {bucket_file:?}")
    }
}

/// An engine key or, in capitals, a variable, perhaps with a value.
pub type Entry = BoxedStrategy<(String, Option<String>)>;

pub fn maybe<T: ToString + fmt::Debug + 'static>(
    chance: f64,
    name: &str,
    values: impl Strategy<Value = T> + 'static,
) -> Entry {
    let name = name.to_owned();
    let values =
        if chance < 1.0 { weighted(chance, values).boxed() } else { values.prop_map(Some).boxed() };
    values.prop_map(move |value| (name.clone(), value.map(|value| value.to_string()))).boxed()
}

fn list(largest: u64) -> impl Strategy<Value = String> {
    vec(1..=largest, 1..6).prop_map(|sizes| sizes.iter().join(","))
}

pub fn case(runner: Runner, entries: Vec<Entry>) -> BoxedStrategy<Case> {
    let build = move |entries: Vec<(String, Option<String>)>| {
        let mut settings = Settings::new(runner);
        for (name, value) in entries.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            match name.starts_with(char::is_uppercase) {
                true => settings.set_env(&name, &value, "generated"),
                false => settings.set(&name, &value, "generated").unwrap(),
            }
        }
        Case(settings)
    };
    entries.prop_map(build).boxed()
}

/// Sizes up to `most`, small ones as likely as large.
fn size(least: u64, most: u64) -> impl Strategy<Value = u64> {
    prop_oneof![least..=most, least..=(most / 6).max(least + 2)]
}

fn gaudi_at(
    blocks: &'static [u64],
    lengths: std::ops::RangeInclusive<u64>,
    budget: u64,
) -> BoxedStrategy<Case> {
    let mut entries = vec![
        maybe(1.0, "block_size", select(blocks)),
        maybe(1.0, "max_model_len", lengths),
        maybe(1.0, "max_num_batched_tokens", size(2, budget)),
        maybe(1.0, "max_num_seqs", 1..=9u64),
        maybe(1.0, "num_blocks", size(2, 48)),
        maybe(0.4, "prefix_caching", any::<bool>()),
        maybe(0.3, "num_speculative_tokens", 1..=3u64),
        maybe(0.3, "data_parallel_size", 2..=3u64),
        maybe(0.15, "max_decode_blocks", size(1, 200)),
        maybe(0.7, "VLLM_BUCKETING_STRATEGY", select(&["exp", "lin", "pad"][..])),
        maybe(0.25, "VLLM_MERGED_PREFILL", Just(true)),
        maybe(0.35, "VLLM_CONTIGUOUS_PA", prop::bool::weighted(0.8)),
        maybe(0.1, "VLLM_PREFIX_CACHING", any::<bool>()),
        maybe(0.4, "VLLM_PROMPT_BS_BUCKET_MAX", 1..=8u64),
    ];
    let axes =
        [("PROMPT_QUERY", budget), ("PROMPT_CTX", 40), ("DECODE_BS", 10), ("DECODE_BLOCK", 90)];
    for (axis, most) in axes {
        entries.push(maybe(0.08, &format!("VLLM_{axis}_BUCKET_MIN"), 1..=most / 8));
        entries.push(maybe(0.4, &format!("VLLM_{axis}_BUCKET_STEP"), 1..=most / 3));
        entries.push(maybe(0.12, &format!("VLLM_{axis}_BUCKET_MAX"), 1..=most));
    }
    case(Runner::Gaudi, entries)
}

pub fn gaudi() -> BoxedStrategy<Case> {
    let built = prop_oneof![
        2 => gaudi_at(&[1, 2, 4], 2..=40, 40),
        // Past one band of merged prefill.
        3 => gaudi_at(&[2, 3, 4], 60..=160, 100),
        // Room for the runner to batch prompts into a bucket that it makes up.
        2 => gaudi_at(&[8, 16, 32], 20..=150, 300),
        // From 8192 tokens on, the last context follows the query.
        1 => gaudi_at(&[256, 500], 8192..=8500, 600),
    ];
    let lines =
        (vec((size(1, 6), size(2, 64), size(0, 40)), 1..12), vec((1..=9u64, size(0, 90)), 1..10));
    let with_file = |(mut case, lines): (Case, Option<(Vec<_>, Vec<_>)>)| {
        if let Some((prompt, decode)) = lines {
            let decode = decode.into_iter().map(|(batch, blocks)| (batch, 1, blocks));
            let mut lines = prompt.into_iter().chain(decode).map(|line| format!("{line:?}"));
            case.0.bucket_file = Some(lines.join("\n"));
            case.0.set_env("VLLM_BUCKETING_FROM_FILE", "mine.txt", "generated");
        }
        case
    };
    (built, weighted(0.2, lines)).prop_map(with_file).boxed()
}

pub fn tpu() -> BoxedStrategy<Case> {
    let entries = vec![
        maybe(1.0, "max_num_seqs", size(1, 70)),
        maybe(1.0, "max_num_batched_tokens", size(1, 700)),
        maybe(0.3, "max_model_len", size(2, 300)),
        maybe(0.5, "data_parallel_size", select(&[2, 2, 3, 4, 4, 6, 8, 16][..])),
        maybe(0.3, "kv_packing", select(&[1, 4, 8][..])),
        maybe(0.3, "num_speculative_tokens", 1..=4u64),
        maybe(0.3, "compilation_sizes", list(900)),
        maybe(0.3, "cap_at_budget", Just(false)),
        maybe(0.2, "additional_config", Just(r#"{"note": "it's $HOME `x`"}"#)),
        maybe(0.5, "VLLM_TPU_BUCKET_PADDING_GAP", select(&[0, 4, 8, 24, 64, 100, 128][..])),
        maybe(0.3, "MIN_TOKEN_BUCKET", select(&[1, 8, 32, 256, 1024][..])),
        maybe(0.5, "ATTN_BUCKETIZED_NUM_REQS", Just(1)),
        maybe(0.5, "ATTN_CUSTOM_NUM_REQS_BUCKETS", list(80)),
        maybe(0.1, "TPU_MULTIPROCESS_DP", 0..=1u64),
    ];
    case(Runner::Tpu, entries)
}

pub fn vllm() -> BoxedStrategy<Case> {
    let entries = vec![
        maybe(1.0, "max_num_seqs", size(1, 300)),
        maybe(1.0, "max_num_batched_tokens", size(1, 1200)),
        maybe(0.3, "max_model_len", size(2, 300)),
        maybe(0.5, "num_speculative_tokens", 1..=16u64),
        maybe(0.2, "blackwell", Just(true)),
        maybe(0.2, "performance_mode", select(&["interactivity", "throughput"][..])),
        maybe(0.3, "max_cudagraph_capture_size", size(1, 700)),
        maybe(0.2, "cudagraph_capture_sizes", list(200)),
        maybe(0.2, "compile_sizes", list(200)),
    ];
    case(Runner::Vllm, entries)
}

pub fn sglang() -> BoxedStrategy<Case> {
    let entries = vec![
        maybe(0.6, "max_num_seqs", size(1, 300)),
        maybe(0.7, "max_num_batched_tokens", size(1, 1500)),
        maybe(0.3, "num_speculative_tokens", 1..=5u64),
        maybe(0.4, "decode_max_bs", size(1, 600)),
        maybe(0.4, "prefill_max_bs", size(1, 1500)),
        maybe(0.2, "decode_bs", list(64)),
        maybe(0.2, "prefill_bs", list(600)),
        maybe(0.2, "disable_cuda_graph_padding", Just(true)),
        maybe(0.4, "attention_tp_size", select(&[2, 3, 4, 16][..])),
        maybe(0.15, "attention_cp_size", 2..=4u64),
        maybe(0.15, "two_batch_overlap", Just(true)),
    ];
    case(Runner::Sglang, entries)
}

pub fn custom() -> BoxedStrategy<Case> {
    let axis = (0..6usize, 0..5u32, 1..70u64, 1..500u64, 1..9u64).prop_map(|(kind, power, step, max, n)| {
        let min = 1u64 << power;
        match kind {
            0 => json!([min, step, max]),
            1 => json!({"rule": "tokens", "min": min, "max": max, "gap": step * (n % 2)}),
            2 => json!({"rule": "requests", "min": min, "max": max}),
            3 => json!({"rule": "linear", "min": min - 1, "step": step, "max": max}),
            4 => json!({"rule": "exponential", "min": min, "step": step, "max": max, "limit": n}),
            _ => json!({"rule": "padding-aware", "min": min, "step": step, "max": max, "pad_max": n * 16, "pad_percent": 25}),
        }
    });
    let axes = prop::collection::btree_map(
        select(&["tokens", "requests", "image-size", "no"][..]),
        axis,
        1..3,
    );
    let settings =
        |axes| serde_json::from_value(json!({"runner": "custom", "axes": axes})).unwrap();
    axes.prop_map(move |axes| Case(settings(axes))).boxed()
}

pub fn one_axis() -> BoxedStrategy<Case> {
    prop_oneof![3 => tpu(), 3 => vllm(), 3 => sglang(), 1 => custom()].boxed()
}

pub fn any_runner() -> BoxedStrategy<Case> {
    prop_oneof![gaudi(), one_axis()].boxed()
}

/// What an editor does near one bucket of one phase.
#[derive(Clone, Debug)]
pub struct Edit {
    phase: Index,
    bucket: Index,
    removed: usize,
    /// How a copy of the bucket is moved along each axis, if one is added.
    moved: Option<[i64; 3]>,
}

pub fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let shift = || prop_oneof![2 => Just(0), 2 => -2..=2i64, 1 => -20..=40i64];
    let removed = select(&[0, 0, 1, 1, 1, 3, 50][..]);
    let edit = (any::<[Index; 2]>(), removed, weighted(0.6, [shift(), shift(), shift()]));
    vec(
        edit.prop_map(|([phase, bucket], removed, moved)| Edit { phase, bucket, removed, moved }),
        1..4,
    )
}

pub fn edited(plan: &Plan, edits: &[Edit]) -> Plan {
    let mut phases = oracle::listed(plan).into_iter().collect_vec();
    for edit in edits {
        let (name, buckets) = edit.phase.get_mut(&mut phases);
        let at = edit.bucket.index(buckets.len());
        let moved = edit.moved.map(|[batch, query, blocks]| {
            let positive = |size: u64, by| size.saturating_add_signed(by).max(1);
            match buckets[at] {
                Extent::Size(size) => Extent::Size(positive(size, blocks)),
                Extent::Shape(b) => Extent::Shape(Shape::new(
                    positive(b.batch, batch % 3),
                    if name == "decode" { 1 } else { positive(b.query, query) },
                    b.blocks.saturating_add_signed(blocks),
                )),
            }
        });
        let end = (at + edit.removed.min(buckets.len() - 1)).min(buckets.len());
        buckets.splice(at..end, moved);
    }
    let phases = phases.iter().map(|(name, buckets)| (name.as_str(), &buckets[..]));
    Plan::from_buckets(plan.settings(), phases).unwrap()
}
