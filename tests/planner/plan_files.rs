//! Plan files and bucket files: those of format 1, and as people save them.

use std::fs;

use itertools::Itertools;
use padplan::Plan;
use serde_json::Value;

use crate::support::{Sandbox, fixture};
use crate::{assert_fault, gaps, shape};

fn saved(name: &str) -> String {
    fs::read_to_string(fixture(&format!("plans/{name}"))).unwrap()
}

/// Whether `now` has all that `then` had. Later versions may add keys.
fn keeps(now: &Value, then: &Value) -> bool {
    match then.as_object() {
        Some(entries) => entries.iter().all(|(key, value)| keeps(&now[key], value)),
        None => now == then,
    }
}

/// Never edit or regenerate these files: they stand for those that users hold.
#[test]
fn format_1_files_load_whole() {
    let names = "gaudi.yaml gaudi_file.json tpu.yaml vllm.json sglang.yaml custom.yaml";
    for name in names.split(' ') {
        let text = saved(&format!("format1/{name}"));
        let plan = Plan::from_text(&text).unwrap();
        let mut then: Value = serde_yaml::from_str(&text).unwrap();
        then.as_object_mut().unwrap().remove("format");
        assert!(keeps(&serde_json::to_value(&plan).unwrap(), &then), "{name}");
        assert!(name.starts_with(plan.runner().name()));
        assert!(plan.is_stock() || plan.check().unwrap().passed(), "{name}");
    }
}

#[test]
fn a_plan_written_by_hand_loads() {
    let plan = Plan::from_text(&saved("by_hand.yaml")).unwrap();
    assert_eq!(
        (plan.graphs(), plan.lookup("prompt", shape(1, 129, 0))),
        (3, Some(shape(1, 256, 3)))
    );
    assert_eq!(gaps(&plan, "prompt"), []);
    assert_fault(&plan, "stale", "profile_run");
}

/// `text` as editors and shells save it.
fn resaved(text: &str) -> Vec<Vec<u8>> {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', "  \n\n"),
        text.replace(", ", ","),
        format!("\u{feff}{text}"),
        text.trim_end().to_owned(),
    ];
    texts.into_iter().map(String::into_bytes).chain([utf16]).collect()
}

#[test]
fn plan_files_as_people_save_them() {
    let sandbox = Sandbox::new();
    for name in ["format1/gaudi.yaml", "format1/vllm.json"] {
        let clean = saved(name);
        let read = |bytes: &[u8]| sandbox.run_with_input("plan - --format yaml", bytes).ok().stdout;
        let titled = format!("# The plan of the chat service\n---\n{clean}").into_bytes();
        let pasted = name.ends_with("yaml").then(|| clean.replace(": ", ":\u{a0}").into_bytes());
        for variant in resaved(&clean).into_iter().chain([titled]).chain(pasted) {
            assert_eq!(read(&variant), read(clean.as_bytes()));
        }
    }
}

#[test]
fn bucket_files_as_people_save_them() {
    let sandbox = Sandbox::new();
    let read = |bytes: &[u8]| {
        sandbox.write("buckets.txt", bytes);
        let engine = "--max-model-len 2048 --num-blocks 500";
        sandbox.run(&format!("plan {engine} --bucket-file buckets.txt --stock --format json"))
    };
    let clean = "# prompts\n(1, [384, 1536], [0, 12])\n(24, 1, range(96, 400, 96))  # decode\n";
    let buckets = read(clean.as_bytes()).ok().json()["buckets"].take();
    assert_eq!(buckets["decode"].as_array().unwrap().len(), 4);
    for variant in resaved(clean) {
        assert_eq!(read(&variant).ok().json()["buckets"], buckets);
    }
    for broken in ["(1; 384; 0)", "1\t384\t0", "Batch, query, blocks", "(1, 1,536, 0)"] {
        read(format!("{clean}{broken}").as_bytes()).refused(&["buckets.txt", "line 4"]);
    }
}

#[test]
fn broken_plan_files_name_the_cause() {
    let clean = saved("format1/gaudi.yaml");
    let laughs = (1..40).map(|n| format!("  a{n}: &a{n} [*a{m}, *a{m}]\n", m = n - 1)).join("");
    let copies =
        "1, ".repeat(50_000) + "]\n" + &(1..50_000).map(|n| format!("  a{n}: *a\n")).join("");
    let cases = [
        (String::new(), "empty"),
        ("runner: gaudi".to_owned(), "format"),
        (clean.replace("  max_num_seqs", "\tmax_num_seqs"), "indent with spaces"),
        (clean.replace("graphs:", "graph:"), "unknown field `graph`"),
        (clean.replace("  decode:", "  prompt:"), "prompt"),
        (clean.replace("  decode:", "  Decode:"), "prompt, decode"),
        (clean.replacen("- [1, 128, 0]", "- [1, 128]", 1), "line"),
        (clean.replacen("- [1, 128, 0]", "- 128", 1), "buckets.prompt"),
        (clean.replacen("- [1, 128, 0]", "- [0, 128, 0]", 1), "at least 1"),
        (clean.replacen("- [1, 128, 0]", "- [1, 4294967296, 0]", 1), "limit"),
        (clean.replacen("- [1, 128, 0]", "- [18446744073709551615, 0, 99] # by hand", 1), "limit"),
        (clean.replace("VLLM_CONTIGUOUS_PA", "VLLM_PROMPT_BS_BUCKET_MAXX"), "no runner reads"),
        (format!("format: 1\nbuckets: {}", "[".repeat(500_000)), "nested"),
        (format!("format: 1\nbuckets:\n{}1", "? ".repeat(2_000_000)), "this large"),
        (format!("{}1", "{\"buckets\": ".repeat(500_000)), "line 1"),
        (format!("format: 1\nrunner: tpu\nbuckets:\n  a0: &a0 [1, 2]\n{laughs}"), "buckets.a1"),
        (format!("format: 1\nrunner: tpu\nbuckets:\n  a: &a [{copies}"), "aliases"),
    ];
    for (text, cause) in cases {
        let message = Plan::from_text(&text).map(|plan| plan.graphs()).unwrap_err().to_string();
        assert!(message.contains(cause), "no {cause:?} in {message:?}");
    }
}
