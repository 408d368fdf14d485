//! What a runner calls at every step.

mod composition;
mod padding;
mod phased;
mod timeline;
mod timer;

pub use composition::{Composition, PhaseRules, Scheduled, StepPhase};
pub use padding::{PadError, pad_rows, pad_tokens, with_filler_rows};
pub use phased::{Action, Capture, PhasedProfiler, ProfilerSettings};
pub use timeline::{Span, Timeline, Value};
pub use timer::Timer;
