use std::io::Write;

use padplan::workload::{Note, Options};

use crate::{assert_refused, halves, read, read_with, sample, series};

#[test]
fn gaudi_counts_traffic_and_leaves_out_warm_up_and_the_memory_probe() {
    let (histogram, notes) = read(sample("server_events.json"), "runner=gaudi");
    assert_eq!(
        series(&histogram, "prompt"),
        "(1, 100, 3)>(1, 128, 4) x1; (1, 412, 0)>(1, 512, 0) x1"
    );
    assert_eq!(series(&histogram, "decode"), "(11, 1, 301)>(16, 1, 384) x2");
    assert_eq!(
        (halves(&histogram, "prompt"), halves(&histogram, "decode")),
        ([2, 0, 0], [0, 2, 0])
    );
    assert_eq!((histogram.block_size, histogram.prompt_batching), (Some(128), None));
    assert_eq!(notes, [Note::WarmUp { batches: 3 }]);
}

#[test]
fn gaudi_events_may_be_closed_sorted_or_inside_a_pytorch_trace() {
    let open = sample("server_events.json");
    let closed = format!("{}]", open.trim_end_matches(','));
    let mut events: Vec<serde_json::Value> = serde_json::from_str(&closed).unwrap();
    events.sort_by_key(|event| event["ts"].as_f64().unwrap() as u64);
    let torch = serde_json::json!({"schemaVersion": 1, "traceEvents": events, "traceName": "x"});
    for text in [closed, format!("{torch:#}")] {
        assert_eq!(read(text, ""), read(&open, ""));
    }
}

#[test]
fn gaudi_merged_prefill_is_one_query_of_all_tokens() {
    let event = r#"[{"ph": "C", "ts": 1, "args": {"prompt_batch_size": 3, "prompt_seq_len": 400,
        "prompt_ctx_len": 0, "prompt_bucket_batch_size": 1, "prompt_bucket_seq_len": 768,
        "prompt_bucket_ctx_blocks": 0, "prompt_batch_token_utilization": 0.9114583333333334}},"#;
    assert_eq!(series(&read(event, "").0, "prompt"), "(1, 700, 0)>(1, 768, 0) x1");
}

#[test]
fn gaudi_faults_are_named() {
    let file = sample("server_events.json");
    assert_refused(&file, "runner=gaudi block_size=256", "--block-size 128");
    assert_refused(&file, "runner=tpu", "AGGREGATED_STATS_DIR");
    assert_refused(file.replace(": 412", ": -412"), "", "-412");
    assert_refused(&file[..file.find("model_forward").unwrap()], "", "only warm-up");
    assert_refused("[", "", "VLLM_PROFILER_ENABLED");
    let (_, notes) = read(&file[..file.find("warmup").unwrap()], "");
    assert!(notes.contains(&Note::NoWarmUp), "{notes:?}");
}

#[test]
fn tpu_statistics_give_every_size() {
    let file = sample("tpu_stats.jsonl");
    let (histogram, notes) = read(&file, "runner=tpu");
    assert_eq!(series(&histogram, "tokens"), "9>16 x1; 35>64 x2; 733>1024 x1");
    assert_eq!(series(&histogram, "requests"), "9 x1; 35 x3");
    assert_eq!(series(&histogram, "prefill_tokens"), "700 x1");
    assert_eq!(series(&histogram, "decode_requests"), "9 x1; 33 x1; 35 x2");
    assert_eq!((halves(&histogram, "tokens"), notes), ([2, 2, 0], vec![]));

    let records = file.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let spread: Vec<String> = records.map(|record| format!("{record:#}")).collect();
    for text in [spread.join("\n"), format!("[{}]", spread.join(","))] {
        assert_eq!(read(text, "").0, histogram);
    }
    assert_refused(
        file.replacen(", \"min_kv_len\": 0, \"phase\": \"DECODE_ONLY\"}", "", 1),
        "",
        "line 2: not valid JSON",
    );
    assert_refused(
        file.replace(": 733", ": 7.5"),
        "",
        "line 1: total_num_scheduled_tokens \"7.5\"",
    );
}

#[test]
fn cuda_graph_tables_add_up() {
    let file = sample("vllm_cudagraph_metrics.log");
    let rows = file.lines().filter_map(|line| {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        Some((cells.get(1)?.parse::<u64>().ok()?, cells.get(5)?.parse::<u64>().ok()?))
    });
    let tokens: u64 = rows.map(|(size, count)| size * count).sum();
    let histogram = read(&file, "runner=vllm").0;
    let counted =
        histogram.series["tokens"].iter().map(|(seen, n)| seen.shape.size().unwrap() * n.total());
    assert_eq!(counted.sum::<u64>(), tokens);
    assert!(matches!(halves(&histogram, "tokens"), [(1..), (1..), 0]));

    let one_table = read("| 13 | 16 | 3 | FULL | 420 |\n| 1900 | 1900 | 0 | NONE | 2 |\n", "").0;
    assert_eq!(series(&one_table, "tokens"), "13>16 x420; 1900>1900 x2");
    assert_eq!(halves(&one_table, "tokens"), [0, 0, 422]);
    assert_refused("\n| 1x | 16 | 3 | FULL | 4 |\n", "", "line 2: Unpadded Tokens \"1x\"");
}

#[test]
fn iteration_lines_skip_dummies_and_are_not_counted_again_from_tables() {
    let lines = sample("vllm_iterations.log");
    let histogram = read(&lines, "").0;
    assert_eq!(series(&histogram, "tokens"), "13 x2; 622 x1; 1313 x1");
    assert_eq!(series(&histogram, "requests"), "13 x3; 15 x1");

    let table = "| 13 | 16 | 3 | FULL | 2 |\n| 622 | 622 | 0 | NONE | 1 |\n";
    let partly = read(format!("{lines}{table}"), "");
    assert_eq!(partly, (histogram, vec![Note::CountedOnce { from_tables: false }]));
    let wholly = read(format!("{lines}{table}| 1313 | 1313 | 0 | NONE | 1 |\n"), "").0;
    assert_eq!(series(&wholly, "tokens"), "13>16 x2; 622>622 x1; 1313>1313 x1");
}

#[test]
fn sglang_decode_lines_stand_for_their_interval() {
    let file = sample("sglang.log");
    let (histogram, notes) = read(&file, "runner=sglang");
    assert_eq!(series(&histogram, "prefill_tokens"), "96 x1; 1310 x1");
    assert_eq!(series(&histogram, "decode_requests"), "21 x80; 22 x40");
    assert_eq!(notes, [Note::AssumedInterval { steps: 40 }]);

    let numbered = [11, 21, 32].iter().fold(file.clone(), |text, step| {
        text.replacen("Decode batch,", &format!("Decode batch [{step}],"), 1)
    });
    let flag = Options { decode_log_interval: Some(10), ..Options::default() };
    for (text, options) in [
        (
            format!("server_args=ServerArgs(decode_log_interval=10, x=1)\n{file}"),
            Options::default(),
        ),
        (format!("server_args={{'decode_log_interval': 10}}\n{file}"), Options::default()),
        (numbered, Options::default()),
        (format!("decode_log_interval=5\n{file}"), flag),
    ] {
        let (histogram, notes) = read_with(text, "", &options).unwrap();
        assert_eq!(
            (series(&histogram, "decode_requests"), notes),
            ("21 x20; 22 x10".into(), vec![])
        );
    }
    assert_refused(file.replace("#new-token: 96", "#new-token: ?"), "", "line 4: #new-token");
}

const LINE_LOGS: [&str; 4] =
    ["sglang.log", "vllm_iterations.log", "vllm_cudagraph_metrics.log", "tpu_stats.jsonl"];

#[test]
fn prefixes_colours_and_line_ends_change_nothing() {
    let changes: [fn(&str) -> String; 6] = [
        |line| line.replace(" batch", "\u{a0}batch").replace("): ", "):\u{a0}") + "\n",
        |line| format!("{line}\r\n"),
        |line| format!("vllm-1  | {line}\n\n"),
        |line| format!("2026-03-09T10:00:00.1Z stdout F {line}  \n"),
        |line| {
            format!(
                "\x1b[1;36m(Worker pid=7)\x1b[0;0m {}\x1b[0m\n",
                line.replace(", ", ",\x1b[32m ")
            )
        },
        |line| format!("{}\n", serde_json::json!({"log": format!("{line}\n"), "stream": "stdout"})),
    ];
    for name in LINE_LOGS {
        let file = sample(name);
        for change in changes {
            let changed: String = file.lines().map(change).collect();
            assert_eq!(read(&changed, ""), read(&file, ""), "{changed}");
        }
    }
}

#[test]
fn a_log_cut_anywhere_in_its_last_record_keeps_the_rest() {
    for name in LINE_LOGS {
        let file = sample(name);
        let file = &file[..file.rfind(['|', '}', '%', '0']).unwrap() + 1];
        let last = file.rfind('\n').unwrap() + 1;
        let (without, whole) = (read(&file[..last], "").0, read(file, "").0);
        for cut in last + 1..file.len() {
            let (histogram, notes) = read(&file[..cut], "");
            let noted = notes.iter().any(|note| matches!(note, Note::CutOff { .. }));
            assert!(histogram == whole || histogram == without && noted, "{}", &file[last..cut]);
        }
    }
}

#[test]
fn a_cut_gzip_file_is_read_as_far_as_it_goes() {
    let events = sample("server_events.json");
    let traffic = &events[events.rfind("{\"pid").unwrap()..];
    for text in [
        sample("7_made_up.steps.csv.gz"),
        sample("sglang.log").repeat(400),
        events.clone() + &traffic.repeat(900),
    ] {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        packer.write_all(text.as_bytes()).unwrap();
        let packed = packer.finish().unwrap();
        let (part, notes) = read(&packed[..packed.len() / 2], "");
        assert_eq!(notes[0], Note::CutOff { line: None });
        let count = |histogram: &padplan::Histogram| -> u64 {
            histogram.series.values().flat_map(|series| series.values()).map(|n| n.total()).sum()
        };
        assert!((45..=55).contains(&(count(&part) * 100 / count(&read(&text, "").0))));
    }
}

#[test]
fn a_log_without_steps_names_what_records_them() {
    let log = "INFO 03-09 10:00:00 [core.py:1] Initializing an engine with config: model='m', seed=0\nINFO ready, waiting\n";
    assert_refused(log, "runner=gaudi", "VLLM_PROFILER_ENABLED");
    assert_refused(log, "runner=tpu", "AGGREGATED_STATS_DIR");
    assert_refused(log, "", "--cudagraph-metrics");
    assert_refused(" \n", "", "empty");
    assert_refused(b"PK\x03\x04\0\0", "", "not text");
    assert_refused("x".repeat(17 << 20), "", "line 1: a record is over the limit of 16 MiB");
}
