use std::thread;
use std::time::{Duration, SystemTime};

use padplan::runtime::{Timeline, Timer};
use serde_json::{Value, json};

fn events(timeline: &Timeline, kind: &str) -> Vec<Value> {
    let trace = json!(timeline);
    trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == kind).cloned().collect()
}

fn bounds(span: &Value) -> (u64, u64) {
    let start = span["ts"].as_u64().unwrap();
    (start, start + span["dur"].as_u64().unwrap())
}

#[test]
fn the_timer_measures_its_work() {
    let pause = Duration::from_millis(3);
    assert!(Timer::time(|| thread::sleep(pause)).1 >= pause);
}

#[test]
fn spans_nest_in_epoch_microseconds() {
    let before = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    let timeline = Timeline::new("runner");
    {
        let _step = timeline.span("engine", "step").arg("tokens", 412).arg("id", "a\"b");
        let _forward = timeline.span("engine", "forward");
        thread::sleep(Duration::from_millis(2));
    }
    let [forward, step] = &events(&timeline, "X")[..] else { panic!("not two spans") };
    let (inner, outer) = (bounds(forward), bounds(step));
    assert!(outer.0 <= inner.0 && inner.0 + 2000 <= inner.1 && inner.1 <= outer.1);
    assert!(outer.0.abs_diff(before) < 600_000_000);
    assert_eq!(step["args"], json!({"tokens": 412, "id": "a\"b"}));
    assert_eq!(step["tid"], forward["tid"]);
}

#[test]
fn counters_are_on_thread_one_and_each_thread_has_its_own_named_track() {
    let timeline = Timeline::new("runner");
    timeline.counter("batch", [("real", 3.0)]);
    drop(timeline.span("engine", "here"));
    thread::scope(|scope| _ = scope.spawn(|| drop(timeline.span("engine", "there"))));

    let counter = &events(&timeline, "C")[0];
    assert_eq!((&counter["tid"], &counter["args"]), (&json!(1), &json!({"real": 3.0})));
    let names = events(&timeline, "M").into_iter().map(|it| json!([it["tid"], it["args"]["name"]]));
    assert_eq!(
        names.collect::<Value>(),
        json!([[0, "runner"], [1, "counters"], [2, "engine"], [3, "engine"]])
    );
    assert_eq!(events(&timeline, "X")[1]["tid"], 3);
}

#[test]
fn a_full_timeline_keeps_the_latest_and_says_so() {
    let timeline = Timeline::with_capacity("runner", 2);
    (0..1000).for_each(|step| drop(timeline.span(format!("track {step}"), step.to_string())));
    let names: Value = events(&timeline, "X").iter().map(|span| span["name"].clone()).collect();
    assert_eq!(names, json!(["998", "999"]));
    assert_eq!(events(&timeline, "M").len(), 4);
    assert_eq!(timeline.dropped(), 998);
    assert_eq!(json!(timeline)["otherData"]["dropped_events"], 998);
}
