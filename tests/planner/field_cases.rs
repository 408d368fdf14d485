//! Cases restated from the runners' public bug trackers. Settings that a report leaves out are invented.

use itertools::Itertools;
use padplan::plan::Effect;
use padplan::{Extent, Plan};

use crate::{assert_fault, gaps, plans, refusal, settings, shape, sizes};

fn from_file(words: &str, lines: &str) -> Plan {
    let mut settings = settings(&format!("{words} VLLM_BUCKETING_FROM_FILE=buckets.txt"));
    settings.bucket_file = Some(lines.to_owned());
    Plan::stock(&settings).unwrap()
}

fn top(plan: &Plan, phase: &str) -> Extent {
    plan.phase(phase).unwrap().buckets().next_back().unwrap()
}

#[track_caller]
fn assert_beyond(plan: &Plan, text: &str) {
    let beyond = plan.check().unwrap().beyond_limits;
    assert!(beyond.iter().any(|line| line.contains(text)), "{beyond:?}");
}

/// vllm-project/vllm#16596
#[test]
fn a_tpu_ladder_below_the_budget() {
    let (stock, _) = plans("tpu max_num_batched_tokens=586");
    let lists = stock.phases().iter().map(|phase| (phase.name(), phase.buckets().collect_vec()));
    let mut lists = lists.collect_vec();
    lists[0].1 = [16, 32, 64, 128, 256, 512].map(Extent::Size).into();
    let lists = lists.iter().map(|(name, buckets)| (*name, &buckets[..]));
    let short = Plan::from_buckets(stock.settings(), lists).unwrap();
    assert_eq!(gaps(&short, "tokens"), [513.into()]);
    assert_eq!(top(&stock, "tokens"), 592.into());
    assert_eq!(
        top(&plans("tpu max_num_batched_tokens=586 cap_at_budget=false").1, "tokens"),
        1024.into()
    );
}

/// vllm-project/vllm#16726
#[test]
fn buffers_follow_the_top_rung_and_not_the_budget() {
    let old = "cap_at_budget=false";
    for (words, length) in
        [(old, 512), (&format!("{old} VLLM_TPU_BUCKET_PADDING_GAP=64"), 320), ("", 320)]
    {
        let (_, plan) = plans(&format!("tpu max_num_batched_tokens=317 {words}"));
        assert_eq!(plan.profile_run()[0].shape, length.into());
    }
}

/// vllm-project/vllm#37865
#[test]
fn a_largest_size_cut_down_to_the_grid() {
    let (stock, mended) =
        plans("vllm max_num_seqs=6 num_speculative_tokens=6 max_cudagraph_capture_size=42");
    assert_eq!(sizes(&stock, "tokens"), [1, 2, 4, 8, 16, 24, 32, 40]);
    assert!(gaps(&stock, "tokens").contains(&42.into()));
    assert_eq!(sizes(&mended, "tokens"), [7, 14, 21, 28, 35, 42]);
}

/// vllm-project/vllm#50488
#[test]
fn a_default_ceiling_that_ignores_drafts() {
    let words = "vllm max_num_seqs=32 num_speculative_tokens=16";
    assert_beyond(
        &plans(words).1,
        "31 to 32 requests run eagerly; set max_cudagraph_capture_size to 544",
    );
    assert_eq!(plans(&format!("{words} blackwell=true")).1.lookup("tokens", 544), Some(544.into()));
    assert_eq!(
        top(&plans(&format!("{words} max_cudagraph_capture_size=544")).1, "tokens"),
        544.into()
    );
}

/// vllm-project/vllm-gaudi#624
#[test]
fn drafts_triple_the_decode_graphs() {
    let words = "gaudi max_model_len=8192 num_blocks=4096 num_speculative_tokens=3";
    let plan = from_file(words, "(1, 128, 0)\n(4, 1, 64)");
    let warmed = plan.warmup().filter(|step| step.phase == "decode").map(|step| step.shape);
    assert_eq!(warmed.collect_vec(), [shape(16, 1, 256), shape(16, 1, 64), shape(4, 1, 64)]);
    assert_eq!(plan.graphs(), 4);
}

/// sgl-project/sglang#36262
#[test]
fn prefill_sizes_align_to_attention_ranks() {
    let (_, plan) = plans("sglang attention_tp_size=16");
    assert_eq!(sizes(&plan, "prefill")[..3], [16, 32, 48]);
    let unaligned = plans("sglang").0.with_settings(plan.settings()).unwrap();
    for size in [4, 8, 12, 20, 24, 28] {
        assert_fault(&unaligned, "unloadable", &format!("prefill size {size} is not kept"));
    }
}

/// sgl-project/sglang#5527
#[test]
fn the_busiest_rank_chooses_the_graph() {
    let (_, plan) = plans("sglang data_parallel_size=16 decode_max_bs=160");
    assert_eq!((plan.lookup("decode", 32), plan.lookup("decode", 512)), (Some(32.into()), None));
    assert_beyond(&plan, "more than 160 requests on the busiest rank");
}

/// vllm-project/vllm-gaudi#1700
#[test]
fn decode_stops_at_three_times_the_cache() {
    let (stock, mended) = plans("gaudi max_model_len=40960 max_num_seqs=256 num_blocks=7593");
    assert_eq!([top(&stock, "decode"), top(&mended, "decode")], [shape(256, 1, 22779); 2]);
    assert_beyond(&mended, "22780 to 81920 blocks are reachable");
}

/// HabanaAI/vllm-fork#491
#[test]
fn a_profile_run_with_too_few_sequences() {
    let (stock, mended) =
        plans("gaudi max_model_len=2048 num_blocks=4096 VLLM_PROMPT_BS_BUCKET_MAX=8");
    assert_eq!(stock.profile_run()[0].shape, shape(1, 2048, 0));
    assert_fault(&stock, "profile_run", "fewer sequences than the bucket (8, 256,");
    assert!(mended.profile_run().iter().any(|step| step.shape == shape(8, 256, 0)));
}

/// vllm-project/vllm-gaudi#1736, #1485 and #1233 are about hybrid models.
#[test]
fn buckets_that_are_not_modelled_are_refused() {
    for asks in
        ["mamba=true", "sliding_window=true", "multimodal=true", "speculative_method=eagle3"]
    {
        let message = refusal(&format!("gaudi max_model_len=262144 num_blocks=9000 {asks}"));
        let (name, _) = asks.split_once('=').unwrap();
        assert!(message.starts_with(name) && message.ends_with("does not plan"), "{message}");
    }
}

/// HabanaAI/vllm-fork#328
#[test]
fn each_batch_has_its_own_blocks() {
    let (_, plan) = plans("gaudi max_model_len=1536 max_num_seqs=128 num_blocks=4096");
    let file = plan.export("buckets.txt").unwrap().file.unwrap();
    let last_of = |batch| file.lines().rfind(|line| line.starts_with(&format!("({batch}, 1, ")));
    assert_eq!([last_of(1), last_of(128)], [Some("(1, 1, 12)"), Some("(128, 1, 1536)")]);
}

/// vllm-project/vllm-gaudi#348 and #432
#[test]
fn each_variable_gets_a_verdict() {
    let effect = |words: &str, name: &str| {
        let verdicts =
            Plan::verdicts(&settings(&format!("gaudi max_model_len=4096 num_blocks=300 {words}")));
        verdicts.unwrap().into_iter().find(|verdict| verdict.name == name).unwrap().effect
    };
    let both = "VLLM_PROMPT_BS_BUCKET_MAX=4 VLLM_DECODE_BLOCK_BUCKET_MAX=512";
    assert_eq!(effect(both, "VLLM_PROMPT_BS_BUCKET_MAX"), Effect::Used);
    assert!(matches!(effect(both, "VLLM_DECODE_BLOCK_BUCKET_MAX"), Effect::Ignored { .. }));
    let high = "VLLM_BUCKETING_STRATEGY=lin VLLM_CONTIGUOUS_PA=1 VLLM_DECODE_BLOCK_BUCKET_MIN=512";
    assert_eq!(effect(high, "VLLM_DECODE_BLOCK_BUCKET_MIN"), Effect::Clamped { to: 172 });
}

/// vllm-project/vllm-gaudi#792
#[test]
fn contiguous_lookups_that_warm_up_never_made() {
    let words = "gaudi max_model_len=8192 max_num_seqs=32 num_blocks=512 VLLM_CONTIGUOUS_PA=1";
    let plan = from_file(words, "(1, 2048, 64)\n(4, 1, 4)\n(8, 1, 64)\n(32, 1, 512)");
    let found = plan.check().unwrap().gaps;
    assert!(found.iter().any(|gap| gap.reason.contains("it runs as (8, 1, 512)")), "{found:?}");
    assert_fault(&plan, "cold", "decode (4, 1, 4)");
    assert!(plan.mended().unwrap().lookup("decode", shape(8, 1, 301)) == Some(shape(8, 1, 512)));
}

/// vllm-project/vllm-gaudi#1064
#[test]
fn fresh_prompts_padded_into_a_bucket_with_context() {
    let words = "gaudi max_model_len=1024 num_blocks=64 max_num_seqs=2 VLLM_PROMPT_BS_BUCKET_MAX=2";
    let plan = from_file(words, "(1, 1024, 8)\n(2, 128, 4)\n(2, 1, 16)");
    assert!(gaps(&plan, "prompt").contains(&shape(2, 1, 0)));
    assert_eq!(plan.mended().unwrap().lookup("prompt", shape(2, 1, 0)), Some(shape(2, 128, 0)));
}
