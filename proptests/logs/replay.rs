use std::cell::Cell;

use padplan::Settings;
use padplan::workload::{Counting, Options, Reader, Replay, Request, Step, Trace, write_steps};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::model::{self, Arrival, Engine, HASH_TOKENS, STEP_US};
use crate::support::seeded;

fn cases() -> impl Strategy<Value = (Engine, Vec<Arrival>)> {
    let block_size = prop::sample::select(vec![1, 2, 4, 8]);
    let engine = (1..7usize, 1..40usize, block_size, 40..90usize, prop::bool::weighted(0.8));
    let engine = engine.prop_map(|(seqs, budget, block_size, tokens, prefix_caching)| Engine {
        seqs,
        budget,
        block_size,
        blocks: tokens / block_size,
        prefix_caching,
    });
    let requests = vec((0..60u64, 1..25usize, 1..17usize, vec(0..2u64, 0..6)), 1..30);
    let arrivals = requests.prop_map(|requests| {
        let mut clock = 0;
        let arrival = |(gap, input, output, hash_ids)| {
            let time_us = clock;
            clock += gap;
            Arrival { time_us, input, output, hash_ids }
        };
        requests.into_iter().map(arrival).collect()
    });
    (engine, arrivals)
}

fn settings(engine: &Engine) -> Settings {
    let engine = padplan::Engine {
        max_num_seqs: Some(engine.seqs as u64),
        max_num_batched_tokens: Some(engine.budget as u64),
        block_size: Some(engine.block_size as u64),
        num_blocks: Some(engine.blocks as u64 + 1),
        prefix_caching: Some(engine.prefix_caching),
        ..Default::default()
    };
    Settings { engine, ..Settings::default() }
}

fn replay(arrivals: &[Arrival], settings: &Settings) -> Replay {
    let mut trace = Trace::new();
    for Arrival { time_us, input, output, hash_ids } in arrivals {
        let (input, output) = (*input as u64, *output as u64);
        trace
            .push(Request { arrival_ns: *time_us as i64 * 1000, input, output, hash_ids })
            .unwrap();
    }
    let hash_block_size = Some(HASH_TOKENS as u64);
    let options = Options { step_us: STEP_US, token_us: 1, hash_block_size, ..Options::default() };
    Replay::new(trace, settings, &options).unwrap()
}

fn steps(arrivals: &[Arrival], settings: &Settings) -> Vec<Step> {
    let mut replay = replay(arrivals, settings);
    std::iter::from_fn(|| replay.next_step().unwrap().map(<[Step]>::to_vec)).flatten().collect()
}

#[test]
fn replay_equals_the_plain_model_on_cases_that_reach_every_rule() {
    let config = seeded(600);
    let (all, reached) = (config.cases, Cell::new([0; 4]));
    let outcome = TestRunner::new(config).run(&cases(), |(engine, arrivals)| {
        let (expected, hard) = model::steps(&arrivals, &engine);
        prop_assert_eq!(steps(&arrivals, &settings(&engine)), expected);
        let now = [hard.preemptions, hard.hits, hard.evictions, hard.twins];
        reached.set(std::array::from_fn(|at| reached.get()[at] + u32::from(now[at] > 0)));
        Ok(())
    });
    outcome.unwrap();
    assert!(reached.get().iter().all(|&cases| cases > all / 20), "{reached:?}");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn an_unbounded_cache_is_a_very_large_one((engine, arrivals) in cases()) {
        let mut unbounded = settings(&engine);
        unbounded.engine.num_blocks = None;
        let large = Engine { blocks: 1300, ..engine };
        prop_assert_eq!(steps(&arrivals, &unbounded), model::steps(&arrivals, &large).0);
    }

    #[test]
    fn every_token_but_the_last_is_computed_once_on_any_number_of_ranks(
        (engine, arrivals) in cases(),
        ranks in 1..5u64,
    ) {
        let mut settings = settings(&Engine { blocks: 1300, prefix_caching: false, ..engine });
        settings.engine.data_parallel_size = Some(ranks);
        let steps = steps(&arrivals, &settings);
        let prompts: usize = arrivals.iter().map(|arrival| arrival.input).sum();
        let outputs: usize = arrivals.iter().map(|arrival| arrival.output - 1).sum();
        prop_assert_eq!(steps.iter().map(|step| step.prefill_tokens).sum::<u64>(), prompts as u64);
        prop_assert_eq!(steps.iter().map(|step| step.decode_requests).sum::<u64>(), outputs as u64);
        prop_assert!(steps.iter().all(|step| step.tokens <= engine.budget as u64));
    }

    #[test]
    fn the_written_table_counts_like_the_replay((engine, arrivals) in cases()) {
        let (settings, options, mut table) = (settings(&engine), Options::default(), Vec::new());
        write_steps(&mut replay(&arrivals, &settings), &mut table).unwrap();
        let mut reader = Reader::new(&settings, &options).unwrap();
        prop_assert_eq!(reader.add(&table[..]).unwrap(), []);
        let direct = replay(&arrivals, &settings).histogram(Counting::of(&settings).unwrap());
        prop_assert_eq!(reader.finish().unwrap().0, direct.unwrap());
    }
}
