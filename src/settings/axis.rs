//! One axis of a custom runner.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::Ladder;
use crate::ladder::Rule;

/// How a custom runner spaces one axis: `[16, 64, 256]` or `{rule: linear, min: 1, step: 32, max: 100}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Axis {
    /// These sizes. The largest is the axis's limit.
    Sizes(Ladder),
    /// The sizes of a rule. Its `max` is the axis's limit.
    Rule(Rule),
}

impl Axis {
    /// The largest size that a step can have on this axis.
    pub fn limit(&self) -> u64 {
        match self {
            Self::Sizes(ladder) => ladder.top(),
            Self::Rule(rule) => rule.range().1,
        }
    }
}

// By hand, because an untagged enum loses the place and cause of an error.
impl<'de> Deserialize<'de> for Axis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SizesOrRule;

        impl<'de> Visitor<'de> for SizesOrRule {
            type Value = Axis;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of sizes, or a map like {rule: tokens, min: 16, max: 2048}")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, sizes: A) -> Result<Axis, A::Error> {
                Ladder::deserialize(SeqAccessDeserializer::new(sizes)).map(Axis::Sizes)
            }

            fn visit_map<A: MapAccess<'de>>(self, rule: A) -> Result<Axis, A::Error> {
                Rule::deserialize(MapAccessDeserializer::new(rule)).map(Axis::Rule)
            }
        }

        deserializer.deserialize_any(SizesOrRule)
    }
}
