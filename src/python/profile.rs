//! The profile tools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;

use super::convert::document;
use super::errors::{from_file, warn};
use super::fit::{Cost, cost_or_model};
use super::plan::Plan;
use super::workload::Workload;
use crate::cli::files;
use crate::cli::profile::merge_files;
use crate::limits::MAX_FILE_BYTES;
use crate::profile::{self, LayerView, ProfilerSettings, ShapeChoice, ShapeList};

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
    let merged = py.detach(|| merge_files(&host, &torch, Some(&output)));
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

fn choose(
    py: Python<'_>,
    plan: &Plan,
    workload: Option<&Bound<'_, PyAny>>,
    choice: &ShapeChoice,
) -> PyResult<ShapeList> {
    let workload = workload.map(|it| Workload::of(it, plan.plan.settings())).transpose()?;
    let histogram = workload.as_ref().map(|workload| &workload.get().histogram);
    let list = py.detach(|| profile::shapes(&plan.plan, histogram, choice))?;
    let missed = list.missed_steps;
    warn(py, (missed > 0).then(|| format!("{missed} steps have no bucket and are left out")))?;
    Ok(list)
}

/// The peak-memory shapes of `plan` and, with a workload, up to `top` that carry `share` of the cost in each phase.
#[pyfunction]
#[pyo3(signature = (
    plan, workload = None, *, share = ShapeChoice::default().share, top = ShapeChoice::default().top, cost = None
))]
pub(super) fn shapes<'py>(
    py: Python<'py>,
    plan: &Plan,
    workload: Option<&Bound<'_, PyAny>>,
    share: f64,
    top: usize,
    cost: Option<&Cost>,
) -> PyResult<Bound<'py, PyAny>> {
    let choice = ShapeChoice { share, top, range: false, cost: cost_or_model(cost) };
    document(py, &choose(py, plan, workload, &choice)?.shapes)
}

/// The shapes worth measuring, as CSV text that `Cost` reads once its `ms` column is filled in.
#[pyfunction]
#[pyo3(signature = (plan, workload = None))]
pub(super) fn cost_table(
    py: Python<'_>,
    plan: &Plan,
    workload: Option<&Bound<'_, PyAny>>,
) -> PyResult<String> {
    let (choice, mut csv) = (ShapeChoice { range: true, ..ShapeChoice::default() }, Vec::new());
    choose(py, plan, workload, &choice)?.write_cost_table(&mut csv)?;
    Ok(String::from_utf8_lossy(&csv).into_owned())
}
