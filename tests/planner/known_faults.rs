//! Faults in the runners' own planning: each is found or refused, and mended or explained.

use padplan::ladder::Rule;
use padplan::{Error, Plan};

use crate::support::Sandbox;
use crate::{assert_fault, gaps, plans, refusal, settings, shape, sizes};

const GAUDI: &str = "gaudi num_blocks=4096";

#[test]
fn ladders_that_stop_short() {
    let linear = "max_model_len=1024 max_num_seqs=100 VLLM_BUCKETING_STRATEGY=lin";
    let (stock, mended) = plans(&format!("{GAUDI} {linear}"));
    assert_eq!(gaps(&stock, "decode").last(), Some(&shape(97, 1, 97)));
    assert_eq!(mended.lookup("decode", shape(97, 1, 97)).unwrap().shape().unwrap().batch, 100);

    for (words, phase, short, top) in [
        ("sglang prefill_max_bs=1000", "prefill", 960, 1000),
        ("vllm max_cudagraph_capture_size=100", "tokens", 96, 100),
    ] {
        let (stock, mended) = plans(words);
        assert!(gaps(&stock, phase).contains(&(short + 1).into()));
        assert!(sizes(&mended, phase).ends_with(&[short, top]));
    }
}

#[test]
fn empty_ladders() {
    let sandbox = Sandbox::new();
    let linear = "ladder linear --min 48 --step 32 --max 60 --format json";
    assert_eq!(sandbox.run(linear).ok().stdout, "[60]\n");
    for args in
        [linear, "ladder requests --min 8 --max 4", "ladder tokens --min 16 --max 8 --gap 8"]
    {
        sandbox.run(&format!("{args} --stock")).refused(&["no rung"]);
    }
    let empty = "VLLM_BUCKETING_STRATEGY=lin VLLM_DECODE_BS_BUCKET_MIN=48 max_num_seqs=60";
    let message = refusal(&format!("{GAUDI} max_model_len=1024 {empty}"));
    assert!(
        message.starts_with("VLLM_DECODE_BS_BUCKET_MIN") && message.contains("no rung"),
        "{message}"
    );
}

#[test]
fn a_ladder_below_its_minimum() {
    let (stock, mended) = plans("tpu max_num_batched_tokens=64 VLLM_TPU_BUCKET_PADDING_GAP=4");
    assert_eq!((sizes(&stock, "tokens")[0], sizes(&mended, "tokens")[0]), (12, 16));
    assert_fault(&stock, "ladder", "12 is below the minimum, 16");
}

#[test]
fn unsorted_ladders() {
    let rule = Rule::Exponential { min: 128, step: 64, max: 4, limit: 3, contiguous_pa: true };
    assert!(rule.ladder().unwrap_err().to_string().contains("minimum 128 is above the maximum 4"));

    let words = "tpu max_num_seqs=32 ATTN_BUCKETIZED_NUM_REQS=1 ATTN_CUSTOM_NUM_REQS_BUCKETS=32,8";
    let (stock, mended) = plans(words);
    assert_eq!(gaps(&stock, "attention_requests"), [9.into()]);
    assert_fault(&stock, "ladder", "not sorted");
    assert_eq!(mended.export("").unwrap().env["ATTN_CUSTOM_NUM_REQS_BUCKETS"], "8,32");
}

#[test]
fn settings_on_which_the_runner_never_returns() {
    assert!(
        refusal("tpu VLLM_TPU_BUCKET_PADDING_GAP=-8").starts_with("VLLM_TPU_BUCKET_PADDING_GAP")
    );
    let words = "max_model_len=1024 VLLM_BUCKETING_STRATEGY=lin VLLM_DECODE_BS_BUCKET_MIN=-1";
    assert!(refusal(&format!("{GAUDI} {words}")).starts_with("VLLM_DECODE_BS_BUCKET_MIN"));
}

#[test]
fn three_tpu_ranks_run_sizes_that_were_not_compiled() {
    let stock = Plan::stock(&settings("tpu data_parallel_size=3")).unwrap();
    let found = stock.check().unwrap().gaps;
    for (phase, reason) in
        [("tokens", "16 is compiled, but 3 ranks pad to 15"), ("requests", "pad to 6")]
    {
        assert!(
            found.iter().any(|gap| gap.phase == phase && gap.reason.contains(reason)),
            "{found:?}"
        );
    }
    let Err(Error::Uncoverable { advice, .. }) = stock.mended() else { panic!("mended") };
    assert!(advice.contains("data_parallel_size must be a power of two"));
}

#[test]
fn gaudi_prompts_without_a_bucket() {
    for (words, missed) in [
        ("max_model_len=8192", shape(1, 1665, 49)),
        ("max_model_len=3000 max_num_batched_tokens=8192", shape(1, 2945, 0)),
    ] {
        let (stock, mended) = plans(&format!("{GAUDI} {words}"));
        assert_eq!(stock.lookup("prompt", missed), None);
        let is_within =
            |gap: &padplan::Extent| missed.shape().unwrap().covers(gap.shape().unwrap());
        assert!(gaps(&stock, "prompt").iter().any(is_within));
        assert!(mended.lookup("prompt", missed).is_some());
    }
}

#[test]
fn a_decode_bucket_smaller_than_its_shape() {
    let (stock, mended) =
        plans(&format!("{GAUDI} max_model_len=8192 max_num_seqs=3 VLLM_BUCKETING_STRATEGY=lin"));
    let full = shape(3, 1, 192);
    assert_eq!(stock.answer("decode", full).unwrap().fallback, Some(shape(3, 1, 128)));
    assert_eq!(gaps(&stock, "decode"), [shape(3, 1, 3)]);
    assert_eq!(mended.lookup("decode", full), Some(full));
}

#[test]
fn profile_runs_that_are_too_small() {
    let (stock, mended) = plans(&format!("{GAUDI} max_model_len=4096"));
    assert_fault(
        &stock,
        "profile_run",
        "(1, 2048, 16) has less attention than the bucket (1, 2048, 31)",
    );
    let largest = mended.phase("prompt").unwrap().buckets().next_back();
    assert_eq!(Some(mended.profile_run()[0].shape), largest);

    let batched = "max_num_seqs=4 max_num_batched_tokens=8192 VLLM_PROMPT_BS_BUCKET_MAX=4";
    let (stock, mended) = plans(&format!("{GAUDI} max_model_len=3000 {batched}"));
    assert_fault(&stock, "profile_run", "(2, 3000, 0) has fewer tokens");
    assert_eq!(mended.profile_run()[0].shape, shape(4, 2048, 0));
}

#[test]
fn merged_prefill_is_covered_wherever_warm_up_can_reach() {
    let merged = format!("{GAUDI} VLLM_MERGED_PREFILL=1");
    // No prompt of 4096 tokens fits behind 993 blocks, so that context is dealt over all sequences.
    let (_, mended) = plans(&format!("{merged} max_model_len=131072 max_num_batched_tokens=8192"));
    assert!(mended.lookup("prompt", shape(1, 4000, 993)).is_some());

    let message =
        refusal(&format!("{merged} max_model_len=4200 max_num_seqs=2 max_num_batched_tokens=128"));
    assert!(
        message.contains("(1, 1, 33)") && message.contains("max_model_len to 4096"),
        "{message}"
    );
    plans(&format!("{merged} max_model_len=4096 max_num_seqs=2 max_num_batched_tokens=128"));
}

#[test]
fn drafts_that_overrun_the_token_budget() {
    let words = format!("{GAUDI} max_model_len=4096 num_speculative_tokens=9");
    assert!(refusal(&words).contains("raise max_num_batched_tokens to 2560"));
    plans(&format!("{words} max_num_batched_tokens=2560"));
}

#[test]
fn merged_prefill_keeps_only_queries_that_warm_up_can_make() {
    let merged = "gaudi num_blocks=2 block_size=2 max_model_len=2 VLLM_MERGED_PREFILL=1";
    // Three requests of two tokens cannot make up the stock plan's query of seven.
    let (_, mended) = plans(&format!("{merged} max_num_seqs=3 max_num_batched_tokens=7"));
    assert_eq!(mended.lookup("prompt", shape(1, 3, 0)), Some(shape(1, 4, 0)));

    let file = "max_num_seqs=4 max_num_batched_tokens=4 VLLM_BUCKETING_FROM_FILE=b.txt";
    let mut above_budget = settings(&format!("{merged} {file} block_size=1"));
    above_budget.bucket_file = Some("(1, 5, 0)\n(2, 2, 1)\n(1, 1, 1)".to_owned());
    let mended = Plan::new(&above_budget).unwrap();
    assert_eq!(mended.warmup().count(), mended.graphs());
}
