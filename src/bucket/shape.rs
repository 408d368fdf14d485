//! What a step needs, and what it is padded to.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A three-axis shape or bucket. Ordered like the tuple of its fields, and written `[batch, query, blocks]`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub struct Shape {
    /// Requests in the batch.
    pub batch: u64,
    /// Query tokens of each request; 1 in decode.
    pub query: u64,
    /// Context blocks: of each request in a prompt batch, of all requests in decode.
    pub blocks: u64,
}

impl Shape {
    /// A shape from its three sizes.
    pub const fn new(batch: u64, query: u64, blocks: u64) -> Self {
        Self { batch, query, blocks }
    }

    /// Whether this is at least `other` on every axis.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.batch >= other.batch && self.query >= other.query && self.blocks >= other.blocks
    }

    /// The larger size on each axis: what ranks that run together are padded to.
    pub fn join(self, other: Self) -> Self {
        Self::new(
            self.batch.max(other.batch),
            self.query.max(other.query),
            self.blocks.max(other.blocks),
        )
    }
}

impl From<[u64; 3]> for Shape {
    fn from([batch, query, blocks]: [u64; 3]) -> Self {
        Self { batch, query, blocks }
    }
}

impl From<Shape> for [u64; 3] {
    fn from(shape: Shape) -> Self {
        [shape.batch, shape.query, shape.blocks]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {})", self.batch, self.query, self.blocks)
    }
}

/// A shape or bucket of either kind: one size, or three. Written `412` or `[1, 412, 0]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Extent {
    /// A size on a ladder.
    Size(u64),
    /// A Gaudi shape.
    Shape(Shape),
}

impl Extent {
    /// The size on the longest axis.
    pub(crate) fn largest(self) -> u64 {
        match self {
            Self::Size(size) => size,
            Self::Shape(shape) => shape.batch.max(shape.query).max(shape.blocks),
        }
    }

    /// The size, if this has one axis.
    pub fn size(self) -> Option<u64> {
        match self {
            Self::Size(size) => Some(size),
            Self::Shape(_) => None,
        }
    }

    /// The shape, if this has three axes.
    pub fn shape(self) -> Option<Shape> {
        match self {
            Self::Size(_) => None,
            Self::Shape(shape) => Some(shape),
        }
    }
}

impl From<u64> for Extent {
    fn from(size: u64) -> Self {
        Self::Size(size)
    }
}

impl From<Shape> for Extent {
    fn from(shape: Shape) -> Self {
        Self::Shape(shape)
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Size(size) => size.fmt(f),
            Self::Shape(shape) => shape.fmt(f),
        }
    }
}

/// Reads `412`, `1,412,0`, `(1, 412, 0)` or `[1, 412, 0]`.
impl FromStr for Extent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let inner = text.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']);
        let sizes: Option<Vec<u64>> =
            inner.split(',').map(|size| size.trim().parse().ok()).collect();
        match sizes.as_deref() {
            Some(&[size]) => Ok(Self::Size(size)),
            Some(&[batch, query, blocks]) => Ok(Shape::new(batch, query, blocks).into()),
            _ => Err(Error::setting(
                "shape",
                format!("{text:?} is neither a size like 412 nor a shape like 1,412,0"),
            )),
        }
    }
}

// By hand, because an untagged enum loses the place and cause of an error.
impl<'de> Deserialize<'de> for Extent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SizeOrShape;

        impl<'de> Visitor<'de> for SizeOrShape {
            type Value = Extent;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a whole number that is not negative, or [batch, query, blocks]")
            }

            fn visit_u64<E: de::Error>(self, size: u64) -> Result<Extent, E> {
                Ok(Extent::Size(size))
            }

            fn visit_i64<E: de::Error>(self, size: i64) -> Result<Extent, E> {
                size.try_into()
                    .map(Extent::Size)
                    .map_err(|_| E::invalid_value(de::Unexpected::Signed(size), &self))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, sizes: A) -> Result<Extent, A::Error> {
                Shape::deserialize(de::value::SeqAccessDeserializer::new(sizes)).map(Extent::Shape)
            }
        }

        deserializer.deserialize_any(SizeOrShape)
    }
}
