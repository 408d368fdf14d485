//! What became of each setting.

use std::fmt;

use serde::Serialize;

use super::Model;
use crate::Settings;
use crate::settings::{intended_variable, is_bucket_variable, reader_of};

/// One setting, where it came from, and what the runner does with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    /// The engine key or variable.
    pub name: String,
    /// Its value.
    pub value: String,
    /// Where it was set, or `default`.
    pub source: String,
    /// What it does.
    #[serde(flatten)]
    pub effect: Effect,
}

/// What a runner does with a setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Effect {
    /// It takes effect as given.
    Used,
    /// It changes no bucket.
    Ignored {
        /// Why not.
        reason: String,
    },
    /// Another value takes its place.
    Clamped {
        /// That value.
        to: u64,
    },
    /// No runner reads it.
    Unknown {
        /// The name that may have been meant.
        did_you_mean: Option<String>,
    },
}

impl Effect {
    pub(super) fn ignored(reason: impl Into<String>) -> Self {
        Self::Ignored { reason: reason.into() }
    }

    pub(super) fn clamped(given: u64, to: u64) -> Self {
        if given == to { Self::Used } else { Self::Clamped { to } }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Used => f.write_str("used"),
            Self::Ignored { reason } => write!(f, "ignored: {reason}"),
            Self::Clamped { to } => write!(f, "clamped to {to}"),
            Self::Unknown { did_you_mean: Some(name) } => {
                write!(f, "unknown: did you mean {name}?")
            }
            Self::Unknown { did_you_mean: None } => f.write_str("unknown"),
        }
    }
}

/// The engine keys that the plan depends on, then every bucket variable of `given`. `full` has the defaults.
pub(crate) fn verdicts(model: &dyn Model, given: &Settings, full: &Settings) -> Vec<Verdict> {
    let verdict = |name: &str, value: String, fallback_source: &str, effect| {
        let source = given.sources.get(name).map_or(fallback_source, String::as_str).to_owned();
        Verdict { name: name.to_owned(), value, source, effect }
    };
    let given_keys = given.engine.entries();
    let keys =
        full.engine.entries().into_iter().filter(|(key, _)| model.engine_keys().contains(key));
    let keys = keys.map(|(key, value)| {
        let source =
            if given_keys.iter().any(|(name, _)| *name == key) { "given" } else { "default" };
        verdict(key, value, source, model.effect(key))
    });
    let variables =
        given.env.iter().filter(|(name, _)| is_bucket_variable(name)).map(|(name, value)| {
            let effect = match reader_of(name) {
                None => Effect::Unknown { did_you_mean: intended_variable(name).map(String::from) },
                Some(reader) if Some(reader) != full.runner => {
                    Effect::ignored(format!("only {reader} reads it"))
                }
                Some(_) => model.effect(name),
            };
            verdict(name, value.clone(), "given", effect)
        });
    keys.chain(variables).collect()
}
