//! The profile tools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::anyhow;
use pyo3::prelude::*;

use super::convert::document;
use super::errors::from_file;
use crate::cli::files;
use crate::limits::MAX_FILE_BYTES;
use crate::profile::{self, LayerView, MergeError, ProfilerSettings, merge_traces};

/// One table of a layerwise profile. `str` gives it as vLLM's own script prints it.
#[pyclass(frozen, str = "{0}", module = "padplan.profile")]
pub(super) struct LayerTable(profile::LayerTable);

#[pymethods]
impl LayerTable {
    /// Each layer, followed by those within it.
    #[getter]
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.0.rows)
    }
}

/// Reads `phase`, such as "prefill" or "decode_1", of vLLM's layerwise profile.
#[pyfunction]
#[pyo3(signature = (json_trace, phase, *, table = "summary", depth = None, top = None))]
pub(super) fn layers(
    py: Python<'_>,
    json_trace: PathBuf,
    phase: &str,
    table: &str,
    depth: Option<usize>,
    top: Option<std::num::NonZeroUsize>,
) -> PyResult<LayerTable> {
    let view = LayerView { table: table.parse()?, depth, top: top.map(Into::into) };
    let read = |json: &str| profile::LayerTable::read(json, phase, view);
    py.detach(|| files::parse(&json_trace, MAX_FILE_BYTES, read)).map(LayerTable).map_err(from_file)
}

/// Puts a runner's host events and a PyTorch trace on one timeline, and gives the number of events from each.
#[pyfunction]
pub(super) fn merge(
    py: Python<'_>,
    host: PathBuf,
    torch: PathBuf,
    output: PathBuf,
) -> PyResult<Bound<'_, PyAny>> {
    let merged = py.detach(|| {
        files::write(Some(&output), |out| {
            let inner = files::read(&host, |host| {
                Ok(files::read(&torch, |torch| Ok(merge_traces(host, torch, out))))
            });
            inner??.map_err(|error| match error {
                MergeError::Host(error) => anyhow!(error).context(files::name(&host)),
                MergeError::Torch(error) => anyhow!(error).context(files::name(&torch)),
                output => output.into(),
            })
        })
    });
    document(py, &merged.map_err(from_file)?)
}

/// Gaudi's profiler settings, to save as JSON. `api_groups` are among "hccl", "hlthunk" and "synapse".
#[pyfunction]
#[pyo3(signature = (*, hardware_trace = false, api_groups = Vec::new()))]
pub(super) fn config(
    py: Python<'_>,
    hardware_trace: bool,
    api_groups: Vec<String>,
) -> PyResult<Bound<'_, PyAny>> {
    let api_groups = api_groups.iter().map(|name| name.parse()).collect::<crate::Result<_>>()?;
    document(py, &ProfilerSettings { hardware_trace, api_groups }.to_json())
}

/// The variables to start a Gaudi server with. Both paths are as the server sees them.
#[pyfunction]
pub(super) fn variables(
    config_file: PathBuf,
    trace_dir: PathBuf,
) -> BTreeMap<&'static str, String> {
    let (file, folder) = (config_file.to_string_lossy(), trace_dir.to_string_lossy());
    ProfilerSettings::variables(&file, &folder).map(|(name, value)| (name, value.to_owned())).into()
}
