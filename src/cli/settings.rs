//! The flags that gather settings from all their sources.

use anyhow::Result;
use clap::Args;

use crate::Settings;

#[derive(Args, Debug)]
pub(super) struct SettingsArgs {}

/// Settings from every source.
pub(super) struct Gathered {
    pub settings: Settings,
}

impl SettingsArgs {
    /// Layers all sources over `base`, the settings of a plan if there is one.
    pub(super) fn gather(&self, base: Option<&Settings>) -> Result<Gathered> {
        Ok(Gathered { settings: base.cloned().unwrap_or_default() })
    }
}
