//! Plans, proves and fits the padded shapes (buckets) that LLM runners compile before they serve.
//!
//! | To | Use |
//! |---|---|
//! | pad a size or a shape | [`Ladder`], [`BucketSet`] |
//! | turn [`Settings`] into buckets, check them and export them | [`Plan`] |
//! | fit buckets to a [`Histogram`] of traffic | [`fit`], [`workload`] |
//! | guard, pad and record the steps of a runner | [`runtime`] |
//!
//! The library reads no environment and opens no path. Without default features it builds on serde, itertools and
//! thiserror. `yaml` adds plan files; `formats` adds the readers of logs, traces and scripts, the profile tools and
//! the report; `cli`, the default, adds the command.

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

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
