//! The saved form of a histogram.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};

use super::{Counts, Histogram, Observation, PromptBatching, Series, within_limit};
use crate::limits::MAX_SIZE;
use crate::{Error, Extent};

/// The format of the histogram files that this version writes, and the newest that it reads.
pub const FORMAT: u64 = 1;

/// Tells a histogram from a plan, which has a `format` too.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Histogram,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<S> {
    #[serde(deserialize_with = "known_format")]
    format: u64,
    kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    block_size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prompt_batching: Option<PromptBatching>,
    series: S,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    shape: Extent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ran_as: Option<Extent>,
    #[serde(default, skip_serializing_if = "is_zero")]
    earlier: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    later: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    unordered: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn known_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match u64::deserialize(deserializer)? {
        0 => Err(de::Error::custom("there is no format 0")),
        found if found > FORMAT => {
            Err(de::Error::custom(Error::NewerFormat { found, supported: FORMAT }))
        }
        found => Ok(found),
    }
}

struct AllRows<'a>(&'a BTreeMap<String, Series>);

impl Serialize for AllRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(name, series)| map.serialize_entry(name, &Rows(series)))?;
        map.end()
    }
}

/// A series as a list of rows.
struct Rows<S>(S);

impl Serialize for Rows<&Series> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(&Observation { shape, ran_as }, counts)| {
            let Counts { earlier, later, unordered } = *counts;
            Row { shape, ran_as, earlier, later, unordered }
        }))
    }
}

impl<'de> Deserialize<'de> for Rows<Series> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(RowList)
    }
}

struct RowList;

impl<'de> Visitor<'de> for RowList {
    type Value = Rows<Series>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of shapes with their counts")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<Self::Value, A::Error> {
        // A map built at once takes half the memory of one that grows in order.
        let mut all = Vec::new();
        while let Some(Row { shape, ran_as, earlier, later, unordered }) = rows.next_element()? {
            if Extent::largest(shape).max(ran_as.map_or(0, Extent::largest)) > MAX_SIZE {
                return Err(de::Error::custom(format!("a size is over the limit of {MAX_SIZE}")));
            }
            if ran_as.is_some_and(|ran_as| ran_as.size().is_some() != shape.size().is_some()) {
                return Err(de::Error::custom("shape and ran_as must have the same axes"));
            }
            let counts = Counts { earlier, later, unordered };
            if counts.total() > 0 {
                within_limit(all.len() + 1).map_err(de::Error::custom)?;
                all.push((Observation { shape, ran_as }, counts));
            }
        }
        all.sort_unstable_by_key(|&(seen, _)| seen);
        all.dedup_by(|(seen, counts), (first, sum)| {
            if seen == first {
                sum.absorb(*counts);
            }
            seen == first
        });
        Ok(Rows(all.into_iter().collect()))
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { ref series, block_size, prompt_batching } = *self;
        let series = AllRows(series);
        File { format: FORMAT, kind: Kind::Histogram, block_size, prompt_batching, series }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let File { block_size, prompt_batching, series, .. } =
            File::<BTreeMap<String, Rows<Series>>>::deserialize(deserializer)?;
        if block_size.is_some_and(|size| !(1..=MAX_SIZE).contains(&size)) {
            return Err(de::Error::custom(format!("block_size must be from 1 to {MAX_SIZE}")));
        }
        let series = series.into_iter().map(|(name, rows)| (name, rows.0)).collect();
        let histogram = Self { series, block_size, prompt_batching };
        within_limit(histogram.distinct()).map_err(de::Error::custom)?;
        Ok(histogram)
    }
}
