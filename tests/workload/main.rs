//! Histograms, the readers of logs and traces, and replay.
#![cfg(feature = "cli")]

mod commands;
mod histogram;
mod logs;
mod replay;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod traces;

use padplan::workload::{Note, Options, Reader};
use padplan::{Histogram, Result, Settings};

fn sample(name: &str) -> String {
    let file = std::fs::File::open(support::fixture(&format!("workload/{name}"))).unwrap();
    std::io::read_to_string(padplan::text::decode(file).unwrap()).unwrap()
}

/// Settings from words such as `runner=tpu max_num_seqs=4 VLLM_MERGED_PREFILL=1`.
fn settings(words: &str) -> Settings {
    let mut settings = Settings::default();
    for (key, value) in words.split_whitespace().map(|word| word.split_once('=').unwrap()) {
        match key {
            "runner" => settings.runner = Some(value.parse().unwrap()),
            _ if key.starts_with("VLLM") => settings.set_env(key, value, "the test"),
            _ => settings.set(key, value, "the test").unwrap(),
        }
    }
    settings
}

fn read_with(
    text: impl AsRef<[u8]>,
    words: &str,
    options: &Options,
) -> Result<(Histogram, Vec<Note>)> {
    let settings = settings(words);
    let mut reader = Reader::new(&settings, options)?;
    let notes = reader.add(padplan::text::decode(text.as_ref())?)?;
    Ok((reader.finish()?.0, notes))
}

#[track_caller]
fn read(text: impl AsRef<[u8]>, words: &str) -> (Histogram, Vec<Note>) {
    read_with(text, words, &Options::default()).unwrap()
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, words: &str, message: &str) {
    let error = read_with(text, words, &Options::default()).unwrap_err().to_string();
    assert!(error.contains(message), "no {message:?} in {error:?}");
}

/// A series as `13>16 x420; 20 x1`: shape, what it ran as, and count.
fn series(histogram: &Histogram, name: &str) -> String {
    let rows = histogram.series[name].iter().map(|(seen, counts)| {
        let ran_as = seen.ran_as.map(|bucket| format!(">{bucket}")).unwrap_or_default();
        format!("{}{ran_as} x{}", seen.shape, counts.total())
    });
    rows.collect::<Vec<_>>().join("; ")
}

/// The earlier, later and unordered counts of a series.
fn halves(histogram: &Histogram, name: &str) -> [u64; 3] {
    let counts = histogram.series[name].values();
    counts.fold([0; 3], |[a, b, c], counts| {
        [a + counts.earlier, b + counts.later, c + counts.unordered]
    })
}
