//! Numbers and lists within a line.

use itertools::Itertools;

use crate::limits::MAX_BUCKETS;
use crate::{Extent, Shape};

pub(super) fn after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    Some(text.split_once(label)?.1)
}

/// The number that `text` starts with, unless the log is cut off there.
pub(super) fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.')?;
    text[..end].trim_end_matches('.').parse().ok()
}

pub(super) fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// The sizes of the list that `text` starts with.
pub(super) fn list(text: &str) -> Option<Vec<u64>> {
    Some(numbers(text.strip_prefix('[')?.split_once(']')?.0).take(MAX_BUCKETS as usize).collect())
}

/// The three numbers before the first closing bracket.
pub(super) fn triple(text: &str) -> Option<Extent> {
    let (batch, query, blocks) = numbers(text.split_once(')')?.0).collect_tuple()?;
    Some(Shape::new(batch, query, blocks).into())
}
