//! SGLang's batch lines, of which those for decode are samples.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::Regex;

use super::log::size;
use crate::histogram::{Builder, Counts, Observation};
use crate::limits::MAX_SIZE;
use crate::workload::Note;
use crate::workload::number::digits;
use crate::{Error, Histogram, Result};

const DEFAULT_INTERVAL: u64 = 40;
const MOST_GAPS: usize = 1000;

static INTERVAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)decode[_-]log[_-]interval\\?['"]?[=: ] *(\d+)"#).expect("a fixed pattern")
});

pub(super) struct Batches {
    /// Prefill lines, and the decode lines whose interval is known.
    weighted: Builder,
    /// Decode lines that count once until the interval is found.
    unweighted: Builder,
    given_interval: Option<u64>,
    logged_interval: Option<u64>,
    /// The step number of the last decode line plus the prefill lines since.
    accounted_for: Option<u64>,
    /// How often each number of decode steps lay between two numbered decode lines.
    gaps: BTreeMap<u64, u64>,
}

impl Batches {
    pub(super) fn new(given_interval: Option<u64>) -> Self {
        Self {
            weighted: Builder::new(),
            unweighted: Builder::new(),
            given_interval,
            logged_interval: None,
            accounted_for: None,
            gaps: BTreeMap::new(),
        }
    }

    pub(super) fn server_args(&mut self, line: &[u8]) {
        let interval = INTERVAL.captures(line).and_then(|found| digits(&found[1]));
        let interval = interval.filter(|steps| (1..=MAX_SIZE).contains(steps));
        self.logged_interval = interval.or(self.logged_interval);
    }

    pub(super) fn prefill(&mut self, record: &[u8]) -> Result<()> {
        self.accounted_for = self.accounted_for.map(|step| step.saturating_add(1));
        count(&mut self.weighted, Histogram::PREFILL_TOKENS, field(record, "#new-token")?, 1)
    }

    pub(super) fn decode(&mut self, record: &[u8]) -> Result<()> {
        let requests = field(record, "#running-req")?;
        if let Some(steps) = self.given_interval.or(self.logged_interval) {
            return count(&mut self.weighted, Histogram::DECODE_REQUESTS, requests, steps);
        }
        let label = record.split(|&byte| byte == b'#').next().unwrap_or_default();
        let step = label.split(|byte| b"[]".contains(byte)).nth(1).and_then(digits);
        let gap = step.zip(self.accounted_for).and_then(|(now, then)| now.checked_sub(then));
        if let Some(gap @ 1..=MAX_SIZE) = gap.filter(|_| self.gaps.len() < MOST_GAPS) {
            *self.gaps.entry(gap).or_default() += 1;
        }
        self.accounted_for = step;
        count(&mut self.unweighted, Histogram::DECODE_REQUESTS, requests, 1)
    }

    pub(super) fn finish(self, notes: &mut Vec<Note>) -> Result<Histogram> {
        let all: u64 = self.gaps.values().sum();
        let usual_gap = self.gaps.iter().find(|&(_, &times)| times * 2 > all).map(|(&gap, _)| gap);
        let shown = usual_gap.or(self.logged_interval);
        let steps = shown.unwrap_or(DEFAULT_INTERVAL);
        if shown.is_none() && self.unweighted.steps() > 0 {
            notes.push(Note::AssumedInterval { steps });
        }
        let mut histogram = self.unweighted.finish();
        histogram.map_counts(|Counts { earlier, later, unordered }| Counts {
            earlier: earlier.saturating_mul(steps),
            later: later.saturating_mul(steps),
            unordered: unordered.saturating_mul(steps),
        });
        histogram.merge(self.weighted.finish())?;
        Ok(histogram)
    }
}

fn count(builder: &mut Builder, series: &str, size: u64, steps: u64) -> Result<()> {
    if size > 0 {
        let series = builder.series(series);
        builder.add(series, Observation::of(size), steps)?;
        builder.advance(steps);
    }
    Ok(())
}

/// The value in `name: 12,`. Without its comma it may be cut short.
fn field(record: &[u8], name: &str) -> Result<u64> {
    let parts = record.split(|&byte| byte == b',').tuple_windows().map(|(part, _)| part);
    let mut values = parts.filter_map(|part| {
        let (label, value) = part.split_at(memchr::memrchr(b':', part)?);
        let label = label.get(label.len().checked_sub(name.len())?..)?;
        label.eq_ignore_ascii_case(name.as_bytes()).then(|| &value[1..])
    });
    size(name, values.next().ok_or_else(|| Error::input(format!("the batch line has no {name}")))?)
}
