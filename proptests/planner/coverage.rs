//! `check` agrees with playing the runner, and `plan` mends whatever can be mended.

use std::cell::RefCell;
use std::collections::BTreeMap;

use padplan::plan::FaultKind;
use padplan::{Error, Plan, Runner, Settings};
use proptest::strategy::BoxedStrategy;

use crate::generate::{self, Case, edited, edits};
use crate::{for_all, oracle};

/// How often the generators reached each kind of case.
#[derive(Default)]
struct Tally(RefCell<BTreeMap<String, u32>>);

impl Tally {
    fn add(&self, what: &str) {
        *self.0.borrow_mut().entry(what.to_owned()).or_default() += 1;
    }

    #[track_caller]
    fn reached(&self, what: &str) {
        let counts = self.0.borrow();
        assert!(counts.get(what).is_some_and(|&count| count >= 5), "{what} in {counts:#?}");
    }
}

fn modes(settings: &Settings) -> Vec<String> {
    let engine = &settings.engine;
    let is = |name: &str, value: &str| settings.env.get(name).is_some_and(|given| given == value);
    let modes = [
        ("lin", is("VLLM_BUCKETING_STRATEGY", "lin")),
        ("pad", is("VLLM_BUCKETING_STRATEGY", "pad")),
        ("file", settings.bucket_file.is_some()),
        ("merged", is("VLLM_MERGED_PREFILL", "true")),
        ("contiguous", is("VLLM_CONTIGUOUS_PA", "true")),
        ("batching", settings.env.get("VLLM_PROMPT_BS_BUCKET_MAX").is_some_and(|n| n != "1")),
        ("limited", settings.env.contains_key("VLLM_DECODE_BLOCK_BUCKET_MAX")),
        ("drafts", engine.num_speculative_tokens.is_some()),
        ("ranks", engine.data_parallel_size.is_some_and(|ranks| ranks > 1)),
        ("unshared", engine.prefix_caching == Some(false)),
        (settings.runner.unwrap().name(), true),
    ];
    modes.into_iter().filter(|&(_, on)| on).map(|(name, _)| name.to_owned()).collect()
}

fn assert_agrees(plan: &Plan, tally: &Tally) {
    let (check, played) = (plan.check().unwrap(), oracle::simulate(plan));
    let show = || format!("{:?}\n{:?}", oracle::listed(plan), check.faults.first());
    for gap in &check.gaps {
        let listed = (gap.phase.clone(), gap.shape);
        assert!(played.unserved.contains(&listed), "{gap:?} is served or never sent\n{}", show());
    }
    for (phase, shape) in &played.unserved {
        let found = check.unlisted > 0 || check.gaps.iter().any(|gap| gap.phase == *phase);
        assert!(found, "check misses {phase} {shape}\n{}", show());
    }
    assert_eq!(check.covered, played.unserved.is_empty());
    let count = |kind| check.faults.iter().filter(|fault| fault.kind == kind).count();
    if check.unlisted == 0 {
        assert_eq!(count(FaultKind::Cold), played.cold.len(), "{:?}\n{}", played.cold, show());
    }
    if plan.runner() != Runner::Tpu {
        assert_eq!(count(FaultKind::Unloadable) > 0, played.unloadable, "{}", show());
    }
    for mode in modes(plan.settings()) {
        tally.add(&format!("{mode} {}", if check.covered { "covered" } else { "with gaps" }));
    }
    check.faults.iter().take(1).for_each(|fault| tally.add(fault.kind.name()));
}

/// A refusal must name a setting whose change lets the plan through.
fn assert_refusal_is_just(settings: &Settings, error: &Error, tally: &Tally) {
    let Error::Uncoverable { advice, .. } = error else {
        return assert!(error.to_string().contains("is above"), "{error}");
    };
    let (engine, mut changed) = (&settings.engine, settings.clone());
    let (seqs, budget) = (engine.max_num_seqs.unwrap(), engine.max_num_batched_tokens.unwrap());
    if advice.contains("power of two") {
        let ranks = engine.data_parallel_size.unwrap();
        assert!(!ranks.is_power_of_two(), "{error}");
        changed.engine.data_parallel_size = Some(ranks.next_power_of_two());
        tally.add("refused ranks");
    } else if advice.contains("unset VLLM_MERGED_PREFILL") {
        // A warm-up request must fit its share of the budget after the first context of the last band.
        let (length, block) = (engine.max_model_len.unwrap(), engine.block_size.unwrap());
        let top = (length - 2).div_ceil(block);
        let band = (top.saturating_sub(1) / 32 * 32 + 1).max(top.div_ceil(seqs));
        assert!(seqs == 1 || band * block + budget.div_ceil(seqs) > length, "{error}");
        changed.env.remove("VLLM_MERGED_PREFILL");
        tally.add("refused merged");
    } else if advice.contains("lower VLLM_PROMPT_BS_BUCKET_MAX") {
        assert!(2 * seqs > budget, "{error}");
        changed.env.remove("VLLM_PROMPT_BS_BUCKET_MAX");
    } else {
        let drafts = changed.engine.num_speculative_tokens.take().unwrap_or(0);
        assert!(advice.contains("drafts") && seqs * (drafts + 1) > budget, "{error}");
        tally.add("refused drafts");
    }
    if let Ok(Err(next)) = Plan::stock(&changed).map(|stock| stock.mended()) {
        assert_refusal_is_just(&changed, &next, tally);
    }
}

fn assert_mends(plan: &Plan, tally: &Tally) -> Option<Plan> {
    let mended =
        plan.mended().map_err(|error| assert_refusal_is_just(plan.settings(), &error, tally));
    let mended = mended.ok()?;
    assert!(mended.check().unwrap().passed() && !mended.is_stock());
    assert_agrees(&mended, tally);
    assert_eq!(oracle::listed(&mended.mended().unwrap()), oracle::listed(&mended), "mended twice");
    Some(mended)
}

fn explore(cases: u32, settings: BoxedStrategy<Case>) -> Tally {
    let tally = Tally::default();
    for_all(cases, (settings, edits()), |(Case(settings), edits)| {
        let Ok(stock) = Plan::stock(&settings) else { return };
        assert_agrees(&stock, &tally);
        let plan = edited(&assert_mends(&stock, &tally).unwrap_or(stock), &edits);
        assert_agrees(&plan, &tally);
        assert_mends(&plan, &tally);
    });
    tally
}

#[test]
fn gaudi_check_is_exact_and_mended_plans_are_covered() {
    let tally = explore(1000, generate::gaudi());
    let modes = "gaudi lin pad file merged contiguous batching limited drafts ranks unshared";
    for mode in modes.split(' ') {
        tally.reached(&format!("{mode} covered"));
        tally.reached(&format!("{mode} with gaps"));
    }
    ["cold", "unloadable", "refused merged", "refused drafts"]
        .into_iter()
        .for_each(|what| tally.reached(what));
}

#[test]
fn one_axis_check_is_exact_and_mended_plans_are_covered() {
    let tally = explore(3000, generate::one_axis());
    for mode in ["tpu", "vllm", "sglang", "custom", "drafts", "ranks"] {
        tally.reached(&format!("{mode} covered"));
        tally.reached(&format!("{mode} with gaps"));
    }
    ["ladder", "unloadable", "refused ranks"].into_iter().for_each(|what| tally.reached(what));
}
