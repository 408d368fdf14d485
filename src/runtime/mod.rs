//! What a runner calls at every step.
