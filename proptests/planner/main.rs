//! Properties of planner.
