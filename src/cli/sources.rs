//! The files of settings, opened in the same way for the command and the Python module.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::files;
use crate::limits::{MAX_FILE_BYTES, MAX_SETTINGS_BYTES};
use crate::settings::read::{self, BUCKET_FILE_VARIABLE, Layered, Sources, StartupLog};
use crate::{Error, Settings};

/// The files that settings come from.
pub(crate) struct Paths<'a> {
    pub log: Option<&'a Path>,
    pub config: Option<&'a Path>,
    pub env_files: &'a [PathBuf],
    /// The local copy of Gaudi's bucket file.
    pub bucket_file: Option<&'a Path>,
}

impl Paths<'_> {
    /// Reads the files and layers them with the `other` sources.
    pub fn layer(&self, other: Sources<'_>) -> Result<(Layered, Option<StartupLog>)> {
        let log = self
            .log
            .map(|path| files::read(path, |input| read::startup_log(&files::name(path), input)));
        let log = log.transpose()?;
        let config = self.config.map(|path| {
            let config = files::parse(path, MAX_SETTINGS_BYTES, read::config);
            config.map(|config| config.with_source(&files::name(path)))
        });
        let scripts = self.env_files.iter().map(|path| {
            files::parse(path, MAX_SETTINGS_BYTES, |text| Ok((files::name(path), text.to_owned())))
        });
        let sources = Sources {
            log: log.as_ref(),
            config: config.transpose()?,
            scripts: scripts.try_collect()?,
            ..other
        };
        let mut layered = sources.layer()?;
        self.add_bucket_file(&mut layered)?;
        Ok((layered, log))
    }

    fn add_bucket_file(&self, layered: &mut Layered) -> Result<()> {
        let Layered { settings, notes, bucket_file_to_read } = layered;
        let path = match (self.bucket_file, bucket_file_to_read.take()) {
            (Some(path), _) => path.to_owned(),
            (None, Some(named)) if Path::new(&named).exists() => named.into(),
            (None, Some(named)) => {
                let found = self.beside_its_source(Path::new(&named), settings)?;
                notes.push(format!("reading {} for {named}", found.display()));
                found
            }
            (None, None) => return Ok(()),
        };
        if settings.env.get(BUCKET_FILE_VARIABLE).is_none_or(String::is_empty) {
            settings.set_env(BUCKET_FILE_VARIABLE, &path.to_string_lossy(), "--bucket-file");
        }
        let text = files::parse(&path, MAX_FILE_BYTES, |text| Ok(text.to_owned()));
        settings.bucket_file = Some(text.context("cannot read the bucket file")?);
        Ok(())
    }

    /// The bucket file in the folder of the script or config that names it.
    fn beside_its_source(&self, named: &Path, settings: &Settings) -> crate::Result<PathBuf> {
        let source = settings.sources.get(BUCKET_FILE_VARIABLE).map_or("", String::as_str);
        let folders = (self.env_files.iter().map(PathBuf::as_path).chain(self.config))
            .filter(|path| source.starts_with(&files::name(path)))
            .filter_map(Path::parent);
        let names = [Some(named.as_os_str()), named.file_name()].into_iter().flatten();
        let mut beside = folders.cartesian_product(names).map(|(folder, name)| folder.join(name));
        beside.find(|path| path.is_file()).ok_or_else(|| {
            let problem = format!(
                "names {}, which is not here; give its local copy with --bucket-file",
                named.display()
            );
            settings.locate(Error::setting(BUCKET_FILE_VARIABLE, problem))
        })
    }
}
