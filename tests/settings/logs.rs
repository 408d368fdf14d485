//! `--log`.

use itertools::Itertools;
use padplan::Runner;
use padplan::settings::read::{StartupLog, startup_log};

use crate::support::fixture;
use crate::{assert_refused, show};

fn text(runner: Runner) -> String {
    std::fs::read_to_string(fixture(&format!("launch/{runner}.log"))).unwrap()
}

fn read(text: &str) -> StartupLog {
    startup_log("log", text.as_bytes()).unwrap()
}

#[track_caller]
fn assert_gives(runner: Runner, settings: &str, buckets: &str, seconds: f64) {
    let clean = text(runner);
    let log = read(&clean);
    let phases = log
        .buckets
        .iter()
        .map(|(phase, all)| format!("{phase} {}", all.iter().join(" ")))
        .join("; ");
    assert_eq!((&*show(&log.settings), &*phases), (settings, buckets));
    assert_eq!((log.settings.runner, log.warmup_seconds), (Some(runner), Some(seconds)));

    let coloured =
        clean.lines().map(|line| format!("\x1b[36mserver-1  |\x1b[0m {line}\x1b[0m\r\n")).join("");
    let as_json = clean
        .lines()
        .map(|line| format!("{}\n", serde_json::json!({"log": format!("{line}\n")})))
        .join("");
    assert_eq!([read(&coloured), read(&as_json)], [log.clone(), log]);
}

#[test]
fn gaudi() {
    assert_gives(
        Runner::Gaudi,
        "max_num_seqs=4 max_num_batched_tokens=256 max_model_len=512 num_blocks=64 prefix_caching=false \
         VLLM_BUCKETING_STRATEGY=lin VLLM_CONTIGUOUS_PA=True VLLM_DECODE_BS_BUCKET_MIN=4 VLLM_PROMPT_QUERY_BUCKET_STEP=256",
        "decode (4, 1, 64) (8, 1, 64); prompt (1, 256, 0) (1, 256, 2)",
        38.0,
    );
    let log = read(&text(Runner::Gaudi));
    let missed = log.missed.iter().map(|(phase, shape)| format!("{phase} {shape}")).join("; ");
    assert_eq!(missed, "prompt (1, 90, 3); decode (4, 1, 96)");
    assert_eq!(log.settings.sources["num_blocks"], "log:12");
}

#[test]
fn tpu() {
    assert_gives(
        Runner::Tpu,
        "max_num_seqs=16 max_num_batched_tokens=48 num_speculative_tokens=1 speculative_method=ngram \
         data_parallel_size=2 kv_packing=4 enable_dp_attention=true \
         additional_config={\"sharding\":{\"sharding_strategy\":{\"enable_dp_attention\":true}}}",
        "attention_requests 16 32; logits 8 16 32 64; requests 8 16 32; tokens 16 96",
        57.25,
    );
}

#[test]
fn vllm() {
    assert_gives(
        Runner::Vllm,
        "max_model_len=1000 block_size=16 num_blocks=5000 prefix_caching=true chunked_prefill=true \
         num_speculative_tokens=1 speculative_method=mtp data_parallel_size=1 max_cudagraph_capture_size=8",
        "tokens 1 2 4 8",
        19.0,
    );
}

#[test]
fn sglang() {
    assert_gives(
        Runner::Sglang,
        "max_num_seqs=32 max_num_batched_tokens=256 max_model_len=4096 decode_max_bs=8 prefill_max_bs=16 \
         attention_tp_size=4 attention_cp_size=1",
        "decode 4 8; prefill 4 8 12 16",
        7.75,
    );
    let older = read(
        "server_args=ServerArgs(model_path='m', cuda_graph_max_bs=24, x=(1,))\nCapture cuda graph bs [1, 2]\n",
    );
    assert_eq!(
        (show(&older.settings), older.buckets["decode"].len()),
        ("decode_max_bs=24".into(), 2)
    );
}

#[test]
fn carriage_returns_end_lines_and_no_break_spaces_are_spaces() {
    let clean = text(Runner::Gaudi);
    let [ours, theirs] = [read(&clean), read(&clean.replace('\n', "\r").replace(' ', "\u{a0}"))];
    assert_eq!((show(&ours.settings), ours.buckets), (show(&theirs.settings), theirs.buckets));
}

#[test]
fn the_last_start_counts() {
    let log = read(&(text(Runner::Gaudi) + &text(Runner::Vllm)));
    assert_eq!(show(&log.settings), show(&read(&text(Runner::Vllm)).settings));
    assert!(log.missed.is_empty() && !log.buckets.contains_key("prompt"));
}

#[test]
fn what_is_cut_short_is_not_taken() {
    let log = read(
        "Generated 3 decode buckets [bs, query, num_blocks]: [(4, 1, 64), (8, 1,\nUsable num_blocks: 40",
    );
    assert_eq!((log.buckets.len(), log.settings.engine.num_blocks), (0, None));
    assert!(log.notes[0].starts_with("log:1: only 1 of the 3"));
    assert!(
        read("Generated 1 prompt buckets [bs, seq]: [(1, 128)]\n").notes[0].contains("not triples")
    );
    assert_refused(startup_log("log", &b"GET /health 200\n"[..]), &["no start-up line"]);
}
