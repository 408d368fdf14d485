//! tpu-inference's batch statistics.

use std::io::Read;

use super::json::{Fields, Layout, for_each_record};
use crate::workload::lines::Lines;
use crate::workload::step::StepCounter;
use crate::workload::{Counting, Note, Step};
use crate::{Error, Histogram, Result};

pub(super) const TOTAL: &str = "total_num_scheduled_tokens";
const PADDED: &str = "padded_total_num_scheduled_tokens";

pub(super) enum Steps {
    /// A step and its padded tokens: a file of the phased profiler, which belongs with its neighbours.
    One(Step, Option<u64>),
    Many(Histogram),
}

pub(super) fn read(
    lines: Lines<impl Read>,
    layout: Layout,
    counting: Counting,
    notes: &mut Vec<Note>,
) -> Result<Steps> {
    let (mut counter, mut last) = (StepCounter::new(counting), (Step::default(), None));
    for_each_record(lines, layout, notes, |fields| {
        last = step(fields)?;
        counter.count(&last.0, last.1)
    })?;
    Ok(match counter.steps() {
        1 => Steps::One(last.0, last.1),
        _ => Steps::Many(counter.finish()),
    })
}

/// A step and its padded tokens.
pub(super) fn step(fields: &Fields<'_>) -> Result<(Step, Option<u64>)> {
    let given = |key| fields.get(key).map(|_| fields.size(key)).transpose();
    let (tokens, padded) = (fields.size(TOTAL)?, given(PADDED)?);
    if padded.is_some_and(|padded| padded < tokens) {
        return Err(Error::input(format!("{PADDED} is less than {TOTAL}")));
    }
    let requests = given("num_reqs")?.unwrap_or(0);
    let prefill_tokens = given("num_prefill_tokens")?.unwrap_or(0);
    // Drafts count as decode tokens, so with speculation the requests can only be bounded.
    let not_prefilling = requests.saturating_sub(u64::from(prefill_tokens > 0));
    let decode_requests = given("num_decode_tokens")?.unwrap_or(0).min(not_prefilling);
    Ok((Step { tokens, requests, prefill_tokens, decode_requests, ..Step::default() }, padded))
}
