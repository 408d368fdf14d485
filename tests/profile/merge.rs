use std::fs;

use padplan::profile::merge_traces;
use padplan::text;
use serde_json::{Value, json};

use crate::sandbox;
use crate::support::public_data;

const MERGE: &str = "profile merge --host host.json --torch torch.json";

fn merged(host: &str, torch: &str) -> String {
    let mut out = Vec::new();
    merge_traces(host.as_bytes(), torch.as_bytes(), &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn track_names(trace: &Value) -> Vec<&str> {
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events
        .filter(|event| event["ph"] == "M")
        .map(|event| event["args"]["name"].as_str().unwrap())
        .collect()
}

#[test]
fn an_unclosed_host_file_joins_the_trace_on_named_tracks() {
    let sandbox = sandbox();
    sandbox.run(&format!("{MERGE} -o out.json.gz")).ok();
    let packed = fs::read(sandbox.path("out.json.gz")).unwrap();
    let trace = parsed(&text::read_all(text::decode(&packed[..]).unwrap(), 1 << 20).unwrap());
    let times: Vec<_> = (1..4).map(|index| &trace["traceEvents"][index]["ts"]).collect();
    assert_eq!(times, [5100.125, 5000.25, 4990.0]);
    assert_eq!(track_names(&trace), ["python", "host counters", "host internal spans"]);
    assert_eq!(trace["traceName"], "torch.json");
}

#[test]
fn times_are_exact_wherever_the_base_stands() {
    let events = r#""traceEvents": [{"ts": 0.10, "id": 18446744073709551617}]"#;
    let base = r#""baseTimeNanoseconds": 1800000000000000001"#;
    for torch in [format!("{{{base}, {events}}}"), format!("{{{events}, {base}}}")] {
        for (old, new) in [
            ("1800000000000005.123456789", "5.122456789"),
            ("1800000000000000", "-0.001"),
            ("1.800000000000002e15", "1.999"),
            ("18E14", "-0.001"),
        ] {
            let text = merged(&format!(r#"[{{"args": {{"ts": 1}}, "ts": {old}}}]"#), &torch);
            assert!(text.contains(&format!(r#"{{"args": {{"ts": 1}}, "ts": {new}}}"#)), "{text}");
            assert!(text.contains(r#"{"ts": 0.10, "id": 18446744073709551617}"#));
            assert_eq!(parsed(&text)["baseTimeNanoseconds"], 1800000000000000001_u64);
        }
    }
}

#[test]
fn a_closed_host_trace_keeps_its_own_keys_and_names() {
    let host = r#"{"unit": "host", "traceEvents": [{"ph": "X", "pid": 1, "tid": 2, "ts": 7},
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "mine"}}], "own": [1]}"#;
    let trace = parsed(&merged(host, r#"{"traceEvents": [{"ts": 3}], "unit": "torch"}"#));
    assert_eq!((&trace["unit"], &trace["own"]), (&json!("torch"), &json!([1])));
    assert_eq!(trace["traceEvents"][1]["ts"], 7, "with no base, both count from the epoch");
    assert_eq!(track_names(&trace), ["mine", "runner host"]);
}

#[test]
fn a_host_trace_may_have_a_base_of_its_own() {
    let trace =
        |base: u32| format!(r#"{{"baseTimeNanoseconds": {base}, "traceEvents": [{{"ts": 1}}]}}"#);
    assert_eq!(parsed(&merged(&trace(9000), &trace(2000)))["traceEvents"][1]["ts"], 8);
}

#[test]
fn a_broken_file_is_named_and_the_output_stays() {
    let deep = format!(r#"[{{"a": {}"#, "[".repeat(100_000));
    for name in ["host.json", "torch.json"] {
        let sandbox = sandbox();
        let whole = sandbox.read(name);
        sandbox.write("out.json", "old");
        for (text, cause) in [
            ("", "empty"),
            ("[]", "empty"),
            (&whole[..whole.len() - 9], "cut off"),
            (&deep, "nesting"),
        ] {
            sandbox.write(name, text);
            sandbox.run(&format!("{MERGE} -o out.json")).refused(&[name, cause]);
            assert_eq!(sandbox.read("out.json"), "old");
        }
        fs::remove_file(sandbox.path(name)).unwrap();
        sandbox.run(MERGE).refused(&[&format!("error: {name}: ")]);
    }
}

#[test]
fn a_time_that_is_no_number_is_refused() {
    let sandbox = sandbox();
    for time in ["\"soon\"", "1e400", "[]"] {
        sandbox.write("host.json", format!("[\n{{\"ts\": {time}}}]"));
        sandbox.run(MERGE).refused(&["host.json", "line 2", "ts must be a number"]);
    }
}

#[test]
#[ignore = "needs the public data"]
fn a_real_trace_keeps_all_that_it_has() {
    let torch = fs::read_to_string(public_data("samples/torch_cpu.pt.trace.json")).unwrap();
    let host = r#"[{"pid": 11086, "tid": 2, "ph": "X", "name": "step", "ts": 1798902492104547.03, "dur": 5},"#;
    let (before, after) = (parsed(&torch), parsed(&merged(host, &torch)));
    let (old, new) =
        (before["traceEvents"].as_array().unwrap(), after["traceEvents"].as_array().unwrap());
    assert!(new.starts_with(old));
    assert_eq!(new[old.len()]["ts"], old[0]["ts"]);
    for (key, value) in before.as_object().unwrap().iter().filter(|(key, _)| *key != "traceEvents")
    {
        assert_eq!(&after[key], value);
    }
}
