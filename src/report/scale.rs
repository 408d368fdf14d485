//! Where a value lies on an axis, and which sizes share a bin.

use itertools::{Itertools, chain};

/// A logarithmic axis that turns linear below `knee`, so that it can show 0.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub low: f64,
    pub high: f64,
    pub knee: f64,
}

impl Scale {
    /// From 0 to 100.
    pub fn at(self, value: f64) -> f64 {
        let stretch = |value: f64| ((value + self.knee) / (self.low + self.knee)).ln();
        100.0 * stretch(value.max(self.low)) / stretch(self.high)
    }
}

/// An axis of whole sizes, cut into bins that end on round sizes.
pub(super) struct Bins {
    scale: Scale,
    /// The first and last size of each bin.
    bins: Vec<(u64, u64)>,
}

impl Bins {
    /// About `most` bins at most. Sizes far below `detail`, the smallest bucket, get little room.
    pub fn new(sizes: impl Iterator<Item = u64>, detail: u64, most: u64) -> Self {
        let (low, high) = sizes.minmax().into_option().unwrap_or((0, 0));
        let octave = |size: u64| size.max(1).ilog2();
        let octaves = octave(high).saturating_sub(octave(low.max(detail))) + 1;
        let per_octave = 1 << octave((most / u64::from(octaves)).min(8));
        let narrowest = ((1 << octave(detail)) / per_octave).max(1);
        let bin = |first: u64| {
            let width = ((1 << octave(first.saturating_sub(1))) / per_octave).max(narrowest);
            (first, first.checked_next_multiple_of(width).unwrap_or(high).min(high))
        };
        let next = |&(_, last): &(u64, u64)| (last < high).then(|| bin(last + 1));
        let bins = std::iter::successors(Some(bin(low)), next).collect();
        // Without room of its own, 0 would be a sliver.
        let knee = if low == 0 { 2.0 } else { (detail as f64).max(2.0) };
        Self { scale: Scale { low: low as f64 - 0.5, high: high as f64 + 0.5, knee }, bins }
    }

    pub fn at(&self, size: u64) -> f64 {
        self.scale.at(size as f64)
    }

    /// The first and last size of the bin that holds `size`.
    pub fn bin(&self, size: u64) -> (u64, u64) {
        let index = self.bins.partition_point(|&(_, last)| last < size);
        self.bins.get(index).copied().unwrap_or((size, size))
    }

    pub fn edges(&self, (first, last): (u64, u64)) -> (f64, f64) {
        (self.scale.at(first as f64 - 0.5), self.scale.at(last as f64 + 0.5))
    }

    /// The smallest size, then powers of two from the largest down.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let (low, high) = (self.bins[0].0, self.bins[self.bins.len() - 1].1);
        let powers =
            (0..64).rev().map(|power| 1 << power).filter(move |s| (low..=high).contains(s));
        chain![[low], powers, [high]].map(|size: u64| {
            let text = match size.trailing_zeros() {
                20..64 => format!("{}M", size >> 20),
                10..20 => format!("{}K", size >> 10),
                _ => size.to_string(),
            };
            (self.at(size), text)
        })
    }
}
