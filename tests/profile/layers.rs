use std::fs;

use itertools::Itertools;

use crate::sandbox;
use crate::support::fixture;

const LAYERS: &str = "profile layers --json-trace layers.json --phase prefill";

#[test]
fn every_golden_table_matches() {
    let (sandbox, folder) = (sandbox(), fixture("golden/layerwise"));
    let mut tables = 0;
    for entry in fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let Some((profile, phase, table, "txt")) = name.split('.').collect_tuple() else {
            continue;
        };
        sandbox.write("p.json", fs::read(folder.join(format!("{profile}.json"))).unwrap());
        let run = sandbox
            .run(&format!("profile layers --json-trace p.json --phase {phase} --table {table}"));
        assert_eq!(run.ok().stdout, fs::read_to_string(folder.join(&name)).unwrap(), "{name}");
        tables += 1;
    }
    assert_eq!(tables, 14);
}

#[test]
fn depth_and_top_choose_rows() {
    let names = |options: &str| {
        let rows = sandbox().run(&format!("{LAYERS} --format json {options}")).ok().json();
        let rows = rows.as_array().unwrap().iter();
        rows.map(|row| format!("{}{}", row["depth"], row["name"].as_str().unwrap())).join(" ")
    };
    assert_eq!(names("--depth 0"), "0GeneratedModel 0Sampler");
    assert_eq!(names("--top 1"), "0GeneratedModel 1DecoderLayer 2MLP 3matmul_kernel");
    assert_eq!(
        names("--top 2 --depth 1 --table model"),
        "0GeneratedModel 1DecoderLayer 1Embedding 0Sampler"
    );
}

#[test]
fn an_unknown_phase_lists_those_of_the_file() {
    let sandbox = sandbox();
    sandbox.write("p.json", fs::read(fixture("golden/layerwise/dense.json")).unwrap());
    for phase in ["decode_9", "context"] {
        let run = sandbox.run(&format!("profile layers --json-trace p.json --phase {phase}"));
        run.refused(&["one of: prefill, decode_1, decode_2\n"]);
    }
}

#[test]
fn a_broken_file_is_refused_and_the_output_stays() {
    let sandbox = sandbox();
    let whole = sandbox.read("layers.json");
    let level = r#"[{"entry": {"name": "", "cuda_time_us": 1, "pct_cuda_time": 1}, "children": "#;
    let deep = format!(r#"{{"prefill": {{"summary_stats": {}"#, level.repeat(5000));
    sandbox.write("out.txt", "old");
    for (text, cause) in [
        ("", "empty"),
        (&whole[..whole.len() - 40], "cut off"),
        (&deep, "nested"),
        (&sandbox.read("torch.json"), "no layerwise profile"),
        (&whole.replace("1000.0", "\"fast\""), "line 3"),
    ] {
        sandbox.write("layers.json", text);
        sandbox.run(&format!("{LAYERS} -o out.txt")).refused(&["layers.json", cause]);
        assert_eq!(sandbox.read("out.txt"), "old");
    }
}
