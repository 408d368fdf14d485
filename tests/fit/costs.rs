//! Measured costs.

use serde_json::json;

use crate::support::Sandbox;
use crate::{GAUDI, fitted, number, with_requests};

#[test]
fn times_are_interpolated_and_need_not_rise() {
    let sandbox = Sandbox::new();
    sandbox.write("sizes.csv", "size,count\n2,1\n130,10\n");
    sandbox.write("cost.csv", "tokens,ms\n8,4\n128,10\n136,14\n144,11\n256,20\n");
    let args = "--runner vllm --max-num-seqs 256 --workload sizes.csv --cost cost.csv";
    let (plan, _) = fitted(&sandbox, &format!("{args} --hedge 0 --align 8"));
    assert_eq!(plan["buckets"]["tokens"], json!([8, 144, 256, 512]));
    let score = &sandbox.run(&format!("score plan.json {args} --format json")).ok().json()[0];
    assert_eq!((number(&score["cost"]), number(&score["waste"])), (114.0, 0.0));

    sandbox.write("sizes.csv", "size,count\n384,1\n");
    let score = &sandbox.run(&format!("score plan.json {args} --format json")).ok().json()[0];
    assert!((number(&score["waste"]) - (40.0 / 30.0 - 1.0)).abs() < 1e-12);
}

#[test]
fn measured_shapes_move_graphs_to_the_costly_phase() {
    let sandbox = with_requests();
    let decode_buckets = |prompt_ms: f64, decode_ms: f64| {
        let rows = [("prompt", "1,128,0", prompt_ms), ("prompt", "1,2048,8", 9.0 * prompt_ms)];
        let rows = rows
            .into_iter()
            .chain([("decode", "1,1,4", decode_ms), ("decode", "64,1,1024", 9.0 * decode_ms)]);
        let rows: String =
            rows.map(|(phase, shape, ms)| format!("{phase},{shape},{ms}\n")).collect();
        sandbox.write("cost.csv", "phase,batch,query,blocks,ms\n".to_owned() + &rows);
        let (plan, _) = fitted(
            &sandbox,
            &format!("{GAUDI} --workload requests.csv --cost cost.csv --max-graphs 40"),
        );
        plan["buckets"]["decode"].as_array().unwrap().len()
    };
    assert!(decode_buckets(1.0, 100.0) > 2 * decode_buckets(1000.0, 1.0));
}

#[test]
fn a_bad_table_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    let cases: [(&str, &[&str]); 7] = [
        ("", &["cost.csv", "tokens,ms"]),
        ("tokens,ms\n", &["no measured row"]),
        ("tokens,ms\n1,2\n8,\n", &["line 3", "fill in"]),
        ("tokens,ms\n1,-2\n", &["line 2", "above 0"]),
        ("tokens,ms\n0,2\n", &["line 2", "at least 1"]),
        ("phase,batch,query,blocks,ms\nwarm,1,1,1,2\n", &["line 2", "prompt or decode"]),
        ("phase,batch,query,blocks,ms\nprompt,1,128,0,2\ndecode,1,1,1,2\n", &["is for gaudi"]),
    ];
    for (table, parts) in cases {
        sandbox.write("cost.csv", table);
        sandbox.run("fit --runner vllm --cost cost.csv").refused(parts);
    }
}
