use std::cell::Cell;
use std::fs::File;
use std::io::Read;

use padplan::workload::{Options, Reader, write_histogram};
use padplan::{Histogram, Result, Settings};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;

use crate::support::{fixture, seeded};

const FILES: [&str; 9] = [
    "7_made_up.steps.csv.gz",
    "bench_serve.json",
    "histogram.format1.json",
    "made_up.jsonl",
    "server_events.json",
    "sglang.log",
    "tpu_stats.jsonl",
    "vllm_cudagraph_metrics.log",
    "vllm_iterations.log",
];
const TABLES: [&str; 6] = [
    "size;count\n8;1 200\n\"1024\";3,0\n",
    "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.97,48,10\n2023-11-16T18:17:04+01:00,31,8\n",
    "date\ttime\tisl\tosl\n11/12/2023\t6:17:03.5 PM\t48\t10\n11/13/23\t7:00 am -0500\t31\t8\n",
    "time,isl,osl\n\"Thu, 16 Nov 2023 23:59:59 GMT\",4,1\n17.11.2023 00:00,5,2\n",
    "time_s,isl,osl,hash_ids\n-1.5e-3,64,1,\"[1, 2, 3, 4]\"\n1,60,1,1 2 9 10\n",
    "[{\"created\": 1700000000, \"usage\": {\"prompt_tokens\": 5, \"completion_tokens\": 2}}]",
];
const SCRAPS: &str = "\n~\r~\"~,~;~\t~|~:~ ~.~-~+~e~#~/~\\~[~]~{~}~0~9~1e9~1e-999~1e32767~null~é~\u{feff}~\u{a0}~\x1b[~\0~\
    2147483647~4294967295~9223372036854775807~18446744073709551615~99999999999999999999999999999999999999999";

fn samples() -> Vec<Vec<u8>> {
    let start = |name: &&str| {
        let text = padplan::text::decode(File::open(fixture(&format!("workload/{name}"))).unwrap());
        let mut start = Vec::new();
        text.unwrap().take(2500).read_to_end(&mut start).unwrap();
        start
    };
    FILES.iter().map(start).chain(TABLES.map(Vec::from)).collect()
}

/// A sample with some stretches replaced, and perhaps cut off.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let scrap = select(SCRAPS.split('~').map(Vec::from).collect::<Vec<_>>());
    let edit = (
        any::<Index>(),
        any::<bool>(),
        0..4usize,
        prop_oneof![4 => scrap, 1 => vec(any::<u8>(), 0..3)],
    );
    let cut = prop::option::weighted(0.3, any::<Index>());
    (select(samples()), vec(edit, 0..5), cut).prop_map(|(mut text, edits, cut)| {
        for (at, whole_number, length, scrap) in edits {
            let mut start = at.index(text.len() + 1);
            let mut end = text.len().min(start + length);
            if whole_number {
                start += text[start..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
                end = start + text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            }
            text.splice(start..end, scrap);
        }
        text.truncate(cut.map_or(usize::MAX, |at| at.index(text.len() + 1)));
        text
    })
}

fn read(text: &[u8]) -> Result<Histogram> {
    let (mut settings, options) = (Settings::default(), Options::default());
    settings.engine.max_model_len = Some(4096);
    let mut reader = Reader::new(&settings, &options)?;
    reader.add(padplan::text::decode(text)?)?;
    Ok(reader.finish()?.0)
}

#[test]
fn damaged_files_are_refused_or_give_a_histogram_that_saves_and_loads() {
    let config = seeded(4000);
    let (all, accepted) = (config.cases, Cell::new(0));
    let outcome = TestRunner::new(config).run(&damaged(), |text| {
        if let Ok(histogram) = read(&text) {
            let mut saved = Vec::new();
            write_histogram(&histogram, &mut saved).unwrap();
            prop_assert_eq!(read(&saved).unwrap(), histogram);
            accepted.set(accepted.get() + 1);
        }
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(why, text)) = &outcome {
        panic!("{why}: {}", text.escape_ascii());
    }
    outcome.unwrap();
    assert!((all / 5..all * 4 / 5).contains(&accepted.get()), "{accepted:?} of {all} were read");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn random_bytes_are_refused(bytes in vec(any::<u8>(), 0..300)) {
        prop_assert!(read(&bytes).is_err());
    }
}
