//! Numbers and lists as people read them.

use std::fmt::Display;

use itertools::Itertools;

use crate::fit::Score;

/// `1,234,567`.
pub(super) fn number(value: u64) -> String {
    let digits = value.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// `1 step` or `2,000 steps`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// `7` or `9 to 16`.
pub(super) fn span<T: PartialEq + Display>(low: T, high: T) -> String {
    if low == high { low.to_string() } else { format!("{low} to {high}") }
}

/// A share that is not 0 never reads as 0.
pub(super) fn percent(share: f64, decimals: usize) -> String {
    let (value, least) = (100.0 * share, 0.1_f64.powi(decimals as i32));
    if value > 0.0 && value < least {
        format!("under {least:.decimals$}%")
    } else {
        format!("{value:.decimals$}%")
    }
}

/// The waste, or its range where the log only bounds the shapes.
pub(super) fn waste(score: &Score, decimals: usize) -> String {
    let [low, high] = score.waste_range.unwrap_or([score.waste; 2]);
    span(percent(low, decimals), percent(high, decimals))
}

pub(super) fn duration(seconds: f64) -> String {
    let (whole, minutes) = (seconds.round() as u64, (seconds / 60.0).round() as u64);
    match whole {
        ..60 => format!("{} s", (seconds * 1000.0).round() / 1000.0),
        60..3600 if whole % 60 == 0 => format!("{minutes} min"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", number(minutes / 60), minutes % 60),
    }
}

/// The first `most` items, and a count of the rest.
pub(super) fn some_of(mut items: impl Iterator<Item = impl Display>, most: usize) -> String {
    let shown = items.by_ref().take(most).join(", ");
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {} more", number(rest as u64)),
    }
}
