//! `Settings`, gathered from the sources that the command reads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::convert::{document, from_document, text_map};
use super::errors::{from_file, warn};
use crate::cli::sources::Paths;
use crate::settings::read::{Layered, Sources};

/// Everything that decides a runner's buckets.
///
/// From weakest to strongest: the process environment or `base`, `log`, `config`, `env_files`, and then `env` and
/// the engine keys.
#[pyclass(frozen, eq, module = "padplan")]
pub(super) struct Settings(pub crate::Settings);

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        let unplaced = |it: &Self| crate::Settings { sources: BTreeMap::new(), ..it.0.clone() };
        unplaced(self) == unplaced(other)
    }
}

#[pymethods]
impl Settings {
    #[new]
    #[pyo3(signature = (
        runner = None, *, base = None, log = None, config = None, env_files = None, bucket_file = None,
        env = None, axes = None, **engine
    ))]
    #[allow(clippy::too_many_arguments, reason = "keyword arguments")]
    fn new(
        py: Python<'_>,
        runner: Option<&str>,
        base: Option<&Self>,
        log: Option<PathBuf>,
        config: Option<PathBuf>,
        env_files: Option<Vec<PathBuf>>,
        bucket_file: Option<PathBuf>,
        env: Option<&Bound<'_, PyAny>>,
        axes: Option<&Bound<'_, PyAny>>,
        engine: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let given = engine.into_iter().flatten().filter(|(_, value)| !value.is_none());
        let flags = given.map(|(key, value)| Ok((key.extract()?, flag_text(&value)?)));
        let sources = Sources {
            environment: text_map(&py.import("os")?.getattr("environ")?)?,
            base: base.map(|base| &base.0),
            variables: env.map(text_map).transpose()?.unwrap_or_default(),
            flags: flags.collect::<PyResult<_>>()?,
            runner: runner.map(str::parse).transpose()?,
            ..Sources::default()
        };
        let paths = Paths {
            log: log.as_deref(),
            config: config.as_deref(),
            env_files: env_files.as_deref().unwrap_or_default(),
            bucket_file: bucket_file.as_deref(),
        };
        let (Layered { mut settings, notes, .. }, _) =
            py.detach(|| paths.layer(sources)).map_err(from_file)?;
        if let Some(axes) = axes {
            settings.axes.extend(from_document::<BTreeMap<_, _>>("axes", axes)?);
        }
        warn(py, notes)?;
        Ok(Self(settings))
    }

    /// The settings that `to_dict` gave. No other source is read.
    #[staticmethod]
    fn from_dict(settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        from_document("settings", settings).map(Self)
    }

    /// The settings, with the keys of a config file.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.0)
    }

    /// Where each engine key and variable was set.
    #[getter]
    fn sources(&self) -> &BTreeMap<String, String> {
        &self.0.sources
    }

    /// What the runner does with each setting, and the defaults that it fills in.
    fn verdicts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &crate::Plan::verdicts(&self.0)?)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Settings.from_dict({})", self.to_dict(py)?))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyAny>,))> {
        Ok((py.get_type::<Self>().getattr("from_dict")?, (self.to_dict(py)?,)))
    }
}

/// A value as it would follow its flag.
fn flag_text(value: &Bound<'_, PyAny>) -> PyResult<String> {
    if value.is_instance_of::<PyDict>() {
        return value.py().import("json")?.call_method1("dumps", (value,))?.extract();
    }
    match value.try_iter() {
        Ok(items) if !value.is_instance_of::<PyString>() => {
            items.process_results(|mut items| items.join(","))
        }
        _ => Ok(value.to_string()),
    }
}
