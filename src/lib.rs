//! Plans, proves and fits the padded shapes (buckets) that LLM runners compile before they serve.

mod bucket;
#[cfg(feature = "cli")]
pub mod cli;
mod error;
pub mod fit;
pub mod histogram;
pub mod ladder;
pub mod limits;
pub mod plan;
#[cfg(feature = "formats")]
pub mod profile;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "formats")]
pub mod report;
mod runner;
pub mod runtime;
pub mod settings;
#[cfg(feature = "formats")]
pub mod text;
pub mod workload;

pub use bucket::{BucketSet, Extent, Shape};
pub use error::{Error, Result};
pub use histogram::Histogram;
pub use ladder::Ladder;
pub use plan::Plan;
pub use settings::{Engine, Runner, Settings};
