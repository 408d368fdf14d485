//! What a runner calls at every step.
//!
#![doc = include_str!("../../docs/library.md")]

mod composition;
mod guard;
mod padding;
mod phased;
mod recorder;
mod timeline;
mod timer;

pub use composition::{Composition, PhaseRules, Scheduled, StepPhase};
pub use guard::{Admitted, Guard, GuardError, Miss, Misses, Mode, StrictScope};
pub use padding::{PadError, pad_rows, pad_tokens, with_filler_rows};
pub use phased::{Action, Capture, PhasedProfiler, ProfilerSettings};
pub use recorder::Recorder;
pub use timeline::{Span, Timeline, Value};
pub use timer::Timer;
