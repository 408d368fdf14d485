//! No text and no size makes the planner panic.

use itertools::Itertools;
use padplan::limits::MAX_SIZE;
use padplan::settings::Kind;
use padplan::{Engine, Error, Plan, Runner, Settings};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::for_all;
use crate::generate::{self, Case, maybe};

const PIECES: &[&str] = &[
    "",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ", ",
    ":",
    " ",
    "\n",
    "\r",
    "\t",
    "#",
    "-",
    "- ",
    "0",
    "1",
    "7",
    "64",
    "range(",
    "2147483647",
    "2147483648",
    "4294967296",
    "18446744073709551615",
    "1e3",
    "1.5",
    "_",
    "é",
    "\u{feff}",
    "\0",
    "&a ",
    "*a",
    "\"",
    "'",
    "null",
    "    - [18446744073709551615, 0, 0]\n",
    "    - [1, 2, 3]\n",
    "buckets:\n",
];

/// Asks a plan everything. Whatever is written must read back.
fn exercise(plan: &Plan) {
    // A million buckets are slow in a test build, and no more telling than a thousand.
    if plan.phases().iter().map(|phase| phase.len()).sum::<usize>().max(plan.graphs()) > 20_000 {
        return;
    }
    plan.check().unwrap();
    let _ = plan.export("buckets.txt").map(|export| export.to_shell());
    for step in plan.warmup().take(50).chain(plan.profile_run()) {
        plan.dummy_requests(&step);
        plan.answer(&step.phase, step.shape).unwrap();
    }
    assert!(Plan::from_text(&plan.to_yaml().unwrap()).unwrap() == *plan);
}

fn exercise_and_mend(plan: &Plan) {
    exercise(plan);
    plan.mended().iter().for_each(exercise);
}

#[test]
fn damaged_plan_files_are_read_or_refused() {
    let damage = vec((any::<Index>(), 0..6usize, select(PIECES)), 1..4);
    for_all(
        2000,
        (generate::any_runner(), any::<bool>(), damage),
        |(Case(settings), json, damage)| {
            let Ok(plan) = Plan::stock(&settings) else { return };
            let text = if json { plan.to_json() } else { plan.to_yaml() };
            let mut text = text.unwrap().chars().collect_vec();
            for (at, length, piece) in damage {
                let start = at.index(text.len().min(700));
                text.splice(start..text.len().min(start + length), piece.chars());
            }
            Plan::from_text(&String::from_iter(text)).iter().for_each(exercise_and_mend);
        },
    );
}

#[test]
fn any_bucket_file_is_read_or_refused_with_its_line() {
    let item = select(
        &["1", "2", "128", "0", "2147483647", "[1, 4]", "range(0, 9, 2)", "range(9, 0, -4)"][..],
    );
    let triple = vec(item, 3).prop_map(|items| format!("({})\n", items.join(", ")));
    let lines = vec(
        prop_oneof![4 => triple, 1 => vec(select(PIECES), 1..8).prop_map(|p| p.concat())],
        0..8,
    );
    for_all(2000, (generate::gaudi(), lines), |(Case(settings), lines)| {
        let mut settings = Settings { bucket_file: Some(lines.concat()), ..settings };
        settings.set_env("VLLM_BUCKETING_FROM_FILE", "mine.txt", "generated");
        match Plan::stock(&settings) {
            Ok(plan) => exercise_and_mend(&plan),
            Err(error) => assert!(!matches!(error, Error::Input { line: None, .. }), "{error}"),
        }
    });
}

#[test]
fn sizes_at_the_limit_do_not_overflow() {
    let size =
        || select(&[0, 1, 2, 3, 128, 128, 4096, 1 << 30, MAX_SIZE - 1, MAX_SIZE, MAX_SIZE][..]);
    let entries = || {
        let keys = Engine::KEYS.iter().filter(|key| [Kind::Size, Kind::Sizes].contains(&key.kind));
        let is_needed = |name| ["max_model_len", "num_blocks"].contains(&name);
        let keys =
            keys.map(|key| maybe(if is_needed(key.name) { 1.0 } else { 0.3 }, key.name, size()));
        let axes = ["PROMPT_BS", "PROMPT_QUERY", "PROMPT_CTX", "DECODE_BS", "DECODE_BLOCK"];
        let ranges = axes.iter().cartesian_product(["MIN", "STEP", "MAX"]);
        let ranges =
            ranges.map(|(axis, part)| maybe(0.15, &format!("VLLM_{axis}_BUCKET_{part}"), size()));
        let others = [
            maybe(0.3, "VLLM_BUCKETING_STRATEGY", select(&["lin", "pad"][..])),
            maybe(0.3, "VLLM_MERGED_PREFILL", Just(true)),
            maybe(0.3, "VLLM_CONTIGUOUS_PA", Just(true)),
            maybe(0.3, "VLLM_TPU_BUCKET_PADDING_GAP", size()),
            maybe(0.3, "MIN_TOKEN_BUCKET", size()),
            maybe(0.3, "ATTN_BUCKETIZED_NUM_REQS", Just(1)),
            maybe(0.2, "two_batch_overlap", Just(true)),
        ];
        keys.chain(ranges).chain(others).collect()
    };
    let runners = [Runner::Gaudi, Runner::Gaudi, Runner::Tpu, Runner::Vllm, Runner::Sglang];
    let cases = prop::strategy::Union::new(runners.map(|runner| generate::case(runner, entries())));
    for_all(600, cases, |case| {
        Plan::stock(&case.0).iter().for_each(exercise_and_mend);
    });
}
