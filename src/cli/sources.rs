//! The files of settings, opened in the same way for the command and the Python module.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::files;
use crate::Settings;
use crate::limits::{MAX_FILE_BYTES, MAX_SETTINGS_BYTES};
use crate::settings::read::{self, BUCKET_FILE_VARIABLE, Layered, Sources, StartupLog};

/// Reads the files and layers them with the `other` sources.
pub(crate) fn layer(
    log: Option<&Path>,
    config: Option<&Path>,
    env_files: &[PathBuf],
    other: Sources<'_>,
) -> Result<(Layered, Option<StartupLog>)> {
    let log =
        log.map(|path| files::read(path, |input| read::startup_log(&files::name(path), input)));
    let log = log.transpose()?;
    let config = config.map(|path| {
        let config = files::parse(path, MAX_SETTINGS_BYTES, read::config);
        config.map(|config| config.with_source(&files::name(path)))
    });
    let scripts = env_files.iter().map(|path| {
        files::parse(path, MAX_SETTINGS_BYTES, |text| Ok((files::name(path), text.to_owned())))
    });
    let sources = Sources {
        log: log.as_ref(),
        config: config.transpose()?,
        scripts: scripts.try_collect()?,
        ..other
    };
    Ok((sources.layer()?, log))
}

/// Reads Gaudi's bucket file into `settings`. If no variable names one yet, `source` does.
pub(crate) fn add_bucket_file(settings: &mut Settings, path: &Path, source: &str) -> Result<()> {
    if settings.env.get(BUCKET_FILE_VARIABLE).is_none_or(String::is_empty) {
        settings.set_env(BUCKET_FILE_VARIABLE, &path.to_string_lossy(), source);
    }
    settings.bucket_file = Some(files::parse(path, MAX_FILE_BYTES, |text| Ok(text.to_owned()))?);
    Ok(())
}
