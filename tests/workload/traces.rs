use padplan::Result;
use padplan::workload::{Dropped, Note, Options, Replay, TimeUnit, read_trace};

use crate::{assert_refused, read, read_with, sample, series, settings};

/// The start and prefill tokens of each step that has any, on a clock that steps do not move.
fn arrivals(text: &str, options: Options) -> Result<Vec<(u64, u64)>> {
    let options = Options { step_us: 0, token_us: 0, ..options };
    let mut replay =
        Replay::new(read_trace(text.as_bytes(), &options)?.0, &settings(""), &options)?;
    let mut found = Vec::new();
    while let Some([step]) = replay.next_step()? {
        found.extend((step.prefill_tokens > 0).then_some((step.time_us, step.prefill_tokens)));
    }
    Ok(found)
}

#[test]
fn every_spelling_of_two_times_gives_the_same_gap() {
    for (name, first, second) in [
        ("TIMESTAMP", "2023-11-16 23:59:59.7500009", "2023-11-17 00:00:01.2500018"),
        ("time", "2023-11-16T23:59:59.75Z", "2023-11-17T01:00:01.25+01:00"),
        ("time", "2023/11/16 23:59:59.75", "2023/11/17 0:00:01.25 UTC"),
        ("time", "11/30/2023 11:59:59.75 PM", "12/1/2023 12:00:01.25 AM"),
        ("time", "12/11/23 23:59:59.75", "13/11/23 00:00:01.25"),
        ("time", "03/04/2023 10:00:00", "03/04/2023 10:00:01.5"),
        ("time", "01.11.2023 23:59:59,75", "02.11.2023 00:00:01,25"),
        ("time", "Thu, 16 Nov 2023 23:59:59.75 GMT", "November 16, 2023 19:00:01.25 -0500"),
        ("time", "1700000000.1", "1700000001.6"),
        ("time", "1700000000100", "1.7000000016E+12"),
        ("time", "1700000000100000000", "1700000001600000999"),
        ("Time (s)", "-0,5", "1,0"),
        ("arrival_ms", "0.1", "1500.1"),
        ("arrived_at", "0", "1.5"),
    ] {
        let text = format!("{name};input_tokens;output_tokens\n{second};7;2\n{first};5;2\n");
        assert_eq!(
            arrivals(&text, Options::default()).unwrap(),
            [(0, 5), (1_500_000, 7)],
            "{text}"
        );
    }
    let apart = "Date,Time,isl,osl\n2023-11-16,23:59:59.75,5,2\n2023-11-17,00:00:01.25,7,2\n";
    assert_eq!(arrivals(apart, Options::default()).unwrap(), [(0, 5), (1_500_000, 7)]);
}

#[test]
fn times_that_could_mean_two_things_are_refused() {
    let trace = |a, b| format!("time,input_tokens,output_tokens\n{a},5,2\n{b},7,2\n");
    assert_refused(trace("0", "250"), "", "line 2: time \"0\" has no unit; give --time-unit");
    assert_refused(trace("01/02/2024 10:00", "02/02/2024 10:00"), "", "day or the month");
    assert_refused(trace("15:46.7", "15:50.9"), "", "line 2: time \"15:46.7\" is neither");
    assert_refused(trace("2024-02-01", "2024-02-02"), "", "is neither");
    assert_refused(trace("2024-02-01 10:00", "1700000000"), "", "line 3");
    assert_refused("input_tokens,output_tokens\n5,2\n", "", "--rate");
}

#[test]
fn records_and_named_columns_read_like_the_table() {
    let expected = [(0, 5), (1_500_000, 7)];
    for text in [
        "# a title\n{\"timestamp\": 0, \"input_length\": 5, \"output_length\": 2}\r\n\n{\"output_length\": \"2\", \"Input_Length\": 7.0, \"timestamp\": 1500}",
        r#"[{"time_s": 0, "isl": 5, "osl": 2}, {"time_s": 1.5, "isl": 7, "osl": 2}]"#,
        "{\"created\": 1700000000, \"usage\": {\"prompt_tokens\": 5, \"completion_tokens\": 2}}\n{\"created\": 1700000001.5, \"usage\": {\"prompt_tokens\": 7, \"completion_tokens\": 2}}\n",
    ] {
        assert_eq!(arrivals(text, Options::default()).unwrap(), expected, "{text}");
    }
    let named = Options {
        time_column: Some("when".into()),
        input_column: Some("In".into()),
        output_column: Some("out".into()),
        time_unit: Some(TimeUnit::Milliseconds),
        ..Options::default()
    };
    let table = "when,in,out\n0,5,2\n1500,7,2\n";
    let records = "{\"when\": 0, \"in\": 5, \"out\": 2}\n{\"when\": 1500, \"in\": 7, \"out\": 2}\n";
    for text in [table, records] {
        assert_eq!(arrivals(text, named.clone()).unwrap(), expected);
        assert_refused(
            text,
            "",
            "line 1: no column is known to hold prompt lengths; name it with --input-column",
        );
        let misspelt = Options { output_column: Some("owt".into()), ..named.clone() };
        assert!(arrivals(text, misspelt).unwrap_err().to_string().contains("no column owt"));
    }
    assert_refused(
        "{\"time_s\": 0, \"isl\": 5, \"osl\": 2}\n{\"time_s\": 1, \"isl\": 5}\n",
        "",
        "line 2: the record has no osl",
    );
}

#[test]
fn failed_requests_are_counted_and_left_out() {
    let burst = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n\
        12,ChatGPT,350,61,411,API log\n13,GPT-4,80,0,80,API log\n14,ChatGPT,9,1,10,Conversation log\n";
    let bench = sample("bench_serve.json");
    assert_eq!(arrivals(burst, Options::default()).unwrap(), [(0, 350), (2_000_000, 9)]);
    assert_eq!(arrivals(&bench, Options::default()).unwrap(), [(0, 310), (800_000, 720)]);
    for text in [burst, &bench] {
        assert_eq!(read(text, "").1[1], Note::Dropped { count: 1, of: 3, why: Dropped::Failed });
    }
    let appended = format!("{bench}\n{}", bench.replace("880", "990"));
    assert_eq!(arrivals(&appended, Options::default()).unwrap().len(), 4);
}

#[test]
fn benchmark_results_without_detail_say_what_to_do() {
    assert_refused(r#"{"completed": 2, "total_input_tokens": 9}"#, "", "--save-detailed");
    assert_refused(
        r#"{"input_lens": [1, 2], "output_lens": [1]}"#,
        "",
        "output_lens has 1 entries",
    );
    assert_refused(&sample("bench_serve.json")[..200], "", "cut off");
    let pooling = r#"{"input_lens": [30, 40], "errors": ["", ""]}"#;
    assert_refused(pooling, "", "--concurrency");
    let one_by_one = Options { concurrency: Some(1), ..Options::default() };
    assert_eq!(series(&read_with(pooling, "", &one_by_one).unwrap().0, "tokens"), "30 x1; 40 x1");
}

#[test]
fn a_benchmark_result_may_hold_infinity_where_no_number_is_needed() {
    let bench = sample("bench_serve.json");
    let evenly = bench.replacen('{', r#"{"label": "NaN", "burstiness": Infinity, "a": NaN, "#, 1);
    assert_eq!(read(&evenly, ""), read(&bench, ""));
    assert_refused(evenly.replace("8801.2", "NaN"), "", "expected f64");
}

#[test]
fn a_benchmark_result_may_be_long_but_not_one_of_its_values() {
    let result = |more: String| {
        format!(r#"{{"input_lens": [30], "output_lens": [1], "start_times": [0], {more}}}"#)
    };
    let commas = ",".repeat(33 << 20);
    assert_refused(result(format!(r#""errors": ["\"{commas}"]"#)), "", "32 MiB (at byte 60)");
    assert_refused(result(format!(r#""itls": {}"#, "[".repeat(200))), "", "100 levels");
    let text = format!(r#""{}\\","#, "[".repeat(1 << 20));
    let long = result(format!(r#""generated_texts": [{}""]"#, text.repeat(33)));
    assert_eq!(series(&read(long, "").0, "tokens"), "30 x1");
}

#[test]
fn a_cut_last_request_is_left_out() {
    let table = "input_tokens,output_tokens,time\n5,2,2023-11-16 10:00:00\n";
    let records = "{\"time_s\": 0, \"isl\": 5, \"osl\": 2}\n";
    for (whole, cut, line) in
        [(table, "7", 3), (table, "7,2,2023-11-16 1", 3), (records, "{\"time_s\": 1.", 2)]
    {
        let (histogram, notes) = read(format!("{whole}{cut}"), "");
        assert_eq!((histogram, notes[0]), (read(whole, "").0, Note::CutOff { line: Some(line) }));
    }
}

#[test]
fn the_lengths_show_what_a_hash_id_stands_for() {
    let trace = "time_s,isl,osl,hash_ids\n0,64,1,\"[1, 2, 3, 4]\"\n1,60,1,1 2 9 10\n";
    assert_eq!(series(&read(trace, "block_size=16").0, "prompt"), "(1, 28, 2) x1; (1, 64, 0) x1");
    let first_without = r#"{"time_s": 0, "isl": 9, "osl": 1}
        {"time_s": 1, "isl": 600, "osl": 1, "hash_ids": ["a", "b"]}
        {"time_s": 2, "isl": 600, "osl": 1, "hash_ids": ["a", "c"]}"#;
    assert_eq!(series(&read(first_without, "").0, "tokens"), "9 x1; 88 x1; 600 x1");
    let unclear = format!("{trace}2,900,1,1 2\n");
    assert_refused(&unclear, "", "--hash-block-size");
    assert_eq!(series(&read(unclear, "prefix_caching=false").0, "tokens"), "60 x1; 64 x1; 900 x1");
}

#[test]
fn a_slice_of_a_long_trace_is_the_earliest_rows() {
    let rows = (0..1_100_000u64).rev().map(|row| format!("{row},{},1\n", 1 + row % 1000));
    let text = format!("time_ms,isl,osl\n{}", rows.collect::<String>());
    let slice = Options { first_row: 4, row_count: Some(2), ..Options::default() };
    assert!(read_trace(text.as_bytes(), &slice).unwrap().0.len() < 100_000);
    assert_eq!(arrivals(&text, slice).unwrap(), [(0, 5), (1000, 6)]);
}
