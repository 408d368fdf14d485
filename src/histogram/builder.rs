//! Counting one source as it streams by.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};

use super::{Counts, Histogram, Observation, Series, within_limit};
use crate::{Extent, Result};

/// A segment is this fraction of the steps before it, so about 22 lie past the middle at any time and the halves
/// meet within 1% of it.
const SEGMENT_FRACTION: u64 = 32;
/// Plain sizes below this are found by index, without hashing.
const INDEXED_SIZES: u64 = 1 << 16;
const NO_SLOT: u32 = u32::MAX;

/// A series of one [`Builder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeriesId(usize);

/// Counts the observations of one source and keeps its earlier and later half apart, without knowing its length.
///
/// ```
/// use padplan::histogram::{Builder, Histogram, Observation};
///
/// let mut builder = Builder::new();
/// let tokens = builder.series(Histogram::TOKENS);
/// for size in [7, 7, 7, 300] {
///     builder.add(tokens, Observation::of(size), 1)?;
///     builder.advance(1);
/// }
/// let sevens = builder.finish().series[Histogram::TOKENS][&Observation::of(7)];
/// assert_eq!((sevens.earlier, sevens.later), (2, 1));
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Builder {
    series: Vec<Index>,
    slots: Vec<Slot>,
    /// The slots that the open segment has counted in.
    touched: Vec<u32>,
    /// Closed segments that are not yet known to lie in the earlier half, oldest first.
    undecided: VecDeque<Segment>,
    open_since: u64,
    steps: u64,
}

#[derive(Clone, Debug, Default)]
struct Index {
    name: String,
    by_size: Vec<u32>,
    by_hash: HashMap<Observation, u32, BuildHasherDefault<WordHasher>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    earlier: u64,
    open: u64,
}

#[derive(Clone, Debug)]
struct Segment {
    middle: u64,
    counts: Vec<(u32, u64)>,
}

impl Builder {
    /// A builder that has counted nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The series of this name, which is made if it is new. One that stays empty is left out of the histogram.
    pub fn series(&mut self, name: &str) -> SeriesId {
        SeriesId(self.series.iter().position(|index| index.name == name).unwrap_or_else(|| {
            self.series.push(Index { name: name.to_owned(), ..Index::default() });
            self.series.len() - 1
        }))
    }

    /// Counts `seen` `times` times in the current step. Past [`MAX_SHAPES`](super::MAX_SHAPES) a new one is refused.
    ///
    /// # Panics
    /// If `series` came from another builder.
    #[inline]
    pub fn add(&mut self, series: SeriesId, seen: Observation, times: u64) -> Result<()> {
        if times == 0 {
            return Ok(());
        }
        let index = &self.series[series.0];
        let known = match indexed_size(seen) {
            Some(size) => index.by_size.get(size),
            None => index.by_hash.get(&seen),
        };
        let id = match known {
            Some(&id) if id != NO_SLOT => id,
            _ => self.new_slot(series, seen)?,
        };
        let slot = &mut self.slots[id as usize];
        if slot.open == 0 {
            self.touched.push(id);
        }
        slot.open = slot.open.saturating_add(times);
        Ok(())
    }

    #[cold]
    fn new_slot(&mut self, series: SeriesId, seen: Observation) -> Result<u32> {
        within_limit(self.slots.len() + 1)?;
        let id = self.slots.len() as u32;
        self.slots.push(Slot::default());
        let index = &mut self.series[series.0];
        match indexed_size(seen) {
            Some(size) => {
                index.by_size.resize(index.by_size.len().max(size + 1), NO_SLOT);
                index.by_size[size] = id;
            }
            None => _ = index.by_hash.insert(seen, id),
        }
        Ok(id)
    }

    /// Ends the current step, or a run of `steps` whose order is not known. What was added since the last call
    /// stays in one half. A source that never advances, or does so only once, is unordered.
    #[inline]
    pub fn advance(&mut self, steps: u64) {
        self.steps = self.steps.saturating_add(steps);
        if self.steps - self.open_since > self.open_since / SEGMENT_FRACTION {
            self.close_segment();
        }
    }

    /// The steps so far.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The number of distinct observations so far.
    #[inline]
    pub fn distinct(&self) -> usize {
        self.slots.len()
    }

    #[cold]
    fn close_segment(&mut self) {
        let slots = &mut self.slots;
        let take = |id: u32| (id, std::mem::take(&mut slots[id as usize].open));
        let counts = self.touched.drain(..).map(take).collect();
        self.undecided.push_back(Segment { middle: self.open_since.midpoint(self.steps), counts });
        self.open_since = self.steps;
        // The middle of the source only moves on, so a segment before it is settled.
        while self.undecided.front().is_some_and(|oldest| oldest.middle < self.steps / 2) {
            for (id, times) in self.undecided.pop_front().into_iter().flat_map(|old| old.counts) {
                let earlier = &mut slots[id as usize].earlier;
                *earlier = earlier.saturating_add(times);
            }
        }
    }

    /// The counts. To look at them and go on counting, finish a clone.
    pub fn finish(mut self) -> Histogram {
        self.close_segment();
        let settled = |slot: Slot| Counts { earlier: slot.earlier, ..Counts::default() };
        let mut counts: Vec<Counts> = self.slots.into_iter().map(settled).collect();
        for (id, later) in self.undecided.into_iter().flat_map(|segment| segment.counts) {
            counts[id as usize].absorb(Counts { later, ..Counts::default() });
        }
        if counts.iter().all(|c| c.earlier == 0) || counts.iter().all(|c| c.later == 0) {
            for c in &mut counts {
                *c = Counts { unordered: c.total(), ..Counts::default() };
            }
        }
        let series = self.series.into_iter().map(|index| {
            let sizes = (0u64..).map(Observation::of).zip(index.by_size);
            let all = sizes.filter(|&(_, id)| id != NO_SLOT).chain(index.by_hash);
            (index.name, all.map(|(seen, id)| (seen, counts[id as usize])).collect::<Series>())
        });
        let series = series.filter(|(_, series)| !series.is_empty()).collect();
        Histogram { series, ..Histogram::default() }
    }
}

#[inline]
fn indexed_size(seen: Observation) -> Option<usize> {
    match seen {
        Observation { shape: Extent::Size(size @ ..INDEXED_SIZES), ran_as: None } => {
            Some(size as usize)
        }
        _ => None,
    }
}

/// One multiplication a word. The standard hasher would take longer than parsing the step did.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = self.0.wrapping_add(word).wrapping_mul(0xf135_7aea_2e62_a9c5);
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        // The best-mixed bits are the high ones, and the table indexes by the low ones.
        self.0.rotate_left(26)
    }
}
