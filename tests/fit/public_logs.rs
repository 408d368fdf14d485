//! Plans fitted on the first half of each long log, and judged on the second by the independent `score.py`.
//! Run with `--nocapture` for the figures in docs/benchmarks.md.

use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Sandbox, public_data};
use crate::{fitted, number};

const LOGS: [&str; 4] = ["azure_code", "azure_conv", "mooncake_conversation", "mooncake_synthetic"];

/// One log, split into `train.csv` and `test.csv`.
struct Log {
    name: &'static str,
    sandbox: Sandbox,
    engine: String,
}

fn path(name: &str) -> String {
    public_data(name).canonicalize().unwrap().display().to_string()
}

impl Log {
    fn all() -> [Self; 4] {
        LOGS.map(|name| {
            let settings: Value = serde_json::from_slice(
                &std::fs::read(path(&format!("steps/long/{name}.json"))).unwrap(),
            )
            .unwrap();
            let keys =
                ["max_num_seqs", "max_num_batched_tokens", "max_model_len", "prefix_caching"];
            let flags = keys
                .iter()
                .map(|key| format!("--{}={}", key.replace('_', "-"), settings[key]))
                .join(" ");
            let engine = format!("{flags} --num-blocks {}", settings["num_blocks_with_null_block"]);
            let log = Self { name, sandbox: Sandbox::new(), engine };
            log.yardstick(&["split", &path(&format!("steps/long/{name}.steps.csv.gz")), "."]);
            log
        })
    }

    fn yardstick(&self, args: &[&str]) -> Value {
        let run = Command::new("python3")
            .arg(path("score.py"))
            .args(args)
            .current_dir(self.sandbox.path(""))
            .output()
            .unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        serde_json::from_slice(&run.stdout).unwrap_or_default()
    }

    /// What `score.py` makes of `plan.json` on the second half. `padplan score` must agree.
    fn judged(&self, cost: Option<&str>) -> Value {
        let plan: Value = serde_json::from_str(&self.sandbox.read("plan.json")).unwrap();
        let theirs = if plan["runner"] == "gaudi" {
            self.sandbox.run("export plan.json -o buckets.txt").ok();
            self.yardstick(&[
                "gaudi",
                &path(&format!("steps/long/{}.json", self.name)),
                "buckets.txt",
                "test.csv",
            ])
        } else {
            let rungs = plan["buckets"]["tokens"].as_array().unwrap().iter().join(",");
            self.yardstick(&["ladder", &rungs, "test.csv"].into_iter().chain(cost).collect_vec())
        };
        let ours = |flags: &str| {
            self.sandbox
                .run(&format!("score plan.json --workload test.csv --format json {flags}"))
                .ok()
                .json()[0]
                .take()
        };
        let mut ours_with_time = ours("");
        if let Some(table) = cost {
            ours_with_time["ms"] = ours(&format!("--cost {table}"))["cost"].take();
        }
        for key in ["graphs", "waste", "missed_steps", "blowup", "ms"]
            .into_iter()
            .filter(|&key| theirs.get(key).is_some())
        {
            assert!(
                (number(&ours_with_time[key]) - number(&theirs[key])).abs()
                    <= 1e-9 * number(&theirs[key]),
                "{ours_with_time} {theirs}"
            );
        }
        theirs
    }

    fn stock(&self, runner: &str, cost: Option<&str>) -> Value {
        self.sandbox
            .run(&format!("plan --stock --runner {runner} {} -o plan.json", self.engine))
            .ok();
        self.judged(cost)
    }

    /// The judgement of a fit, with its summary under `summary`.
    fn fit(&self, runner: &str, flags: &str, cost: Option<&str>) -> Value {
        let (_, summary) = fitted(
            &self.sandbox,
            &format!("--runner {runner} {} --workload train.csv {flags}", self.engine),
        );
        let mut judged = self.judged(cost);
        assert!(number(&summary["blowup"]) <= 4.0);
        for fault in ["gaps", "never_warmed"] {
            assert!(judged.get(fault).is_none_or(|count| count == 0), "{judged}");
        }
        judged["summary"] = summary;
        judged
    }

    /// How many times less waste than `stock`.
    fn gain(&self, runner: &str, stock: &Value, graphs: u64) -> f64 {
        let fit = self.fit(runner, &format!("--max-graphs {graphs}"), None);
        assert!(number(&fit["graphs"]) <= graphs as f64);
        let percent = |share: &Value| 100.0 * number(share);
        println!(
            "{} {runner}: stock {} graphs {:.2}%; fitted {} graphs {:.2}%, {:.2}x; in-sample {:.2}%, bound {:.2}%",
            self.name,
            stock["graphs"],
            percent(&stock["waste"]),
            fit["graphs"],
            percent(&fit["waste"]),
            number(&stock["waste"]) / number(&fit["waste"]),
            percent(&fit["summary"]["waste"]),
            percent(&fit["summary"]["lower_bound"]),
        );
        number(&stock["waste"]) / number(&fit["waste"])
    }
}

/// The gains on each log at stock's count divided by each of `shares`.
fn gains<const N: usize>(runner: &str, shares: [u64; N]) -> [Vec<f64>; N] {
    let logs = Log::all().map(|log| (log.stock(runner, None), log));
    shares.map(|share| {
        logs.iter()
            .map(|(stock, log)| log.gain(runner, stock, stock["graphs"].as_u64().unwrap() / share))
            .collect()
    })
}

#[track_caller]
fn assert_reaches(gains: &[f64], each: f64, geometric_mean: f64) {
    let mean = gains.iter().product::<f64>().powf(1.0 / gains.len() as f64);
    println!("geometric mean {mean:.2}x");
    assert!(gains.iter().all(|&gain| gain >= each) && mean >= geometric_mean, "{gains:?}");
}

#[test]
#[ignore = "needs PADPLAN_DATA"]
fn gaudi() {
    let [all, quarter, sixth] = gains("gaudi", [1, 4, 6]);
    assert_reaches(&all, 3.0, 4.5);
    assert_reaches(&quarter, 1.0, 1.0);
    assert_reaches(&sixth, 1.0, 1.0);
}

#[test]
#[ignore = "needs PADPLAN_DATA"]
fn vllm() {
    let [all, third] = gains("vllm", [1, 3]);
    assert_reaches(&all, 3.0, 3.0);
    assert_reaches(&third, 1.0, 1.0);
}

#[test]
#[ignore = "needs PADPLAN_DATA"]
fn tpu() {
    assert_reaches(&gains("tpu", [1])[0], 1.0, 1.4);
}

#[test]
#[ignore = "needs PADPLAN_DATA"]
fn tpu_with_measured_times() {
    let table = path("costs/a100_llama3_8b.csv");
    for log in Log::all() {
        let stock = log.stock("tpu", Some(&table));
        let saved = 1.0
            - number(&log.fit("tpu", &format!("--cost {table}"), Some(&table))["ms"])
                / number(&stock["ms"]);
        println!("{} tpu: {:.1}% less time", log.name, 100.0 * saved);
        assert!(
            saved >= if log.name == "azure_conv" { 0.08 } else { 0.0 },
            "{}: {saved}",
            log.name
        );
    }
}

#[test]
#[ignore = "needs PADPLAN_DATA"]
fn gaudi_on_other_slices_and_engines() {
    let cases = [
        (
            "azure_conv.csv",
            [64, 4096, 8192, 2048],
            "--stretch 0.7 --first-row 8000 --row-count 6000",
        ),
        ("azure_code.csv", [32, 2048, 8192, 1000], "--stretch 2"),
        ("azure_conv.csv", [512, 16384, 32768, 20000], "--stretch 0.4 --row-count 12000"),
        (
            "mooncake_conversation.jsonl",
            [128, 2048, 65536, 6000],
            "--stretch 4 --first-row 5000 --row-count 2000",
        ),
        ("mooncake_synthetic.jsonl", [64, 16384, 131072, 12000], "--stretch 3 --first-row 2000"),
    ];
    for (trace, [seqs, budget, length, blocks], slice) in cases {
        let engine = format!(
            "--max-num-seqs {seqs} --max-num-batched-tokens {budget} --max-model-len {length} --num-blocks {blocks}"
        );
        let workload = path(&format!("traces/{trace}"));
        let (_, summary) = fitted(
            &Sandbox::new(),
            &format!("--runner gaudi {engine} --workload {workload} {slice}"),
        );
        let gain = number(&summary["trial"]["stock"]["waste"])
            / number(&summary["trial"]["fitted"]["waste"]);
        println!("{trace} {engine}: {gain:.2}x");
        assert!(gain >= 2.0, "{trace} {engine}: {gain}");
    }
}

/// One engine for all four traces, so that each plan can serve each of them.
#[test]
#[ignore = "needs PADPLAN_DATA"]
fn a_plan_on_other_traffic_stays_covered_and_wastes_more() {
    let engine = "--max-num-batched-tokens 8192 --max-model-len 131072 --num-blocks 8193 --no-prefix-caching";
    let traces = [
        ("azure_code.csv", 1),
        ("azure_conv.csv", 1),
        ("mooncake_conversation.jsonl", 3),
        ("mooncake_synthetic.jsonl", 4),
    ];
    let sandbox = Sandbox::new();
    for (name, (trace, stretch)) in LOGS.iter().zip(traces) {
        let trace = path(&format!("traces/{trace}"));
        sandbox
            .run(&format!(
                "histogram {engine} --workload {trace} --stretch {stretch} -o {name}.json"
            ))
            .ok();
        sandbox
            .run(&format!("fit --runner gaudi {engine} --workload {name}.json -o {name}.yaml"))
            .ok();
    }
    let [workloads, plans] =
        ["json", "yaml"].map(|end| LOGS.iter().map(|name| format!("{name}.{end}")).join(" "));
    sandbox.run(&format!("fit --runner gaudi {engine} --workload {workloads} -o all.yaml")).ok();
    for (own, name) in LOGS.iter().enumerate() {
        let scores = sandbox
            .run(&format!("score {plans} all.yaml --workload {name}.json --format json"))
            .ok()
            .json();
        let scores = scores.as_array().unwrap();
        let cells = scores
            .iter()
            .map(|score| format!("{} {:.1}%", score["name"], 100.0 * number(&score["waste"])));
        println!("on {name}: {}", cells.format(", "));
        for score in &scores[..=LOGS.len()] {
            assert!(
                score["missed_steps"] == 0
                    && number(&score["waste"]) >= number(&scores[own]["waste"]),
                "{score}"
            );
        }
    }
}
