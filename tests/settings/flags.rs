//! The servers' spellings.

use std::collections::BTreeMap;

use padplan::Runner::{self, Gaudi, Sglang, Tpu, Vllm};
use padplan::settings::read::server_arguments;
use padplan::{Result, Settings};

use crate::{assert_refused, reads, refuses, show};

fn read(runner: Runner, args: &str) -> Result<Settings> {
    server_arguments(runner, &shlex::split(args).unwrap(), &BTreeMap::new())
}

#[test]
fn spellings_become_engine_keys() {
    for (runner, args, expected) in [
        (
            Vllm,
            "--max-model-len 8k --max_num_batched_tokens=8K",
            "max_num_batched_tokens=8192 max_model_len=8000",
        ),
        (Vllm, "--max-model-len 25.6k --max-num-seq 4", "max_num_seqs=4 max_model_len=25600"),
        (Vllm, "--max-model-len auto -O3 -tp 8", ""),
        (
            Vllm,
            "--enable-prefix-caching m --no-enable-chunked-prefill",
            "prefix_caching=true chunked_prefill=false",
        ),
        (Vllm, "--enable-prefix-caching --no-enable-prefix-caching", "prefix_caching=false"),
        (Vllm, "--enable-chunked-prefill False", "chunked_prefill=false"),
        (Gaudi, "--num-gpu-blocks-override 64 -dp 2", "num_blocks=64 data_parallel_size=2"),
        (
            Vllm,
            r#"-sc '{"method": "ngram", "num_speculative_tokens": 3}'"#,
            "num_speculative_tokens=3 speculative_method=ngram",
        ),
        (
            Vllm,
            "--speculative-config.num-speculative-tokens 2 --spec-method=mtp",
            "num_speculative_tokens=2 speculative_method=mtp",
        ),
        (
            Vllm,
            "--cudagraph-capture-sizes 3 6 12 --max-cudagraph-capture-size 12",
            "max_cudagraph_capture_size=12 cudagraph_capture_sizes=3,6,12",
        ),
        (
            Vllm,
            r#"-cc '{"mode": 3, "cudagraph_capture_sizes": [1, 2], "compile_sizes": [2]}'"#,
            "cudagraph_capture_sizes=1,2 compile_sizes=2",
        ),
        (
            Vllm,
            "-cc.cudagraph_capture_sizes=[1,2] -cc.cudagraph_capture_sizes+ 4,8 -cc.mode=3",
            "cudagraph_capture_sizes=1,2,4,8",
        ),
        (Tpu, "--kv-cache-dtype fp8_e4m3", "kv_packing=4"),
        (Tpu, "--kv-cache-dtype auto", "kv_packing=2"),
        (Tpu, "--dtype float32", "kv_packing=1"),
        (
            Tpu,
            r#"--additional-config '{"compilation_sizes": [384]}'"#,
            r#"compilation_sizes=384 additional_config={"compilation_sizes": [384]}"#,
        ),
        (
            Tpu,
            "--additional-config.a.b 1 --additional-config.compilation_sizes+ 32",
            r#"compilation_sizes=32 additional_config={"a":{"b":1},"compilation_sizes":[32]}"#,
        ),
        (
            Gaudi,
            r#"--mamba-cache-mode align --limit-mm-per-prompt '{"image": 2}'"#,
            "mamba=true multimodal=true",
        ),
        (
            Gaudi,
            "--limit-mm-per-prompt.image 0 --disable-sliding-window",
            "sliding_window=false multimodal=false",
        ),
        (Gaudi, "--language-model-only --limit-mm-per-prompt.image 2", "multimodal=false"),
        (
            Sglang,
            "--max-running-requests 64 --chunked-prefill-size 4096 --dp 2",
            "max_num_seqs=64 max_num_batched_tokens=4096",
        ),
        (
            Sglang,
            "--chunked-prefill-size -1 --disable-radix-cache",
            "prefix_caching=false chunked_prefill=false",
        ),
        (
            Sglang,
            "--cuda-graph-max-bs 8 --cuda-graph-bs-prefill 64 256",
            "decode_max_bs=8 prefill_bs=64,256",
        ),
        (
            Sglang,
            r#"--cuda-graph-config '{"decode": {"bs": [1, 2]}}' --cuda-graph-bs-decode 4"#,
            "decode_bs=1,2",
        ),
        (
            Sglang,
            "--speculative-algorithm EAGLE --speculative-num-draft-tokens 4",
            "num_speculative_tokens=3 speculative=true",
        ),
        (
            Sglang,
            "--tp 8 --attn-dp-size 2 --enable-two-batch-overlap",
            "attention_tp_size=4 two_batch_overlap=true",
        ),
        (
            Sglang,
            "--tp-size 16 --dp-size 4 --enable-dp-attention --attn-cp-size 2 --max-running-requests 64 --chunked-prefill-size 4096",
            "max_num_seqs=16 max_num_batched_tokens=1024 enable_dp_attention=true attention_tp_size=2 attention_cp_size=2",
        ),
    ] {
        assert_eq!(show(&read(runner, args).unwrap()), expected, "{args}");
    }
}

#[test]
fn bad_values_are_refused() {
    for (args, cause) in [
        ("--max-num-seqs -4", "whole number"),
        ("--max-model-len 1.5K", "\"1.5K\""),
        ("--max-model-len 99999999999", "whole number"),
        ("--max-num-seqs --port 1", "needs a value"),
        ("--speculative-config '{\"method\": '", "JSON"),
        ("--additional-config [1]", "JSON object"),
        ("--kv-cache-dtype fp7", "--kv-packing"),
        ("--spec-method mtp", "--num-speculative-tokens"),
    ] {
        assert_refused(read(Tpu, args), &[cause]);
    }
    assert_refused(read(Sglang, "--tp 6 --attn-dp-size 4"), &["cannot be split"]);
    refuses("vllm serve m \\\n --block-size x", &[], &["block_size", "run.sh:2"]);
}

#[test]
fn a_doubt_counts_only_in_the_members_and_for_the_runner_that_need_it() {
    let script = r#"vllm serve m -tp $TP -sc "{\"model\": \"$DRAFT\", \"num_speculative_tokens\": 3}" --kv-cache-dtype $KV"#;
    reads(script, &["--runner=gaudi"], "num_speculative_tokens=3");
    refuses(script, &["--runner=tpu"], &["$KV"]);
    reads(script, &["--runner=tpu", "--kv-packing=4"], "num_speculative_tokens=3 kv_packing=4");
    let whole = "vllm serve m -cc \"$CONFIG\"";
    refuses(whole, &[], &["--compilation-config"]);
    reads(whole, &["--compilation-config={}"], "");
}

#[test]
fn tpu_ranks() {
    let tpu = ["--runner=tpu"];
    let resolved = reads("vllm serve m -dp 4", &tpu, "data_parallel_size=4 TPU_MULTIPROCESS_DP=1");
    assert!(resolved.settings.sources["TPU_MULTIPROCESS_DP"].contains("vllm serve's default"));
    reads(
        "TPU_MULTIPROCESS_DP=0 vllm serve m -dp 4",
        &tpu,
        "data_parallel_size=4 TPU_MULTIPROCESS_DP=0",
    );
    reads("python -m vllm.entrypoints.openai.api_server -dp 4", &tpu, "data_parallel_size=4");
    reads(
        "vllm serve m -dp 4",
        &["--runner=tpu", "--data-parallel-size=2"],
        "data_parallel_size=2",
    );

    let config = r#"{"sharding":{"sharding_strategy":{"enable_dp_attention":true}}}"#;
    let script = format!("vllm serve m -dp $DP --additional-config '{config}'");
    let rest = format!("enable_dp_attention=true additional_config={config}");
    reads(&script, &tpu, &rest);
    reads(
        &script,
        &["--runner=tpu", "--data-parallel-size=8"],
        &format!("data_parallel_size=8 {rest}"),
    );
}
