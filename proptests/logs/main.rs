//! Properties of logs.
