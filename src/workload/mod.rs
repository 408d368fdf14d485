//! Traffic: step logs, request traces and the scheduler that turns one into the other.

#[cfg(feature = "formats")]
pub(crate) mod events;
