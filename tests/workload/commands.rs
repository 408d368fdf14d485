use std::fs;

use crate::support::Sandbox;
use crate::{halves, read, sample, series};

const CASE_7: &str =
    "--max-num-batched-tokens 512 --max-num-seqs 16 --max-model-len 4096 --num-blocks 25";

#[test]
fn replay_writes_the_step_table_and_states_its_assumption() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run_with_input(&format!("replay - {CASE_7}"), sample("made_up.jsonl").as_bytes())
        .ok();
    assert_eq!(run.stdout, sample("7_made_up.steps.csv.gz"));
    assert!(run.stderr.contains("10000 us plus 50 us a token"), "{run:?}");

    sandbox.write("two.csv", "time_s,isl,osl\n0,10,1\n1,20,2\n");
    let run = sandbox.run("replay two.csv --stretch 0.25 --step-us 7 --token-us 1").ok();
    assert!(run.stdout.ends_with("\n1,250000,20,1,20,0,0,20:0\n2,250027,1,1,0,1,1,\n"), "{run:?}");
}

#[test]
fn a_refusal_names_the_file_and_leaves_the_output_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", "old");
    sandbox.write("bad.csv", "time_s,isl,osl\n0,10,1\n1,ten,2\n");
    sandbox.write("good.csv", "time_s,isl,osl\n0,10,1\n");
    sandbox.write("stats.jsonl", sample("tpu_stats.jsonl"));
    for (args, parts) in [
        ("replay bad.csv", &["bad.csv: line 3: isl \"ten\""][..]),
        ("replay stats.jsonl", &["stats.jsonl", "steps, not requests"]),
        ("replay good.csv --data-parallel-size 2", &["one rank"]),
        ("replay good.csv --stretch -1", &["--stretch"]),
        ("replay good.csv --rate nan", &["--rate"]),
        ("replay good.csv --first-row 1", &["only 1 requests"]),
        ("histogram --workload good.csv missing.csv", &["missing.csv"]),
        ("histogram", &["--workload"]),
    ] {
        sandbox.run(&format!("{args} -o out.csv")).refused(parts);
    }
    assert_eq!(sandbox.read("out.csv"), "old");
}

#[test]
fn saved_histograms_add_up_like_their_logs() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", sample("7_made_up.steps.csv.gz"));
    sandbox.write("b.log", sample("vllm_iterations.log"));
    sandbox.run("histogram --workload a.csv -o a.json.gz").ok();
    sandbox.run("histogram --workload b.log -o b.hist").ok();
    sandbox.run("histogram --workload b.hist --workload a.json.gz -o merged.json").ok();
    let direct = sandbox.run("histogram --workload a.csv b.log --format json").ok();
    assert_eq!(sandbox.read("merged.json"), direct.stdout);

    let table = sandbox.run("histogram --workload b.log").ok().stdout;
    let tokens: Vec<&str> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(tokens, ["tokens", "4", "13", "13", "1313", "1313"]);
}

#[test]
fn a_folder_of_per_step_files_is_one_source_in_name_order() {
    let sandbox = Sandbox::new();
    let stats = sample("tpu_stats.jsonl");
    for (index, line) in stats.lines().enumerate() {
        let folder = ["run/prefill_heavy", "run/decode_only"][index.min(1)];
        fs::create_dir_all(sandbox.path(folder)).unwrap();
        sandbox.write(
            &format!("{folder}/batch_composition_stats_2026_03_09_10_00_0{index}_0.json"),
            line,
        );
    }
    sandbox.write("run/decode_only/host.xplane.pb", [0, 1, 2]);
    let counted = || read(sandbox.run("histogram --workload run --format json").ok().stdout, "").0;
    assert_eq!(counted(), read(&stats, "").0);
    sandbox.write("run/all_batches_stats_2026.jsonl", stats.repeat(2));
    assert_eq!(halves(&counted(), "tokens"), [4, 4, 0]);
}

#[test]
fn a_folder_of_logs_is_a_source_for_each() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("logs")).unwrap();
    sandbox.run("histogram --workload logs").refused(&["logs", "no files"]);
    sandbox.write("logs/.DS_Store", [0]);
    sandbox.write("logs/a.csv", "step,tokens\n0,1\n1,2\n");
    sandbox.write("logs/b.csv", "step,tokens\n0,1\n1,2\n");
    let histogram = read(sandbox.run("histogram --workload logs --format json").ok().stdout, "").0;
    assert_eq!(series(&histogram, "tokens"), "1 x2; 2 x2");
    assert_eq!(histogram.series["tokens"].values().map(|n| n.earlier).collect::<Vec<_>>(), [2, 0]);
}

#[test]
fn a_saved_histogram_gives_the_fit_of_its_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("long.csv", "time_s,isl,osl\n0,3000,2\n1,2500,2\n2,3000,2\n3,2500,2\n");
    for settings in [
        "--runner sglang",
        "--runner sglang --prefill-bs 512,3072",
        "--runner tpu --performance-mode throughput",
    ] {
        sandbox.run(&format!("histogram {settings} --workload long.csv -o saved.json")).ok();
        let saved = read(sandbox.read("saved.json"), "").0;
        assert_eq!(series(&saved, "prefill_tokens"), "2500 x2; 3000 x2", "{settings}");
        let fit = |file| sandbox.run(&format!("fit {settings} --workload {file} --format json"));
        assert_eq!(fit("saved.json").ok().stdout, fit("long.csv").ok().stdout, "{settings}");
    }
}

#[test]
fn a_run_that_is_killed_while_writing_leaves_the_old_output() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", "old");
    sandbox.write("endless.csv", format!("isl,osl\n{}", "1,16000000\n".repeat(1000)));
    let mut child =
        sandbox.command("replay endless.csv --concurrency 1 -o out.csv").spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    child.kill().unwrap();
    assert!(!matches!(child.wait().unwrap().code(), Some(0 | 2)), "it ended by itself");
    assert_eq!(sandbox.read("out.csv"), "old");
}
