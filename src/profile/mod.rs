//! Layer tables, merged traces and profiler settings.

mod decimal;
mod gaudi;
mod layers;
mod merge;

pub use gaudi::{ApiGroup, ProfilerSettings};
pub use layers::{LayerRow, LayerTable, LayerView, TableKind};
pub use merge::{MergeError, Merged, merge_traces};
