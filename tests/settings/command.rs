//! The flags and files of the command itself.

use crate::support::Sandbox;

#[test]
fn faults_name_their_file_or_flag() {
    let sandbox = Sandbox::new();
    sandbox.write("r.csv", "timestamp,input_length,output_length\n0,10,2\n");
    sandbox.write("c.yaml", "engine:\n  max_num_sqes: 8\n");
    sandbox.write("run.sh", "\nvllm serve m --block-size $B\n");
    let run = |options: &str| sandbox.run(&format!("replay r.csv {options}"));
    run("--config c.yaml").refused(&["c.yaml", "line 2", "did you mean max_num_seqs?"]);
    run("--env-file run.sh").refused(&["run.sh: line 2", "-e B=VALUE"]);
    run("--log run.sh").refused(&["run.sh", "no start-up line"]);
    run("--max-num-seqs -1").refused(&["--max-num-seqs", "whole number"]);
    run("--prefix-caching=maybe").refused(&["true or false"]);
    run("-e B").refused(&["NAME=VALUE"]);
    run("-e VLLM_BUCKETING_FROM_FILE=/c/b.txt").refused(&["/c/b.txt", "--bucket-file"]);
}

const GAUDI: &str = "--runner gaudi --max-num-seqs 4 --max-num-batched-tokens 256 --max-model-len 512 --num-blocks 64";

fn plan(sandbox: &Sandbox, options: &str) -> serde_json::Value {
    sandbox.run(&format!("plan --stock --format json {options}")).ok().json()
}

#[test]
fn the_last_spelling_of_a_key_wins() {
    let engine =
        |options: &str| plan(&Sandbox::new(), &format!("{GAUDI} {options}"))["engine"].clone();
    assert_eq!(engine("--enable-prefix-caching --no-prefix-caching")["prefix_caching"], false);
    assert_eq!(engine("--prefix-caching=false --enable_prefix_caching")["prefix_caching"], true);
    assert_eq!(engine("--num-gpu-blocks-override 1K")["num_blocks"], 1024);
}

#[test]
fn the_environment_gives_bucket_variables_only() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("plan --format json {GAUDI}"));
    let output = command
        .envs([("VLLM_BUCKETING_STRATEGY", "lin"), ("HF_TOKEN", "secret")])
        .output()
        .unwrap();
    let plan: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(plan["env"], serde_json::json!({"VLLM_BUCKETING_STRATEGY": "lin"}));
}

#[test]
fn the_bucket_file_is_found_beside_its_script_or_given() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("deploy")).unwrap();
    sandbox
        .write("deploy/run.sh", "docker run -e VLLM_BUCKETING_FROM_FILE=/in/container/b.txt image");
    sandbox.write("deploy/b.txt", "(1, 256, 0)\n(4, 1, 16)\n");
    sandbox.write("other.txt", "(1, 256, 0)\n(2, 1, 8)\n");
    let decode = |options: &str| {
        plan(&sandbox, &format!("{GAUDI} {options}"))["buckets"]["decode"].to_string()
    };
    assert_eq!(decode("--env-file deploy/run.sh"), "[[4,1,16]]");
    assert_eq!(decode("--env-file deploy/run.sh --bucket-file other.txt"), "[[2,1,8]]");
    assert_eq!(decode("--bucket-file other.txt"), "[[2,1,8]]");
}

#[test]
fn the_shell_that_export_prints_reads_back() {
    for (engine, more) in [
        (GAUDI, ""),
        (
            "--runner tpu --data-parallel-size 2",
            r#"--compilation-sizes 96,160 --additional-config '{"a": "$b"}'"#,
        ),
        ("--runner vllm --max-num-seqs 8", "--cudagraph-capture-sizes 3 8 12"),
        ("--runner sglang", "--decode-max-bs 20 --prefill-max-bs 100"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("plan -o plan.json {engine} {more}")).ok();
        let bucket_file = if engine == GAUDI { "-o buckets.txt" } else { "" };
        sandbox
            .write("run.sh", sandbox.run(&format!("export plan.json {bucket_file}")).ok().stdout);
        let planned: serde_json::Value = serde_json::from_str(&sandbox.read("plan.json")).unwrap();
        assert_eq!(
            plan(&sandbox, &format!("{engine} --env-file run.sh"))["buckets"],
            planned["buckets"],
            "{engine}"
        );
    }
}
