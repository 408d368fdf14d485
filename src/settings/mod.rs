//! What a deployment is started with, and where each value came from.

mod axis;
mod engine;
pub(crate) mod env_values;
pub(crate) mod names;
#[cfg(feature = "formats")]
pub mod read;
mod variables;
#[cfg(feature = "yaml")]
pub(crate) mod yaml;

pub use axis::Axis;
pub(crate) use engine::parse_size;
pub use engine::{Engine, Key, Kind};
pub use variables::is_bucket_variable;
pub(crate) use variables::{intended_variable, is_true, reader_of};

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The program that compiles the buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Runner {
    /// vllm-gaudi.
    Gaudi,
    /// tpu-inference.
    Tpu,
    /// vLLM's CUDA graphs.
    Vllm,
    /// SGLang's CUDA graphs.
    Sglang,
    /// Any other, described by [`Settings::axes`].
    Custom,
}

impl Runner {
    /// The name used in files and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gaudi => "gaudi",
            Self::Tpu => "tpu",
            Self::Vllm => "vllm",
            Self::Sglang => "sglang",
            Self::Custom => "custom",
        }
    }
}

impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Runner {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Gaudi, Self::Tpu, Self::Vllm, Self::Sglang, Self::Custom]
            .into_iter()
            .find(|runner| runner.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| {
                Error::setting(
                    "runner",
                    format!("must be gaudi, tpu, vllm, sglang or custom, not {name:?}"),
                )
            })
    }
}

impl TryFrom<String> for Runner {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

/// Everything that decides a runner's buckets. The library reads no environment: `env` is all that it sees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The runner. If unset, the one whose variables `env` holds.
    pub runner: Option<Runner>,
    /// Engine arguments.
    pub engine: Engine,
    /// Environment variables.
    #[serde(deserialize_with = "env_values::as_text")]
    pub env: BTreeMap<String, String>,
    /// The axes of a [`Runner::Custom`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub axes: BTreeMap<String, Axis>,
    /// The text of the file that `VLLM_BUCKETING_FROM_FILE` names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket_file: Option<String>,
    /// Where each engine key and variable was set, such as `launch.sh:3`.
    #[serde(skip)]
    pub sources: BTreeMap<String, String>,
}

impl Settings {
    /// Settings that leave everything to the runner's defaults.
    pub fn new(runner: Runner) -> Self {
        Self { runner: Some(runner), ..Self::default() }
    }

    /// Sets an engine key from its text, and notes its source.
    pub fn set(&mut self, key: &str, text: &str, source: &str) -> Result<()> {
        self.engine.set(key, text)?;
        self.sources.insert(key.to_owned(), source.to_owned());
        Ok(())
    }

    /// Sets a variable, and notes its source.
    pub fn set_env(&mut self, name: &str, value: &str, source: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
        self.sources.insert(name.to_owned(), source.to_owned());
    }

    /// Names `source` as the source of every value that has none.
    #[must_use]
    pub fn with_source(mut self, source: &str) -> Self {
        let keys = self.engine.entries().into_iter().map(|(key, _)| key.to_owned());
        for name in keys.chain(self.env.keys().cloned()) {
            self.sources.entry(name).or_insert_with(|| source.to_owned());
        }
        self
    }

    /// Takes every value that `stronger` sets.
    pub fn overlay(&mut self, stronger: Self) {
        self.runner = stronger.runner.or(self.runner);
        self.engine.overlay(stronger.engine);
        self.env.extend(stronger.env);
        self.axes.extend(stronger.axes);
        self.bucket_file = stronger.bucket_file.or(self.bucket_file.take());
        self.sources.extend(stronger.sources);
    }

    /// The runner: the one that is set, or else the only one whose variables are.
    pub fn chosen_runner(&self) -> Result<Runner> {
        let custom = (!self.axes.is_empty()).then_some(Runner::Custom);
        let implied = self.env.keys().filter_map(|name| reader_of(name)).all_equal_value();
        self.runner.or(custom).or(implied.ok()).ok_or_else(|| {
            Error::missing("runner", "give --runner gaudi, tpu, vllm, sglang or custom")
        })
    }

    /// Whether the variable `name` is set and true.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.env.get(name).is_some_and(|text| is_true(text))
    }

    /// Adds the source of a setting to an error about it.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match error {
            Error::Setting { name, problem } => match self.sources.get(&name) {
                Some(source) => {
                    Error::Setting { name, problem: format!("{problem} (from {source})") }
                }
                None => Error::Setting { name, problem },
            },
            other => other,
        }
    }
}
