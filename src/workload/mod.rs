//! Traffic: step logs, request traces and the scheduler that turns one into the other.
