//! Budgets, summaries, scores and refusals.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::{GAUDI, fitted, number, with_requests};

#[test]
fn the_default_budget_is_stocks_count_and_the_gain_is_held_out() {
    let sandbox = with_requests();
    let (plan, summary) = fitted(&sandbox, &format!("{GAUDI} --workload requests.csv"));
    assert!(number(&plan["graphs"]) <= number(&summary["stock_graphs"]));
    let trial = &summary["trial"];
    assert_eq!(trial["held_out"], true);
    assert!(2.0 * number(&trial["fitted"]["waste"]) < number(&trial["stock"]["waste"]), "{trial}");
    assert!(
        (0.5 * number(&summary["waste"])..=number(&summary["waste"]))
            .contains(&number(&summary["lower_bound"]))
    );
    sandbox.run("check plan.json").ok();

    let scores = sandbox.run("score plan.json --workload requests.csv --format json").ok().json();
    assert_eq!((&scores[0]["name"], &scores[1]["name"]), (&json!("plan.json"), &json!("stock")));
    assert_eq!((&scores[0]["waste"], &scores[0]["missed_steps"]), (&summary["waste"], &json!(0)));
    assert_eq!((&scores[0]["blowup"], &scores[0]["graphs"]), (&summary["blowup"], &plan["graphs"]));
}

#[test]
fn a_table_has_no_order_and_is_labelled_in_sample() {
    let sandbox = Sandbox::new();
    sandbox.write("sizes.csv", "size,count\n21,900\n77,100\n600,5\n");
    let run = sandbox
        .run("fit --runner vllm --workload sizes.csv --max-graphs 4 --hedge 0 -o plan.json")
        .ok();
    assert!(run.stderr.contains("In-sample, as the workload has no order"), "{}", run.stderr);
    let plan: Value = serde_json::from_str(&sandbox.read("plan.json")).unwrap();
    assert_eq!(plan["buckets"]["tokens"], json!([21, 77, 256, 512]));

    let scores = sandbox.run("score plan.json --workload sizes.csv --format json").ok().json();
    assert_eq!((&scores[0]["waste"], &scores[0]["missed_steps"]), (&json!(0.0), &json!(5)));
    assert!(
        (number(&scores[1]["waste"]) - (900.0 * 3.0 + 100.0 * 3.0) / (900.0 * 21.0 + 100.0 * 77.0))
            .abs()
            < 1e-12
    );
}

#[test]
fn rungs_follow_the_tiles_unless_told_otherwise() {
    let sandbox = Sandbox::new();
    sandbox.write("sizes.csv", "size,count\n130,900\n530,900\n");
    let args = "--runner vllm --max-num-seqs 1 --max-cudagraph-capture-size 700 --workload sizes.csv --hedge 0";
    assert_eq!(fitted(&sandbox, args).0["buckets"]["tokens"], json!([1, 192, 640, 700]));
    assert_eq!(
        fitted(&sandbox, &format!("{args} --align 8")).0["buckets"]["tokens"],
        json!([1, 136, 536, 700])
    );
}

#[test]
fn too_many_candidates_are_refused_and_alignment_thins_them() {
    let sandbox = Sandbox::new();
    sandbox.write("axes.yaml", "axes: {tokens: [2000000000]}");
    sandbox.run("fit --config axes.yaml --max-graphs 5").refused(&["--align", "300000"]);
    assert_eq!(
        fitted(&sandbox, "--config axes.yaml --max-graphs 5 --align 100000000").0["graphs"],
        5
    );
}

#[test]
fn traffic_that_changes_keeps_the_stock_plan() {
    let sandbox = Sandbox::new();
    let rows = (0..2000).map(|step| {
        let tokens = if step < 1000 { 3 + step % 60 } else { 400 };
        format!("{step},0,{tokens},1,{tokens},0,0,{tokens}:0\n")
    });
    let header =
        "step,time_us,tokens,requests,prefill_tokens,decode_requests,decode_blocks,prefills\n";
    sandbox.write("steps.csv", header.to_owned() + &rows.collect::<String>());
    let (plan, summary) = fitted(&sandbox, "--runner vllm --workload steps.csv");
    assert_eq!(summary["kept_stock"], true);
    assert_eq!(
        plan["buckets"],
        sandbox.run("plan --runner vllm --format json").ok().json()["buckets"]
    );
    assert_eq!(
        fitted(&sandbox, "--runner vllm --workload steps.csv --max-graphs 50").1["kept_stock"],
        false
    );
}

#[test]
fn a_bound_on_waste_takes_the_fewest_graphs() {
    let sandbox = with_requests();
    let args = "--runner vllm --workload requests.csv --hedge 0";
    let (plan, summary) = fitted(&sandbox, &format!("{args} --max-waste 5%"));
    assert!(number(&summary["waste"]) <= 0.05);
    let (_, fewer) =
        fitted(&sandbox, &format!("{args} --max-graphs {}", number(&plan["graphs"]) - 1.0));
    assert!(number(&fewer["waste"]) > 0.05);
    sandbox.run(&format!("fit {args} --max-waste 0")).refused(&["max_waste", "the least found is"]);
}

/// vllm-gaudi pull request 1160: half an hour of warm-up at 14 s a bucket.
#[test]
fn a_bound_on_warm_up_keeps_the_top_corner() {
    let sandbox = Sandbox::new();
    let engine = "--runner gaudi --max-num-seqs 21 --max-model-len 131072 --num-blocks 21505";
    let (plan, summary) = fitted(&sandbox, &format!("{engine} --max-warmup 11m --per-graph 14s"));
    assert_eq!(summary["budget"], 47);
    assert!(number(&plan["graphs"]) <= 47.0 && number(&summary["blowup"]) <= 4.0);
    assert_eq!(plan["buckets"]["decode"].as_array().unwrap().last(), Some(&json!([21, 1, 21504])));

    let stock = number(&summary["stock_graphs"]);
    sandbox.write(
        "start.log",
        format!(
            "INFO Warmup finished in {} secs, allocated 3.4 GiB of device memory\n",
            14.0 * stock
        ),
    );
    assert_eq!(
        fitted(&sandbox, &format!("{engine} --max-warmup 660 --log start.log")).1["budget"],
        47
    );
}

#[test]
fn without_a_workload_the_blow_up_is_the_least() {
    let sandbox = Sandbox::new();
    sandbox.write("axes.yaml", "axes: {batch: [300]}");
    let blowup = |rungs: &[u64]| {
        [&[0], rungs]
            .concat()
            .windows(2)
            .map(|pair| (256 + pair[1]) as f64 / (257 + pair[0]) as f64)
            .fold(1.0, f64::max)
    };
    let least = (1..300)
        .array_combinations()
        .map(|[a, b]| blowup(&[a, b, 300]))
        .fold(f64::INFINITY, f64::min);
    let (_, summary) = fitted(&sandbox, "--config axes.yaml --max-graphs 3");
    assert!((number(&summary["blowup"]) - least).abs() < 1e-9, "{summary} against {least}");
}

#[test]
fn logs_that_bound_an_axis_give_a_range() {
    let sandbox = with_requests();
    let (plan, summary) = fitted(
        &sandbox,
        &format!("{GAUDI} -e VLLM_CONTIGUOUS_PA=1 --workload requests.csv --max-graphs 60"),
    );
    let score = &summary["trial"]["fitted"];
    assert!(
        number(&score["waste_range"][0]) < number(&score["waste"])
            && number(&score["waste"]) < number(&score["waste_range"][1])
    );
    assert!(number(&plan["graphs"]) <= 60.0);

    // 40 tokens on two ranks that ran at 64: the busiest had 20 to 32, so 40 to 64 were needed.
    let stats = r#"{"batch_id": 1, "total_num_scheduled_tokens": 40, "num_prefill_tokens": 0, "num_decode_tokens": 40, "padded_total_num_scheduled_tokens": 64, "num_reqs": 40}"#;
    sandbox.write("stats.jsonl", format!("{stats}\n"));
    let scores = sandbox
        .run("score --runner tpu --data-parallel-size 2 --workload stats.jsonl --format json")
        .ok()
        .json();
    assert_eq!(scores[0]["waste_range"], json!([0.0, 0.6]));
}

#[test]
fn tpu_ranks_in_processes_of_their_own_pad_by_themselves() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", "time_ms,input_tokens,output_tokens\n0,64,1\n0,24,1\n");
    let score = |multiprocess| {
        let args = format!(
            "--runner tpu -dp 2 -e TPU_MULTIPROCESS_DP={multiprocess} --workload trace.csv"
        );
        sandbox.run(&format!("score {args} --format json")).ok().json()[0].take()
    };
    assert_eq!((&score(1)["steps"], &score(1)["cost"]), (&json!(2), &json!(64.0 + 32.0)));
    assert_eq!((&score(0)["steps"], &score(0)["cost"]), (&json!(1), &json!(128.0)));
}

#[test]
fn merged_prefill_names_the_budget_that_can_be_fitted() {
    let sandbox = Sandbox::new();
    let engine = "--runner gaudi --max-model-len 8192 --num-blocks 4096 -e VLLM_MERGED_PREFILL=1";
    sandbox
        .run(&format!("fit {engine} --max-num-batched-tokens 8192"))
        .refused(&["(1, 1, 64)", "max_num_batched_tokens to 3968"]);
    assert!(
        number(&fitted(&sandbox, &format!("{engine} --max-num-batched-tokens 3968")).1["blowup"])
            <= 4.0
    );
}

#[test]
fn the_curve_falls_and_marks_stock() {
    let sandbox = with_requests();
    let curve =
        sandbox.run("curve --runner vllm --workload requests.csv --format json").ok().json();
    let points = curve["points"].as_array().unwrap();
    assert!(points.len() >= 8 && points.is_sorted_by_key(|point| point["graphs"].as_u64()));
    assert!(number(&points[0]["waste"]) > number(&curve["stock"]["waste"]));
    assert!(number(&points[points.len() - 1]["waste"]) < number(&curve["stock"]["waste"]));
    assert!(
        sandbox
            .run("score --runner vllm --workload requests.csv")
            .ok()
            .stdout
            .contains("Waste against graphs")
    );
}

#[test]
fn refusals_name_the_cause_and_leave_the_output() {
    let sandbox = with_requests();
    sandbox.write("plan.yaml", "old");
    sandbox.write("sizes.csv", "size,count\n21,900\n");
    let cases: [(&str, &[&str]); 9] = [
        ("--workload requests.csv --max-graphs 3", &["budget of 3", "the smallest that works is"]),
        ("--workload sizes.csv", &["sizes.csv", "gaudi"]),
        ("--max-waste 10%", &["workload is needed"]),
        ("--max-waste 10", &["--max-waste", "10%"]),
        ("--max-warmup 10m", &["--per-graph"]),
        ("--max-warmup soon --per-graph 1s", &["--max-warmup", "10m"]),
        ("--max-blowup 0.5", &["max_blowup", "at least 1"]),
        ("--align 0", &["align"]),
        ("--max-graphs 9 --max-waste 1%", &["cannot be used with"]),
    ];
    for (args, parts) in cases {
        sandbox.run(&format!("fit {GAUDI} {args} -o plan.yaml")).refused(parts);
    }
    sandbox.run("fit --runner tpu --data-parallel-size 3 -o plan.yaml").refused(&["power of two"]);
    assert_eq!(sandbox.read("plan.yaml"), "old");
}

#[test]
fn steps_without_drafts_keep_the_blow_up_bound_under_contiguous_paged_attention() {
    let sandbox = Sandbox::new();
    sandbox.write("few.csv", "time_s,isl,osl\n0,900,40\n0,300,90\n1,2000,30\n");
    for ranks in [1, 2] {
        let run = sandbox.run(&format!(
            "fit --runner gaudi --max-num-seqs 200 --max-model-len 4096 --num-blocks 20000 \
             --num-speculative-tokens 7 --data-parallel-size {ranks} -e VLLM_CONTIGUOUS_PA=1 \
             --workload few.csv --max-graphs 60 -o plan.yaml --summary -"
        ));
        let blowup = run.ok().json()["blowup"].as_f64().unwrap();
        assert!(blowup <= 4.0, "{blowup} on {ranks} ranks");
    }
}
