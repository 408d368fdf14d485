//! The sources of settings.
#![cfg(feature = "cli")]

mod command;
mod config;
mod flags;
mod layering;
mod logs;
mod scripts;
#[path = "../support/mod.rs"]
mod support;

use itertools::Itertools;
use padplan::settings::read::{Layered, Sources};
use padplan::{Result, Settings};

/// The engine keys in the order of their table, and then the variables.
fn show(settings: &Settings) -> String {
    let keys = settings.engine.entries().into_iter().map(|(key, value)| format!("{key}={value}"));
    keys.chain(settings.env.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

/// The script `run.sh` under `options`: `NAME=VALUE` as for `-e`, `--flag=value` or `--runner=name`.
fn sources<'a>(script: &str, options: &[&str]) -> Sources<'a> {
    let mut sources =
        Sources { scripts: vec![("run.sh".into(), script.into())], ..Sources::default() };
    for (name, value) in options.iter().map(|option| option.split_once('=').unwrap()) {
        match name {
            "--runner" => sources.runner = Some(value.parse().unwrap()),
            _ if name.starts_with("--") => sources.flags.push((name.into(), value.into())),
            _ => _ = sources.variables.insert(name.into(), value.into()),
        }
    }
    sources
}

#[track_caller]
fn reads(script: &str, options: &[&str], expected: &str) -> Layered {
    let layered =
        sources(script, options).layer().unwrap_or_else(|error| panic!("{script}\n{error}"));
    assert_eq!(show(&layered.settings), expected, "{script}");
    layered
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "not all of {parts:?} in: {message}");
}

#[track_caller]
fn refuses(script: &str, options: &[&str], parts: &[&str]) {
    assert_refused(sources(script, options).layer(), parts);
}
