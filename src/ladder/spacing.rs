//! The arithmetic of each runner's rule, faults included. `min` and `max` arrive within `MAX_SIZE`.

use std::iter::successors;

use super::Ladder;
use crate::limits::{MAX_BUCKETS, MAX_SIZE, at_least_one, at_most};
use crate::{Error, Result};

/// tpu-inference never pads to fewer requests than this.
const MIN_REQUESTS: u64 = 8;

/// The padding-aware rule visits every multiple of its step, kept or not.
const MAX_VISITED: u64 = 16 * MAX_BUCKETS;

/// tpu-inference's padded request count: the next power of two, at least 8, and at most `limit`.
#[inline]
pub fn padded_requests(count: u64, limit: u64) -> u64 {
    count.max(MIN_REQUESTS).checked_next_power_of_two().map_or(limit, |padded| padded.min(limit))
}

/// The size that Gaudi compiles when no bucket fits: a multiple of `step` times the cube root of `size`.
pub fn fallback_size(size: u64, step: u64) -> Result<u64> {
    if size <= 1 {
        return Ok(size);
    }
    at_least_one("step", step)?;
    // In floating point, as the runner has it: the exact root differs from about 10^14 on.
    let root = (size as f64).powf(1.0 / 3.0).ceil() as u64;
    root.checked_mul(step)
        .and_then(|stride| size.checked_next_multiple_of(stride))
        .ok_or_else(|| Error::TooLarge { what: "size".into(), asked: size, limit: MAX_SIZE })
}

/// tpu-inference's token ladder: [`Rule::Tokens`](super::Rule::Tokens) cut at `max` rounded up to a multiple of `min`,
/// with that size and the `extra` ones added.
pub fn tokens_within_budget(min: u64, max: u64, gap: u64, extra: &[u64]) -> Result<Ladder> {
    let generated = tokens(at_most("min", min, MAX_SIZE)?, at_most("max", max, MAX_SIZE)?, gap)?;
    let budget = max.next_multiple_of(min);
    Ladder::new(
        generated
            .into_iter()
            .filter(|&rung| rung <= budget)
            .chain([budget])
            .chain(extra.iter().copied()),
    )
}

pub(super) fn tokens(min: u64, max: u64, gap: u64) -> Result<Vec<u64>> {
    power_of_two("min", min)?;
    if at_most("gap", gap, MAX_SIZE)? == 0 {
        return Ok(successors(Some(min), |&rung| (rung < max).then_some(rung * 2)).collect());
    }
    let mut rungs: Vec<u64> = doubling(min).take_while(|&rung| rung <= gap).collect();
    let start = rungs.last().copied().unwrap_or(min / 2);
    let steps = rung_count(max.saturating_sub(start).div_ceil(gap))?;
    rungs.extend((1..=steps).map(|step| start + step * gap));
    Ok(rungs)
}

pub(super) fn requests(min: u64, max: u64) -> Result<Vec<u64>> {
    power_of_two("min", min)?;
    let first = Some(min.max(MIN_REQUESTS)).filter(|&first| first <= max);
    Ok(successors(first, |&rung| (rung < max).then(|| padded_requests(rung + 1, max))).collect())
}

pub(super) fn linear(min: u64, step: u64, max: u64) -> Result<Vec<u64>> {
    ordered(min, max)?;
    if max == 0 {
        return Ok(vec![0]);
    }
    at_least_one("step", step)?;
    let first = if min == 0 { step } else { min };
    let multiples = first.div_ceil(step)..=max / step;
    rung_count((multiples.end() + 1).saturating_sub(*multiples.start()))?;
    let ramp = doubling(first).take_while(|&rung| rung < step && rung <= max);
    Ok((min == 0).then_some(0).into_iter().chain(ramp).chain(multiples.map(|n| n * step)).collect())
}

pub(super) fn exponential(
    min: u64,
    step: u64,
    max: u64,
    limit: u64,
    exact_top: bool,
) -> Result<Vec<u64>> {
    at_least_one("limit", limit)?;
    if at_most("limit", limit, MAX_BUCKETS)? == 1 {
        return Ok(vec![max]);
    }
    at_least_one("step", step)?;
    let first = if min <= 1 { step } else { min } as f64;
    // The order of these operations decides the last bit, and with it one ladder in seven.
    let size =
        |index: u64| first * (max as f64 / first).powf((1.0 / (limit - 1) as f64) * index as f64);
    let rounded = |index| (size(index) / step as f64).ceil() as u64 * step;
    let mut rungs: Vec<u64> = (0..limit)
        .map(|index| if exact_top && index == limit - 1 { max } else { rounded(index) })
        .chain((min <= 1).then_some(min))
        .collect();
    rungs.sort_unstable();
    rungs.dedup();
    if let Some(top) = rungs.last_mut() {
        *top = max.min(*top);
    }
    Ok(rungs)
}

pub(super) fn padding_aware(
    min: u64,
    step: u64,
    max: u64,
    pad_max: u64,
    pad_percent: u64,
) -> Result<Vec<u64>> {
    ordered(min, max)?;
    at_least_one("step", step)?;
    if pad_percent > 50 {
        return Err(Error::setting(
            "pad_percent",
            format!("must be from 0 to 50, not {pad_percent}"),
        ));
    }
    at_most("multiples of the step", (max - min) / step, MAX_VISITED)?;
    let pad_max = if pad_max == 0 { max } else { pad_max };
    let (mut rungs, mut last, mut size) = (vec![min], min, min);
    while size <= max {
        let (next, kept) = if size <= step {
            let doubled = (last * 2).max(1);
            (doubled, (doubled <= max).then_some(doubled))
        } else {
            let padding = size + step - last - 1;
            let too_much = padding as f64 / (size + step) as f64 > pad_percent as f64 / 100.0
                || padding > pad_max;
            (
                size + step,
                ((too_much || size.is_multiple_of(pad_max)) && size != last).then_some(size),
            )
        };
        if let Some(rung) = kept {
            rungs.push(rung);
            rung_count(rungs.len() as u64)?;
            last = rung;
        }
        size = next;
    }
    rungs.push(max);
    Ok(rungs)
}

pub(super) fn ordered(min: u64, max: u64) -> Result<()> {
    if min > max {
        return Err(Error::setting("min", format!("the minimum {min} is above the maximum {max}")));
    }
    Ok(())
}

fn doubling(first: u64) -> impl Iterator<Item = u64> {
    successors(Some(first), |rung| rung.checked_mul(2))
}

fn rung_count(count: u64) -> Result<u64> {
    at_most("rungs in a ladder", count, MAX_BUCKETS)
}

fn power_of_two(name: &str, value: u64) -> Result<()> {
    if !value.is_power_of_two() {
        return Err(Error::setting(name, format!("must be a power of two, not {value}")));
    }
    Ok(())
}
