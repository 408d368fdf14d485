//! The runners that pad along one axis at a time.

use padplan::Plan;

use super::Outcome;

fn rungs(plan: &Plan, phase: &str) -> Vec<u64> {
    plan.phase(phase).unwrap().buckets().map(|rung| rung.size().unwrap()).collect()
}

fn pad(rungs: &[u64], size: u64) -> Option<u64> {
    rungs.iter().copied().filter(|&rung| rung >= size).min()
}

pub fn tpu(plan: &Plan) -> Outcome {
    let (engine, env) = (&plan.settings().engine, &plan.settings().env);
    let is_on = |name| env.get(name).is_some_and(|value| value == "1");
    let ranks = if is_on("TPU_MULTIPROCESS_DP") { 1 } else { engine.data_parallel_size.unwrap() };
    let (seqs, budget) = (engine.max_num_seqs.unwrap(), engine.max_num_batched_tokens.unwrap());
    let mut outcome = Outcome::default();
    let requests = seqs.min(budget);
    for (phase, most) in
        [("tokens", budget), ("requests", requests), ("attention_requests", requests)]
    {
        let compiled = rungs(plan, phase);
        let on_a_rank: Vec<u64> = compiled.iter().map(|rung| rung / ranks).collect();
        for load in 1..=most {
            if !pad(&on_a_rank, load).is_some_and(|rung| compiled.contains(&(rung * ranks))) {
                outcome.miss(phase, load * ranks);
            }
        }
    }
    if let Some(list) = env.get("ATTN_CUSTOM_NUM_REQS_BUCKETS")
        && is_on("ATTN_BUCKETIZED_NUM_REQS")
        && plan.is_stock()
    {
        let mut sizes: Vec<u64> = list.split(',').map(|size| size.parse().unwrap()).collect();
        sizes.extend((!sizes.contains(&seqs)).then_some(seqs));
        for load in (1..=requests).filter(|&load| !bisection_finds(&sizes, load)) {
            outcome.miss("attention_requests", load * ranks);
        }
    }
    if let Some(drafts @ 1..) = engine.num_speculative_tokens {
        let compiled = rungs(plan, "logits");
        for size in (1..=budget.min(seqs * (drafts + 1))).filter(|&n| pad(&compiled, n).is_none()) {
            outcome.miss("logits", size);
        }
    }
    outcome
}

/// Python's bisection runs off the end unless it meets a size that is large enough.
fn bisection_finds(sizes: &[u64], load: u64) -> bool {
    let middle = sizes.len() / 2;
    !sizes.is_empty() && (sizes[middle] >= load || bisection_finds(&sizes[middle + 1..], load))
}

pub fn vllm(plan: &Plan) -> Outcome {
    let engine = &plan.settings().engine;
    let (seqs, budget) = (engine.max_num_seqs.unwrap(), engine.max_num_batched_tokens.unwrap());
    let width = engine.num_speculative_tokens.unwrap_or(0) + 1;
    let configured = engine.cudagraph_capture_sizes.iter().flatten().copied();
    let default = (2 * seqs * width).min(if engine.blackwell == Some(true) { 1024 } else { 512 });
    let limit = configured.filter(|&size| size <= budget).max();
    let limit = limit.or(engine.max_cudagraph_capture_size).unwrap_or(default).min(budget);

    let (kept, dropped): (Vec<u64>, Vec<u64>) =
        rungs(plan, "tokens").into_iter().partition(|&size| size <= budget);
    let top = kept.last().copied().unwrap_or(0);
    let mut compiled = engine.compile_sizes.iter().flatten();
    let unloadable = !dropped.is_empty() || compiled.any(|n| *n <= top && !kept.contains(n));
    let mut outcome = Outcome { unloadable, ..Outcome::default() };
    let rounded = kept.iter().map(|size| size.div_ceil(width) * width);
    let full: Vec<u64> = rounded.filter(|&size| size <= top && size <= seqs * width).collect();
    for size in 1..=limit {
        let is_decode = size % width == 0 && size / width <= seqs;
        if pad(&kept, size).is_none() || (is_decode && pad(&full, size).is_none()) {
            outcome.miss("tokens", size);
        }
    }
    outcome
}

pub fn sglang(plan: &Plan) -> Outcome {
    let engine = &plan.settings().engine;
    let overlap = engine.two_batch_overlap == Some(true);
    let mut alignment = engine.attention_tp_size.unwrap_or(1) * if overlap { 2 } else { 1 };
    let context_ranks = engine.attention_cp_size.unwrap_or(1);
    if !alignment.is_multiple_of(context_ranks) {
        alignment *= context_ranks;
    }
    let width = if overlap { 1 } else { engine.num_speculative_tokens.unwrap_or(0) + 1 };
    let limit = |listed: &Option<Vec<u64>>, max: Option<u64>, sent: Option<u64>| {
        let largest = listed.iter().flatten().copied().max().or(max).unwrap();
        largest.min(sent.unwrap_or(largest))
    };

    let is_aligned = |size: &u64| (size * width).is_multiple_of(alignment);
    let pool = engine.max_num_seqs.map_or(u64::MAX, |pool| pool.div_ceil(alignment) * alignment);
    let (decode, prefill) = (rungs(plan, "decode"), rungs(plan, "prefill"));
    let kept_decode: Vec<u64> = decode.iter().map(|&n| n.min(pool)).filter(is_aligned).collect();
    let kept_prefill: Vec<u64> =
        prefill.iter().map(|n| n.div_ceil(alignment) * alignment).collect();
    let unloadable = kept_decode != decode || kept_prefill != prefill;
    let mut outcome = Outcome { unloadable, ..Outcome::default() };
    for size in 1..=limit(&engine.decode_bs, engine.decode_max_bs, engine.max_num_seqs) {
        // Without padding, a size that is not aligned can have no graph in any plan.
        let is_exact = engine.disable_cuda_graph_padding == Some(true);
        let served = match is_exact {
            true => kept_decode.contains(&size) || !is_aligned(&size),
            false => pad(&kept_decode, size).is_some(),
        };
        if !served {
            outcome.miss("decode", size);
        }
    }
    let most = limit(&engine.prefill_bs, engine.prefill_max_bs, engine.max_num_batched_tokens);
    for size in (1..=most).filter(|size| 2 * size >= alignment) {
        if pad(&kept_prefill, size).is_none_or(|rung| rung > 2 * size) {
            outcome.miss("prefill", size);
        }
    }
    outcome
}

pub fn custom(plan: &Plan) -> Outcome {
    let mut outcome = Outcome::default();
    for (name, axis) in &plan.settings().axes {
        let rungs = rungs(plan, name);
        for size in (1..=axis.limit()).filter(|&size| pad(&rungs, size).is_none()) {
            outcome.miss(name, size);
        }
    }
    outcome
}
