//! The planner, through the library and the command.
#![cfg(feature = "cli")]

mod commands;
mod field_cases;
mod golden;
mod known_faults;
mod plan_files;
#[path = "../support/mod.rs"]
mod support;
