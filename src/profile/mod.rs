//! Layer tables, merged traces, profiler settings and the shapes worth profiling.

mod decimal;
mod gaudi;
mod layers;
mod merge;
mod shapes;

pub use gaudi::{ApiGroup, ProfilerSettings};
pub use layers::{LayerRow, LayerTable, LayerView, TableKind};
pub use merge::{MergeError, Merged, merge_traces};
pub use shapes::{ProfileShape, Reason, ShapeChoice, ShapeList, shapes};
