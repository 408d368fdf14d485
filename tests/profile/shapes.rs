//! `profile shapes`, and the loop from its cost table back to `fit`.

use serde_json::{Value, json};

use crate::support::Sandbox;

const GAUDI: &str = "--runner gaudi --max-model-len 4096 --num-blocks 2048";
const REQUESTS: &str = include_str!("../../examples/requests.csv");

fn planned(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("requests.csv", REQUESTS);
    sandbox.run(&format!("plan {settings} -o plan.json")).ok();
    sandbox
}

fn listed(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    let run = sandbox.run(&format!("profile shapes plan.json {options} --format json")).ok();
    run.json().as_array().unwrap().clone()
}

#[test]
fn without_a_workload_it_lists_the_profile_run_with_gaudis_variables() {
    for settings in [GAUDI.to_owned(), format!("{GAUDI} --stock")] {
        let sandbox = planned(&settings);
        let plan: Value = serde_json::from_str(&sandbox.read("plan.json")).unwrap();
        let shapes = listed(&sandbox, "");
        for step in plan["profile_run"].as_array().unwrap() {
            assert!(
                shapes.iter().any(|s| s["phase"] == step["phase"] && s["shape"] == step["shape"])
            );
        }
        assert!(shapes.iter().any(|listed| listed["phase"] == "decode"));
        for listed in shapes {
            let [batch, query, blocks] = [0, 1, 2].map(|axis| &listed["shape"][axis]);
            let env = match listed["phase"].as_str().unwrap() {
                "prompt" => json!({"VLLM_PROFILE_PROMPT": format!("{batch},{query},{blocks}")}),
                _ => json!({"VLLM_PROFILE_DECODE": format!("{batch},{blocks}")}),
            };
            assert_eq!(listed["env"], env);
            assert_eq!(listed["reasons"], json!(["peak_memory"]));
            assert!(listed["cost_share"].is_null());
        }
    }
}

#[test]
fn buckets_are_ranked_by_cost_and_not_by_steps() {
    use padplan::histogram::{Counts, Observation};
    use padplan::profile::{Reason, ShapeChoice, shapes};
    use padplan::{Histogram, Plan, Runner, Settings};

    let plan = Plan::stock(&Settings::new(Runner::Vllm)).unwrap();
    let mut workload = Histogram::default();
    // Padded, these cost 100, 640 and 256; the last has no bucket.
    let sizes = [(1, 100), (60, 10), (250, 1), (2000, 7)].map(|(size, unordered)| {
        (Observation::of(size), Counts { unordered, ..Counts::default() })
    });
    workload.series.insert(Histogram::TOKENS.into(), sizes.into());
    let rows = |choice| {
        let list = shapes(&plan, Some(&workload), &choice).unwrap();
        assert_eq!(list.missed_steps, 7);
        let rows = list.shapes.into_iter();
        rows.map(|s| (s.shape.size().unwrap(), s.reasons[0], s.cost_share.unwrap()))
            .collect::<Vec<_>>()
    };
    let (first, second) = ((64, Reason::Cost, 640.0 / 996.0), (256, Reason::Cost, 256.0 / 996.0));
    let peak = (512, Reason::PeakMemory, 0.0);
    assert_eq!(rows(ShapeChoice::default()), [first, second, peak]);
    assert_eq!(rows(ShapeChoice { top: 1, ..ShapeChoice::default() }), [first, peak]);
    assert_eq!(rows(ShapeChoice { share: 0.5, ..ShapeChoice::default() }), [first, peak]);
}

#[test]
fn a_filled_cost_table_feeds_fit_and_is_never_replaced() {
    for (settings, header) in [
        (GAUDI, "phase,batch,query,blocks,ms"),
        ("--runner vllm", "tokens,ms"),
        ("--runner sglang", "tokens,ms"),
        ("--runner tpu --max-model-len 4096", "tokens,ms"),
    ] {
        let sandbox = planned(&format!("{settings} --stock"));
        let write = "profile shapes plan.json --workload requests.csv --cost-table costs.csv";
        let fit =
            format!("fit {settings} --workload requests.csv --row-count 200 --cost costs.csv");
        sandbox.run("profile shapes plan.json --cost-table costs.csv").ok();
        assert!(sandbox.run(write).ok().stdout.contains("These shapes carry "));
        sandbox.run(&fit).refused(&["line 2", "ms is empty"]);

        let empty = sandbox.read("costs.csv");
        assert_eq!(empty.lines().next(), Some(header));
        let filled = empty.replace(",\n", ",12.5\n");
        sandbox.write("costs.csv", &filled);
        assert!(sandbox.run(&fit).ok().stderr.contains("measured milliseconds"));
        sandbox.run(write).refused(&["costs.csv exists"]);
        assert_eq!(sandbox.read("costs.csv"), filled);
    }
}

#[test]
fn a_token_table_spans_the_ladder() {
    let run = planned("--runner vllm").run("profile shapes plan.json --cost-table -").ok();
    assert_eq!(run.stdout, "tokens,ms\n1,\n2,\n4,\n8,\n16,\n32,\n64,\n128,\n256,\n512,\n");
}
