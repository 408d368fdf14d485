//! Properties of launch.
