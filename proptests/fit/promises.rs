//! Every fitted plan is covered, loadable, repeatable and within its budget, in every mode of every runner.

use std::cell::RefCell;
use std::collections::BTreeSet;

use padplan::fit::{Budget, Options, fit, score};
use padplan::settings::read::server_arguments;
use padplan::workload::{self, Counting, Replay, Request, Trace};
use padplan::{Error, Histogram, Plan, Runner, Settings};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::support::seeded;

type Pairs = Vec<(&'static str, String)>;

/// Each setting takes one of its values; an empty one leaves it unset.
fn choices(table: &[(&'static str, &[&'static str])]) -> impl Strategy<Value = Pairs> + use<> {
    let each = table.iter().map(|&(name, values)| {
        select(values.to_vec()).prop_map(move |value| (name, value.to_owned()))
    });
    each.collect::<Vec<_>>()
}

fn settings(runner: Runner, pairs: &Pairs) -> Settings {
    let mut settings = Settings::new(runner);
    for (name, value) in pairs.iter().filter(|(_, value)| !value.is_empty()) {
        if name.starts_with(char::is_uppercase) {
            settings.set_env(name, value, "test");
        } else {
            settings.set(name, value, "test").unwrap();
        }
    }
    settings
}

fn replayed(settings: &Settings, lengths: &[(f64, u64)]) -> Histogram {
    let engine = &settings.engine;
    let cache = engine
        .num_blocks
        .zip(engine.block_size)
        .map_or(u64::MAX, |(blocks, tokens)| (blocks - 1) * tokens);
    let longest = engine.max_model_len.unwrap_or(2000).min(cache) / 2;
    let mut trace = Trace::default();
    for (index, &(share, output)) in lengths.iter().enumerate() {
        let (input, output) =
            (1 + (share * share * longest as f64) as u64, output.min(longest / 2));
        trace
            .push(Request { arrival_ns: index as i64 * 20_000_000, input, output, hash_ids: &[] })
            .unwrap();
    }
    let replay = Replay::new(trace, settings, &workload::Options::default()).unwrap();
    replay.histogram(Counting::of(settings).unwrap()).unwrap()
}

fn reloaded(plan: &Plan) -> Plan {
    let export = plan.export("buckets.txt").unwrap();
    let mut settings =
        Settings { engine: plan.settings().engine.clone(), ..Settings::new(plan.runner()) };
    settings.overlay(server_arguments(plan.runner(), &export.args, &export.env).unwrap());
    settings.bucket_file = export.file;
    Plan::stock(&settings).unwrap()
}

/// Runs the cases, and asserts that each value of `must_reach` was in a fit that succeeded.
fn holds(
    runner: Runner,
    cases: u32,
    table: &[(&'static str, &[&'static str])],
    must_reach: &[&str],
) {
    let reached = RefCell::new(BTreeSet::new());
    let inputs = (
        choices(table),
        prop::option::weighted(0.85, vec((0.0..1.0, 1..60u64), 5..60)),
        0.0..1.0f64,
    );
    let outcome = TestRunner::new(ProptestConfig { max_shrink_iters: 30, ..seeded(cases) }).run(
        &inputs,
        |(pairs, lengths, spare)| {
            let settings = settings(runner, &pairs);
            let Ok(covered) = Plan::new(&settings) else { return Ok(()) };
            let workload = lengths.map(|lengths| replayed(covered.settings(), &lengths));
            let within = |graphs| {
                fit(
                    &settings,
                    workload.as_ref(),
                    &Options { budget: Budget::Graphs(graphs), ..Options::default() },
                )
            };
            let smallest = match within(0) {
                Err(Error::Budget { smallest, .. }) => smallest,
                Err(Error::Setting { name, .. }) if name == "VLLM_MERGED_PREFILL" => return Ok(()),
                other => panic!("with no graphs: {:?}", other.err()),
            };
            let too_few = within(smallest - 1).err();
            prop_assert!(
                matches!(too_few, Some(Error::Budget { smallest: again, .. }) if again == smallest),
                "{too_few:?}"
            );

            let budget = smallest + (spare * spare * 80.0) as usize;
            let fitted = within(budget).map_err(|error| TestCaseError::fail(error.to_string()))?;
            let (plan, summary) = (&fitted.plan, &fitted.summary);
            prop_assert!(plan.graphs() <= budget);
            prop_assert!(plan.check().unwrap().passed());
            // The simulation lists every batch, which only a small Gaudi engine allows.
            if runner != Runner::Gaudi || settings.engine.max_model_len < Some(100) {
                prop_assert!(crate::oracle::simulate(plan).is_clean());
            }
            // Prompts of one token each, padded to a block each, are past the bound whatever the plan.
            let batch = plan
                .phase("prompt")
                .ok()
                .and_then(|phase| phase.set()?.iter().next_back())
                .map_or(1, |b| b.batch);
            let aligned = (256 + batch * 129) as f64 / (256 + batch) as f64;
            prop_assert!(summary.blowup <= aligned.max(4.0), "{}", summary.blowup);
            let loaded = reloaded(plan);
            prop_assert_eq!(loaded.phases(), plan.phases());
            prop_assert_eq!(
                within(budget).unwrap().plan.to_yaml().unwrap(),
                plan.to_yaml().unwrap()
            );
            if let Some(workload) = &workload {
                let score = score(plan, workload, &Options::default().cost).unwrap();
                let [least, most] = score.waste_range.unwrap_or([score.waste; 2]);
                prop_assert!(0.0 <= least && least <= score.waste && score.waste <= most);
                prop_assert!(
                    summary.kept_stock || summary.lower_bound.unwrap() <= score.waste + 1e-9,
                    "{summary:?}"
                );
            }
            reached
                .borrow_mut()
                .extend(pairs.iter().map(|(name, value)| format!("{name}={value}")));
            Ok(())
        },
    );
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    for wanted in must_reach {
        assert!(reached.borrow().contains(*wanted), "no fit had {wanted}");
    }
}

#[test]
fn gaudi() {
    let table: &[(_, &[_])] = &[
        ("max_num_seqs", &["3", "16", "50", "200"]),
        ("max_num_batched_tokens", &["256", "1000", "2048", "8192"]),
        ("max_model_len", &["700", "4096", "8192", "20000"]),
        ("block_size", &["", "", "32"]),
        ("num_blocks", &["90", "700", "5000"]),
        ("prefix_caching", &["true", "false"]),
        ("num_speculative_tokens", &["", "", "", "1", "4"]),
        ("data_parallel_size", &["", "", "2"]),
        ("VLLM_CONTIGUOUS_PA", &["", "", "1"]),
        ("VLLM_MERGED_PREFILL", &["", "", "", "1"]),
        ("VLLM_PROMPT_BS_BUCKET_MAX", &["", "", "2", "16"]),
        ("VLLM_BUCKETING_STRATEGY", &["", "", "pad"]),
        ("VLLM_DECODE_BLOCK_BUCKET_MAX", &["", "", "512"]),
        ("VLLM_PROMPT_QUERY_BUCKET_MAX", &["", "", "640"]),
    ];
    let modes = [
        "num_speculative_tokens=4",
        "data_parallel_size=2",
        "VLLM_CONTIGUOUS_PA=1",
        "VLLM_MERGED_PREFILL=1",
        "VLLM_PROMPT_BS_BUCKET_MAX=16",
    ];
    holds(Runner::Gaudi, 40, table, &modes);
}

#[test]
fn small_gaudi_against_the_simulation() {
    let table: &[(_, &[_])] = &[
        ("max_num_seqs", &["2", "4", "6"]),
        ("max_num_batched_tokens", &["16", "30", "64"]),
        ("max_model_len", &["24", "50", "96"]),
        ("block_size", &["2", "4"]),
        ("num_blocks", &["9", "40"]),
        ("prefix_caching", &["true", "false"]),
        ("num_speculative_tokens", &["", "", "1"]),
        ("data_parallel_size", &["", "", "2"]),
        ("VLLM_CONTIGUOUS_PA", &["", "", "1"]),
        ("VLLM_MERGED_PREFILL", &["", "", "", "1"]),
        ("VLLM_PROMPT_BS_BUCKET_MAX", &["", "", "4"]),
    ];
    holds(
        Runner::Gaudi,
        30,
        table,
        &["num_speculative_tokens=1", "data_parallel_size=2", "VLLM_CONTIGUOUS_PA=1"],
    );
}

#[test]
fn tpu() {
    let table: &[(_, &[_])] = &[
        ("max_num_seqs", &["4", "48", "256"]),
        ("max_num_batched_tokens", &["100", "586", "2048", "3000"]),
        ("data_parallel_size", &["", "2", "8"]),
        ("kv_packing", &["", "4"]),
        ("num_speculative_tokens", &["", "2"]),
        ("cap_at_budget", &["", "", "false"]),
        ("VLLM_TPU_BUCKET_PADDING_GAP", &["", "4", "256"]),
        ("ATTN_BUCKETIZED_NUM_REQS", &["", "1"]),
    ];
    holds(
        Runner::Tpu,
        100,
        table,
        &["data_parallel_size=8", "ATTN_BUCKETIZED_NUM_REQS=1", "cap_at_budget=false"],
    );
}

#[test]
fn vllm() {
    let table: &[(_, &[_])] = &[
        ("max_num_seqs", &["6", "100", "256"]),
        ("max_num_batched_tokens", &["300", "2048"]),
        ("num_speculative_tokens", &["", "2", "6"]),
        ("max_cudagraph_capture_size", &["", "42", "2000"]),
        ("compile_sizes", &["", "5,17"]),
    ];
    holds(Runner::Vllm, 100, table, &["num_speculative_tokens=6", "compile_sizes=5,17"]);
}

#[test]
fn sglang() {
    let table: &[(_, &[_])] = &[
        ("max_num_seqs", &["", "50"]),
        ("decode_max_bs", &["20", "160"]),
        ("prefill_max_bs", &["1000", "4096"]),
        ("attention_tp_size", &["", "2", "6", "16"]),
        ("num_speculative_tokens", &["", "3"]),
        ("disable_cuda_graph_padding", &["", "", "true"]),
    ];
    holds(Runner::Sglang, 100, table, &["attention_tp_size=16", "disable_cuda_graph_padding=true"]);
}
