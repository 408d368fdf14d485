//! Dummy requests land on their buckets, and the profile run bounds warm-up.

use std::iter::repeat_n;

use itertools::Itertools;
use padplan::plan::WarmupStep;
use padplan::{Extent, Plan, Shape};

use crate::for_all;
use crate::generate::{self, Case};
use crate::oracle::gaudi::{Request, Runner};

fn requests(plan: &Plan, step: &WarmupStep<'_>) -> Vec<Request> {
    let groups = plan.dummy_requests(step).into_iter();
    groups.flat_map(|g| repeat_n((g.query_tokens, g.context_tokens), g.count as usize)).collect()
}

#[test]
fn gaudi_dummy_requests_land_on_their_bucket() {
    for_all(800, generate::gaudi(), |Case(settings)| {
        let Ok(plan) = Plan::new(&settings) else { return };
        let runner = Runner::new(&plan);
        assert_eq!(plan.warmup().count(), plan.graphs());
        for step in plan.warmup() {
            let (bucket, requests) = (step.shape.shape().unwrap(), requests(&plan, &step));
            if step.phase == "decode" {
                let contexts = requests.iter().map(|&(_, context)| context).collect_vec();
                let block_id = plan.dummy_requests(&step)[0].block_id.unwrap_or(0);
                let graph = runner.run_decodes(&contexts, block_id);
                // Speculation derives buckets beyond the cache, which no block id reaches.
                let is_derived = !runner.seeds.contains(&bucket) || runner.is_hidden(bucket);
                let beyond =
                    runner.contiguous && bucket.blocks > settings.engine.num_blocks.unwrap();
                assert!(
                    graph == Some(runner.decode_graph(bucket)) || (is_derived && beyond),
                    "{step:?}"
                );
                continue;
            }
            let own = runner.dummy_prompts(bucket).into_iter().filter(|&(query, _)| query > 0);
            assert!(requests.iter().copied().sorted().eq(own.sorted()), "{step:?}");
            let length = settings.engine.max_model_len.unwrap();
            assert!(requests.iter().all(|(query, context)| query + context <= length), "{step:?}");
            if !runner.merged {
                // Prompts go one at a time if they have context, or if the runner does not batch.
                let limit = plan.settings().env.get("VLLM_PROMPT_BS_BUCKET_MAX");
                let alone = requests[0].1 > 0 || limit.is_none_or(|limit| limit == "1");
                let runs = if alone { bucket.batch as usize } else { 1 };
                assert_eq!(runner.run_prompts(&requests), vec![Some(bucket); runs]);
            } else if let [(_, context)] = requests[..] {
                let band =
                    context.div_ceil(settings.engine.block_size.unwrap()).next_multiple_of(32);
                assert_eq!(
                    runner.run_prompts(&requests),
                    [Some(Shape::new(1, bucket.query, band))]
                );
            }
        }
    });
}

#[test]
fn one_axis_dummy_requests_land_on_their_rung() {
    for_all(800, generate::one_axis(), |Case(settings)| {
        let Ok(plan) = Plan::new(&settings) else { return };
        for step in plan.warmup() {
            let requests = requests(&plan, &step);
            let tokens: u64 = requests.iter().map(|&(query, _)| query).sum();
            assert_eq!(plan.lookup(&step.phase, tokens), Some(step.shape), "{step:?}");
            let length = settings.engine.max_model_len.unwrap_or(u64::MAX);
            assert!(requests.iter().all(|(query, context)| query + context <= length), "{step:?}");
        }
    });
}

#[test]
fn no_bucket_exceeds_every_profile_run_shape() {
    for_all(800, generate::any_runner(), |Case(settings)| {
        let Ok(plan) = Plan::new(&settings) else { return };
        let block = plan.settings().engine.block_size.unwrap_or(1);
        // Tokens, attention size and requests.
        let sizes = |phase: &str, bucket| match bucket {
            Extent::Size(size) => [size; 3],
            Extent::Shape(Shape { batch, blocks, .. }) if phase == "decode" => {
                [batch, blocks, batch]
            }
            Extent::Shape(Shape { batch, query, blocks }) => {
                [batch * query, batch * query * (blocks * block + query), batch]
            }
        };
        let measured = plan.profile_run();
        for phase in plan.phases() {
            let peaks = measured.iter().filter(|step| step.phase == phase.name());
            let peaks = peaks.map(|step| sizes(phase.name(), step.shape)).collect_vec();
            for bucket in phase.buckets() {
                let needed = sizes(phase.name(), bucket);
                let bounds = |peak: &[u64; 3]| peak.iter().zip(needed).all(|(&a, b)| a >= b);
                assert!(peaks.iter().any(bounds), "{} {bucket}", phase.name());
            }
        }
    });
}
