use std::fs::{self, File};
use std::path::Path;

use padplan::text::decode;
use padplan::workload::{
    Dropped, Note, Options, Replay, Request, Step, Trace, read_trace, write_steps,
};
use serde_json::Value;

use crate::support::{fixture, public_data};
use crate::{assert_refused, read, read_with, sample, series, settings};

/// Replays the case that `description` describes, and compares it with the log of vLLM's scheduler beside it.
fn assert_matches_vllm(description: &Path, traces: &Path) {
    let case: Value = serde_json::from_reader(File::open(description).unwrap()).unwrap();
    let keys =
        ["max_num_batched_tokens", "max_num_seqs", "max_model_len", "block_size", "prefix_caching"];
    let words = keys.map(|key| format!("{key}={}", case[key])).join(" ");
    let words = format!("{words} num_blocks={}", case["num_blocks_with_null_block"]);
    let options = Options {
        first_row: case["first_row"].as_u64().unwrap(),
        row_count: case["row_count"].as_u64(),
        stretch: case["stretch"].as_f64().unwrap(),
        ..Options::default()
    };
    let stem = traces.join(case["trace"].as_str().unwrap());
    let requests = fs::read(stem.with_extension("csv"))
        .or_else(|_| fs::read(stem.with_extension("jsonl")))
        .unwrap();
    let trace = read_trace(&requests[..], &options).unwrap().0;
    let mut replay = Replay::new(trace, &settings(&words), &options).unwrap();
    let mut ours = Vec::new();
    assert_eq!(
        write_steps(&mut replay, &mut ours).unwrap(),
        case["results"]["steps"],
        "{description:?}"
    );

    let theirs = File::open(description.with_extension("steps.csv.gz")).unwrap();
    let theirs = std::io::read_to_string(decode(theirs).unwrap()).unwrap();
    for (ours, theirs) in str::from_utf8(&ours).unwrap().lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs, "{description:?}");
    }
    let dropped = replay.notes().iter().map(|note| match note {
        Note::Dropped { count, .. } => *count,
        _ => 0,
    });
    assert_eq!(dropped.sum::<u64>(), case["results"]["dropped_requests"]);
    assert_eq!(read_with(requests, &words, &options).unwrap().0, read(theirs, &words).0);
}

#[test]
fn the_generated_case_matches_vllm() {
    assert_matches_vllm(&fixture("workload/7_made_up.json"), &fixture("workload"));
}

#[test]
#[ignore = "needs PADPLAN_DATA"]
fn every_public_case_matches_vllm() {
    let files = ["steps/exact", "steps/long"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(public_data(folder)).unwrap());
    let files = files.map(|entry| entry.unwrap().path());
    let cases: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|kind| kind == "json")).collect();
    assert!(cases.len() >= 11);
    cases.iter().for_each(|case| assert_matches_vllm(case, &public_data("traces")));
}

/// The steps for requests of these prompt and output lengths, which all arrive at once.
fn steps(lengths: &[(u64, u64)], words: &str, options: &Options) -> Vec<Step> {
    let mut trace = Trace::new();
    for &(input, output) in lengths {
        trace.push(Request { input, output, ..Request::default() }).unwrap();
    }
    let mut replay = Replay::new(trace, &settings(words), options).unwrap();
    std::iter::from_fn(|| Some(replay.next_step().unwrap()?[0].clone())).collect()
}

fn tokens(lengths: &[(u64, u64)], words: &str) -> Vec<u64> {
    steps(lengths, words, &Options::default()).iter().map(|step| step.tokens).collect()
}

#[test]
fn the_budget_comes_from_the_runners_settings() {
    assert_eq!(tokens(&[(3000, 0)], ""), [2048, 952]);
    assert_eq!(tokens(&[(3000, 1)], "runner=sglang prefill_max_bs=2500"), [2500, 500]);
    assert_eq!(tokens(&[(3000, 1)], "runner=vllm prefill_max_bs=2500"), [2048, 952]);
    assert_eq!(
        tokens(&[(3000, 2), (3000, 1)], "chunked_prefill=false max_model_len=4096"),
        [3000, 3001]
    );
    assert_refused("time_s,isl,osl\n0,5,2\n", "chunked_prefill=false", "max_model_len must be set");
    assert_refused("time_s,isl,osl\n0,5,2\n", "max_num_seqs=0", "max_num_seqs: must be at least 1");
}

#[test]
fn contiguous_paged_attention_turns_the_prefix_cache_off() {
    let trace = sample("made_up.jsonl");
    let contiguous = read(&trace, "VLLM_CONTIGUOUS_PA=true").0;
    assert_eq!(contiguous, read(&trace, "prefix_caching=false").0);
    assert_ne!(contiguous, read(&trace, "").0);
}

#[test]
fn requests_that_can_never_run_are_dropped() {
    let trace = "time_s,isl,osl\n0,250,7\n0,250,8\n0,900,200\n";
    let (histogram, notes) = read(trace, "num_blocks=3 max_model_len=1000");
    assert_eq!(series(&histogram, "tokens"), "1 x6; 250 x1");
    let dropped = |why| Note::Dropped { count: 1, of: 3, why };
    assert_eq!(notes[1..], [dropped(Dropped::TooLong(1000)), dropped(Dropped::OverCache(2))]);
    assert_eq!(read(trace, "num_blocks=99").1[1..], [Note::Unbounded { name: "max_model_len" }]);
    assert_refused(
        "time_s,isl,osl\n0,9000000,1\n",
        "block_size=1 num_blocks=99999999",
        "prefix cache",
    );
    assert_refused(trace, "num_blocks=1", "no request is left");
    assert_refused("time_s,isl,osl\n0,5,2000000000\n", "", "tokens in a request");
}

#[test]
fn a_rate_or_a_concurrency_takes_the_place_of_times() {
    let three = Options { concurrency: Some(3), ..Options::default() };
    let requests: Vec<u64> = steps(&[(9, 1), (9, 3), (9, 3), (9, 1), (9, 3)], "", &three)
        .iter()
        .map(|s| s.requests)
        .collect();
    assert_eq!(requests, [3, 3, 3, 1, 1]);

    let rate = Options { rate: Some(4.0), step_us: 0, token_us: 0, ..Options::default() };
    let times: Vec<u64> =
        steps(&[(9, 1); 4001], "", &rate).iter().map(|step| step.time_us).collect();
    assert!((950..1050).contains(&(times[times.len() - 1] / 1_000_000)));
    // A share 1/e of Poisson gaps is longer than the mean.
    let long_gaps = times.windows(2).filter(|pair| pair[1] - pair[0] > 250_000).count();
    assert!((1370..1570).contains(&long_gaps), "{long_gaps}");
}

#[test]
fn ranks_pad_to_the_busiest_on_each_axis() {
    let trace = "time_s,isl,osl\n0,1000,2\n0,10,2\n0,20,1\n0,30,2\n";
    let gaudi = read(trace, "runner=gaudi data_parallel_size=2").0;
    assert_eq!(series(&gaudi, "prompt"), "(1, 30, 0)>(1, 30, 0) x1; (1, 1000, 0)>(1, 1000, 0) x1");
    assert_eq!(series(&gaudi, "decode"), "(2, 1, 8)>(2, 1, 8) x1");
    assert_eq!(series(&gaudi, "tokens"), "2>2 x1; 1020>1020 x1");
    assert_eq!(
        series(&read(trace, "runner=tpu data_parallel_size=2").0, "tokens"),
        "4>4 x1; 2040>2040 x1"
    );
}
