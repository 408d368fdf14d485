//! One server that a script starts.

use std::collections::BTreeMap;

use super::arguments::Arguments;
use crate::settings::{Runner, Settings};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum Variable {
    Set {
        value: String,
        source: String,
    },
    Unset,
    /// Only a shell could tell; this says why.
    Doubtful(String),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Launch {
    /// Where its command stands.
    pub source: String,
    /// The runner that its command or its device variables imply.
    pub runner: Option<Runner>,
    pub arguments: Arguments,
    /// Its bucket variables, apart from those given with `-e`.
    pub variables: BTreeMap<String, Variable>,
}

impl Launch {
    pub fn program(&self) -> &'static str {
        if self.runner == Some(Runner::Sglang) { "SGLang" } else { "vLLM" }
    }

    pub fn apply_variables(&self, settings: &mut Settings) -> Result<()> {
        settings.runner = match self.runner {
            Some(Runner::Sglang) => self.runner,
            hint => settings.runner.or(hint),
        };
        for (name, variable) in &self.variables {
            match variable {
                Variable::Set { value, source } => settings.set_env(name, value, source),
                Variable::Unset => {
                    settings.env.remove(name);
                    settings.sources.remove(name);
                }
                Variable::Doubtful(why) => return Err(Error::input(why)),
            }
        }
        Ok(())
    }
}
