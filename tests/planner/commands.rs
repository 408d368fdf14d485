//! `plan`, `lookup`, `warmup`, `check` and `export`, as a user runs them.

use std::process::Stdio;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::Sandbox;

const GAUDI: &str = "--runner gaudi --max-model-len 8192 --num-blocks 4096";
const DOCKER: &str = "docker run --rm \\
    --env VLLM_DECODE_BLOCK_BUCKET_MAX=2048 --env VLLM_PROMPT_BS_BUCKET_STEP=128 \\
    --env VLLM_PROMPT_BS_BUCKET_MAX=256 vllm-gaudi:latest \\
    vllm serve some/model --max-num-batched-tokens 262144 --max-model-len 65536\n";

fn with_plan(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("plan {settings} -o plan.yaml")).ok();
    sandbox
}

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().join(" ")
}

#[test]
fn a_docker_script_gives_a_plan_under_exp_and_lin() {
    let sandbox = Sandbox::new();
    sandbox.write("launch.sh", DOCKER);
    let plan = "plan --env-file launch.sh --num-blocks 8192";
    let verdicts = |notes: &str| {
        ["DECODE_BLOCK_BUCKET_MAX", "PROMPT_BS_BUCKET_STEP", "PROMPT_BS_BUCKET_MAX"].map(|name| {
            let row = notes.lines().find(|row| row.starts_with(&format!("VLLM_{name}"))).unwrap();
            row.split_whitespace().skip(2).take(2).join(" ")
        })
    };
    let exp = sandbox.run(&format!("{plan} -o exp.yaml")).ok();
    assert_eq!(
        verdicts(&exp.stderr),
        ["launch.sh:2 ignored:", "launch.sh:2 ignored:", "launch.sh:3 used"]
    );
    sandbox.run("check exp.yaml").ok();

    let lin = format!("{plan} -e VLLM_BUCKETING_STRATEGY=lin");
    let stock = sandbox.run(&format!("{lin} --stock")).ok();
    assert!(stock.stdout.contains("prompt  1042449"), "{}", stock.stdout);
    assert_eq!(
        verdicts(&stock.stderr),
        ["launch.sh:2 used", "launch.sh:2 used", "launch.sh:3 used"]
    );
    assert!(sandbox.run(&lin).ok().stdout.starts_with("gaudi, covered"));
}

#[test]
fn bad_input_names_its_cause_and_place_and_keeps_the_old_output() {
    let sandbox = with_plan(GAUDI);
    let old = sandbox.read("plan.yaml");
    let files = [
        ("negative.env", "A=1\nVLLM_DECODE_BS_BUCKET_MIN=-1"),
        ("zero.env", "VLLM_BUCKETING_STRATEGY=lin\nVLLM_DECODE_BS_BUCKET_STEP=0"),
        ("unused.env", "VLLM_DECODE_BS_BUCKET_STEP=0"),
        ("order.env", "VLLM_DECODE_BS_BUCKET_MAX=8\nVLLM_DECODE_BS_BUCKET_MIN=16"),
        ("broken.sh", "export A=1\nexport B=\"2\n"),
        ("misspelt.yaml", "engine:\n  max_num_seq: 4"),
        ("buckets.txt", "(1, 128, 0)\n(4, 1, 64.5)"),
        ("newer.yaml", &old.replace("format: 1", "format: 2\nnew_key: 1")),
        ("edited.yaml", &old.replace("[1, 128, 0]", "[1, -128, 0]")),
    ];
    files.iter().for_each(|(name, text)| sandbox.write(name, text));
    let cases: [(&str, &[&str]); 13] = [
        ("--max-num-seqs -4", &["--max-num-seqs", "-4"]),
        ("--max-num-seqs 99999999999999999999", &["--max-num-seqs", "2147483647"]),
        ("--block-size 0", &["--block-size", "at least 1"]),
        ("--env-file negative.env", &["VLLM_DECODE_BS_BUCKET_MIN", "-1", "negative.env:2"]),
        ("--env-file zero.env", &["VLLM_DECODE_BS_BUCKET_STEP", "at least 1", "zero.env:2"]),
        ("--env-file unused.env", &["VLLM_DECODE_BS_BUCKET_STEP", "unused.env:1"]),
        ("--env-file order.env", &["minimum 16 is above", "order.env:2"]),
        ("--env-file broken.sh", &["broken.sh", "2"]),
        ("--config misspelt.yaml", &["misspelt.yaml", "max_num_seq", "line 2"]),
        ("--bucket-file buckets.txt", &["buckets.txt", "line 2", "whole number"]),
        ("newer.yaml", &["newer.yaml", "format 2", "upgrade"]),
        ("edited.yaml", &["edited.yaml", "-128", "line 14"]),
        ("missing.yaml", &["missing.yaml"]),
    ];
    for (args, parts) in cases {
        sandbox.run(&format!("plan {GAUDI} {args} -o plan.yaml")).refused(parts);
        assert_eq!(sandbox.read("plan.yaml"), old);
    }
    sandbox.run("plan --runner gaudi --max-model-len 8192").refused(&["num_blocks", "--log"]);
    sandbox.run("lookup plan.yaml tokens 3").refused(&["prompt, decode"]);
    sandbox.run("lookup plan.yaml prompt 3").refused(&["batch,query,blocks"]);
    sandbox.run("check plan.yaml --runner tpu").refused(&["a plan for gaudi"]);
}

#[test]
fn too_many_buckets_are_refused_before_they_are_built() {
    let sandbox = Sandbox::new();
    let linear =
        "--max-model-len 1000000 --max-num-batched-tokens 1000000 -e VLLM_BUCKETING_STRATEGY=lin";
    sandbox.run(&format!("plan {GAUDI} {linear}")).refused(&["limit of 4000000", "_BUCKET_STEP"]);
    sandbox.write("buckets.txt", "(1, 2, 0)\n(range(1, 9999), range(2, 9999), range(0, 9999))");
    sandbox.run(&format!("plan {GAUDI} --bucket-file buckets.txt")).refused(&["line 2", "4000000"]);
    let tpu =
        "plan --runner tpu --max-num-batched-tokens 2000000000 -e VLLM_TPU_BUCKET_PADDING_GAP=16";
    sandbox.run(tpu).refused(&["VLLM_TPU_BUCKET_PADDING_GAP", "4000000"]);
}

#[test]
fn a_log_is_compared_with_stock() {
    let sandbox = Sandbox::new();
    let stock = sandbox.run(&format!("plan {GAUDI} --stock --format json")).ok().json();
    let line = |phase: &str, skipped| {
        let buckets = stock["buckets"][phase].as_array().unwrap().iter().skip(skipped);
        let list = buckets.clone().map(|b| format!("({}, {}, {})", b[0], b[1], b[2])).join(", ");
        format!(
            "INFO Generated {} {phase} buckets [bs, query, num_blocks]: [{list}]\n",
            buckets.len()
        )
    };
    sandbox.write(
        "start.log",
        line("prompt", 0) + &line("decode", 1) + "Warmup finished in 260 secs\n",
    );
    let notes = sandbox.run(&format!("plan {GAUDI} --log start.log")).ok().stderr;
    for part in
        ["prompt buckets in the log match stock", "only stock has (1, 1, 1)", "2.0 s for each"]
    {
        assert!(notes.contains(part), "{notes}");
    }
}

#[test]
fn json_has_the_keys_that_scripts_rely_on() {
    let sandbox = with_plan(&format!("{GAUDI} --stock"));
    let run = |args: &str| sandbox.run(&format!("{args} --format json"));
    let plan = run("plan plan.yaml").ok().json();
    assert_eq!(keys(&plan), "format runner stock engine env buckets graphs warmup profile_run");
    assert_eq!(
        run("lookup plan.yaml prompt 1,412,0 1,1665,49").ok().json(),
        json!([
            {"shape": [1, 412, 0], "bucket": [1, 512, 0], "fallback": null, "served": null},
            {"shape": [1, 1665, 49], "bucket": null, "fallback": [1, 1920, 64], "served": null},
        ])
    );
    let check = run("check plan.yaml --max-model-len 4096").json();
    assert_eq!(keys(&check), "covered gaps faults unlisted beyond_limits");
    assert_eq!(keys(&check["faults"][0]), "kind reason");
    let check = run(&format!("check {GAUDI}"));
    assert_eq!((check.status, &check.json()["covered"]), (1, &json!(false)));
    assert_eq!(keys(&check.json()["gaps"][0]), "phase shape reason");
    assert_eq!(keys(&run("export plan.yaml").ok().json()), "env args unset assumes covered notes");
    let requests = json!([{"count": 1, "query_tokens": 2048, "context_tokens": 6144}]);
    let first = json!({"phase": "prompt", "shape": [1, 2048, 48], "dummy_requests": requests});
    assert_eq!(run("warmup plan.yaml").ok().json()[0], first);
    let yaml = sandbox.run("warmup plan.yaml --format yaml").ok().stdout;
    assert_eq!(serde_yaml::from_str::<Value>(&yaml).unwrap()[0], first);
}

#[test]
fn an_edited_plan_is_found_out_and_rewritten() {
    let sandbox = with_plan(GAUDI);
    let whole = sandbox.read("plan.yaml");
    sandbox.write("plan.yaml", whole.replace("    - [1, 2048, 51]\n", ""));
    let check = sandbox.run("check plan.yaml");
    assert_eq!(check.status, 1);
    assert!(
        check.stdout.contains("gap: prompt (1, 1665,") && check.stdout.contains("stale: `graphs`")
    );
    assert!(sandbox.run("export plan.yaml").ok().stderr.contains("not covered"));
    let notes = sandbox.run("plan plan.yaml -o plan.yaml").ok().stderr;
    assert!(notes.contains("added prompt (1, 2048, 51)"), "{notes}");
    assert_eq!(sandbox.read("plan.yaml"), whole);

    assert_eq!(sandbox.run("check plan.yaml --max-num-seqs 512").status, 1);
    sandbox.run("plan plan.yaml --max-num-seqs 512 -o wider.json.gz").ok();
    sandbox.run("check wider.json.gz").ok();
    sandbox.write("plan.yaml", whole.replace("[1, 2048, 51]", "[9, 2048, 51]"));
    sandbox.run("export plan.yaml -o buckets.txt").refused(&["(9, 2048, 51)", "drops it"]);
}

#[test]
fn an_export_reads_back_as_the_plan() {
    let cases = [
        format!("{GAUDI} -e VLLM_BUCKETING_STRATEGY=pad"),
        "--runner tpu --max-num-batched-tokens 64 -e VLLM_TPU_BUCKET_PADDING_GAP=4".to_owned(),
        "--runner vllm --max-cudagraph-capture-size 100".to_owned(),
        "--runner sglang --prefill-max-bs 1000".to_owned(),
    ];
    for settings in cases {
        let sandbox = with_plan(&settings);
        let file = if settings.contains("gaudi") { "-o buckets.txt" } else { "" };
        sandbox.write("export.sh", sandbox.run(&format!("export plan.yaml {file}")).ok().stdout);
        let engine = settings.split(" -e ").next().unwrap();
        let buckets = |args: String| sandbox.run(&args).ok().json()["buckets"].take();
        assert_eq!(
            buckets(format!("plan {engine} --env-file export.sh --stock --format json")),
            buckets("plan plan.yaml --format json".to_owned()),
        );
    }
}

#[test]
fn the_tpu_export_merges_into_the_users_config() {
    let sandbox = with_plan("--runner tpu --compilation-sizes 384");
    let config = r#"'{"sharding": {"a": 1}, "compilation_sizes": [8]}'"#;
    let export =
        sandbox.run(&format!("export plan.yaml --format json --additional-config {config}"));
    let merged = r#"{"sharding":{"a":1},"compilation_sizes":[384]}"#;
    assert_eq!(export.ok().json()["args"], json!(["--additional-config", merged]));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let sandbox = with_plan(&format!("{GAUDI} --stock"));
    let commands = [
        ("plan plan.yaml --stock --format yaml", 0),
        ("warmup plan.yaml --format json", 0),
        ("lookup plan.yaml prompt 1,1,1", 0),
        ("export plan.yaml -o -", 0),
        ("check plan.yaml", 1),
    ];
    for (args, status) in commands {
        let run = |stdout: Stdio| {
            let output = sandbox.command(args).stdout(stdout).output().unwrap();
            (output.status.code(), String::from_utf8(output.stderr).unwrap().contains("error"))
        };
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(run(closed.into()), (Some(status), false), "{args}");
        if let Ok(full) = std::fs::OpenOptions::new().write(true).open("/dev/full") {
            assert_eq!(run(full.into()), (Some(2), true), "{args}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_replaced_file_keeps_its_link_and_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let sandbox = Sandbox::new();
    let (file, link) = (sandbox.path("real.yaml"), sandbox.path("link.yaml"));
    sandbox.write("real.yaml", "old");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    sandbox.run("plan --runner tpu -o link.yaml").ok();
    assert!(link.is_symlink() && sandbox.read("real.yaml").contains("runner: tpu"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
