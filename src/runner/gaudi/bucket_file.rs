//! The file of `VLLM_BUCKETING_FROM_FILE`: Python tuples of numbers, lists and ranges, one product a line.

use std::fmt::Write;

use itertools::iproduct;

use crate::limits::{MAX_BUCKETS, MAX_SIZE};
use crate::{Error, Result, Shape};

/// The runner does not expand a longer range.
const MAX_RANGE: u64 = 10_000;

/// Every bucket that `text` lists, in its order. Refuses a line that the runner would fail on or misread.
pub(super) fn parse(name: &str, text: &str) -> Result<Vec<Shape>> {
    let mut buckets = Vec::new();
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines) {
        let code = line.split('#').next().unwrap_or_default().trim();
        if code.is_empty() {
            continue;
        }
        let [batch, query, blocks] = Line(code).triple().map_err(|problem| {
            let shown: String = code.chars().take(60).collect();
            Error::at_line(number, format!("{problem} in {shown:?}, in the bucket file {name}"))
        })?;
        let count = [&batch, &query, &blocks]
            .iter()
            .fold(1, |count: u64, sizes| count.saturating_mul(sizes.len() as u64));
        let total = count.saturating_add(buckets.len() as u64);
        if total > MAX_BUCKETS {
            let what = format!("buckets up to line {number} of the bucket file {name}");
            return Err(Error::TooLarge { what, asked: total, limit: MAX_BUCKETS });
        }
        buckets.extend(iproduct!(&batch, &query, &blocks).map(|(&b, &q, &c)| Shape::new(b, q, c)));
    }
    Ok(buckets)
}

/// One plain triple a line: the only form that every release reads.
pub(super) fn write(buckets: impl Iterator<Item = Shape>) -> String {
    buckets.fold(String::new(), |mut text, bucket| {
        let _ = writeln!(text, "{bucket}");
        text
    })
}

/// What is left of a line.
struct Line<'a>(&'a str);

type Parsed<T> = std::result::Result<T, String>;

impl Line<'_> {
    fn triple(&mut self) -> Parsed<[Vec<u64>; 3]> {
        let close = if self.take("(") { ")" } else { "" };
        let items = self.separated(close, Self::item)?;
        let (Ok(items), "") = (<[Vec<u64>; 3]>::try_from(items), self.0.trim()) else {
            return Err("expected (batch, query, blocks)".to_owned());
        };
        if items[..2].iter().any(|sizes| sizes.contains(&0)) {
            return Err("batch and query must be at least 1".to_owned());
        }
        Ok(items)
    }

    fn item(&mut self) -> Parsed<Vec<u64>> {
        let numbers = if self.take("[") {
            self.separated("]", Self::number)?
        } else if self.take("range(") {
            range(&self.separated(")", Self::number)?)?
        } else {
            vec![self.number()?]
        };
        numbers
            .into_iter()
            .map(|n| u64::try_from(n).map_err(|_| format!("{n} is negative")))
            .collect()
    }

    /// Parts with commas between and perhaps after them, up to `close`; up to the end if that is empty.
    fn separated<T>(
        &mut self,
        close: &str,
        part: impl Fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let closes = |line: &mut Self| {
            if close.is_empty() { line.0.trim().is_empty() } else { line.take(close) }
        };
        let mut parts = Vec::new();
        while !closes(self) {
            // No line of three items holds this many.
            if parts.len() as u64 > MAX_BUCKETS || (close != "]" && parts.len() == 3) {
                return Err("too many items".to_owned());
            }
            parts.push(part(self)?);
            if !self.take(",") {
                return closes(self)
                    .then_some(parts)
                    .ok_or_else(|| format!("expected a comma or {close:?}"));
            }
        }
        Ok(parts)
    }

    fn number(&mut self) -> Parsed<i64> {
        let text = self.0.trim_start();
        let end = text
            .find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c))
            .unwrap_or(text.len());
        let (word, rest) = text.split_at(end);
        self.0 = rest;
        let digits = word.trim_start_matches(['+', '-']);
        // Python reads 007 as an error, not as 7.
        let zero_padded = digits.starts_with('0') && !digits.trim_start_matches('0').is_empty();
        let number = word
            .replace('_', "")
            .parse()
            .ok()
            .filter(|n: &i64| n.unsigned_abs() <= MAX_SIZE && !zero_padded);
        number.ok_or_else(|| {
            format!("expected a whole number up to {MAX_SIZE}, a [list] or a range(start, stop)")
        })
    }

    fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }
}

fn range(arguments: &[i64]) -> Parsed<Vec<i64>> {
    let (start, stop, step) = match *arguments {
        [start, stop] => (start, stop, 1),
        [start, stop, step] if step != 0 => (start, stop, step),
        _ => return Err("a range needs a start, a stop and perhaps a step other than 0".to_owned()),
    };
    let count = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
    if count > MAX_RANGE {
        return Err(format!("the runner reads ranges of at most {MAX_RANGE} values"));
    }
    Ok((0..count as i64).map(|index| start + index * step).collect())
}
