//! Three-axis buckets and Gaudi's rule for choosing one.

mod set;
mod shape;
mod table;

pub use set::BucketSet;
pub(crate) use set::Row;
pub use shape::{Extent, Shape};
