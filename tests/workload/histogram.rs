use padplan::histogram::{Builder, Counts, MAX_SHAPES, Observation, PromptBatching};
use padplan::workload::{Options, write_histogram};
use padplan::{Error, Histogram, Shape};

use crate::{assert_refused, halves, read, read_with, sample, series};

#[test]
fn the_halves_meet_near_the_middle_at_any_length() {
    for steps in (2..300).chain([1000, 4097, 123_457]) {
        let mut builder = Builder::new();
        let id = builder.series("step");
        for step in 0..steps {
            builder.add(id, Observation::of(step), 1).unwrap();
            builder.advance(1);
        }
        let histogram = builder.finish();
        let [earlier, later, unordered] = halves(&histogram, "step");
        assert_eq!((earlier + later, unordered), (steps, 0));
        assert!(earlier.abs_diff(steps / 2) <= 1 + steps / 100, "{earlier} of {steps}");
        assert!(histogram.series["step"].values().is_sorted_by_key(|counts| counts.later));
    }
}

#[test]
fn a_source_of_one_run_has_no_order() {
    for advance in [0, 1, 900] {
        let mut builder = Builder::new();
        let id = builder.series("size");
        builder.series("never used");
        builder.add(id, Observation::of(8), 900).unwrap();
        builder.advance(advance);
        let histogram = builder.finish();
        assert_eq!((halves(&histogram, "size"), histogram.series.len()), ([0, 0, 900], 1));
    }
}

#[test]
fn too_many_shapes_are_refused_and_known_ones_still_count() {
    let mut builder = Builder::new();
    let id = builder.series("size");
    (0..MAX_SHAPES).try_for_each(|size| builder.add(id, Observation::of(size), 1)).unwrap();
    let error = builder.add(id, Observation::of(MAX_SHAPES), 1).unwrap_err();
    assert!(matches!(error, Error::TooLarge { limit: MAX_SHAPES, .. }));
    builder.add(id, Observation::of(MAX_SHAPES - 1), 1).unwrap();
}

#[test]
fn a_format_1_file_loads_and_is_written_back_unchanged() {
    let file = sample("histogram.format1.json");
    let histogram = read(&file, "").0;
    assert_eq!(histogram.block_size, Some(128));
    assert_eq!(
        histogram.prompt_batching,
        Some(PromptBatching::Batched { limit: 4, token_budget: 2048 })
    );
    assert_eq!(series(&histogram, "decode"), "(11, 1, 301)>(16, 1, 384) x2");
    let fresh = histogram.series["prompt"][&Observation::of(Shape::new(2, 412, 0))];
    assert_eq!(fresh, Counts { earlier: 5, later: 4, unordered: 0 });

    let mut written = Vec::new();
    write_histogram(&histogram, &mut written).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), file);
    let twice = file.replace("[1, 100, 3]", "[2, 412, 0]");
    assert_eq!(series(&read(twice, "").0, "prompt"), "(2, 412, 0) x10");
    let yaml = serde_yaml::to_string(&histogram).unwrap();
    assert_eq!(serde_yaml::from_str::<Histogram>(&yaml).unwrap(), histogram);
}

#[test]
fn broken_and_newer_files_are_refused() {
    let file = sample("histogram.format1.json");
    let newer = file.replace("\"format\": 1", "\"unknown\": [], \"format\": 2");
    let error = read_with(newer, "", &Options::default()).unwrap_err();
    assert!(matches!(error, Error::NewerFormat { found: 2, supported: 1 }));
    assert_refused(&file[..file.len() - 9], "", "cut off");
    assert_refused(file.replace("\"later\": 4", "\"latter\": 4"), "", "line 16: unknown field");
    assert_refused(file.replace("[16, 1, 384]", "16"), "", "same axes");
    assert_refused(file.replace("412", "4000000000"), "", "over the limit");
    assert_refused(
        r#"{"format": 1, "runner": "tpu", "buckets": {}}"#,
        "",
        "a plan, not a workload",
    );
}

#[test]
fn merging_keeps_the_halves_and_refuses_other_counting() {
    let one = read(sample("histogram.format1.json"), "").0;
    let mut sum = one.clone();
    sum.merge(one.clone()).unwrap();
    assert_eq!(halves(&sum, "tokens"), [2, 4, 846]);

    let before = sum.clone();
    let error = sum.merge(Histogram { block_size: Some(16), ..one.clone() }).unwrap_err();
    assert!(error.to_string().starts_with("block_size: shapes counted with 16"), "{error}");
    let merged = Histogram { prompt_batching: Some(PromptBatching::Merged), ..one };
    assert!(sum.merge(merged).unwrap_err().to_string().contains("merged prefill"));
    assert_eq!(sum, before);
}

#[test]
fn a_saved_histogram_must_match_the_settings_only_where_they_matter() {
    let file = sample("histogram.format1.json");
    assert_refused(&file, "runner=gaudi", "up to 4 prompts");
    assert_refused(&file, "block_size=256", "--block-size 128");
    assert_eq!(read(&file, "runner=gaudi VLLM_PROMPT_BS_BUCKET_MAX=4").0.series.len(), 3);
    assert_eq!(read(&file, "runner=vllm block_size=16").0.series.len(), 1);
}
