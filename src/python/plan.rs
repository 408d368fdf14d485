//! `Plan`: making, loading, looking up, checking and exporting.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::convert::{ReadyMade, document};
use super::errors::{from_file, warn};
use super::settings::Settings;
use crate::Extent;
use crate::cli::files;
use crate::limits::MAX_FILE_BYTES;
use crate::plan::{self, DEFAULT_RUNNER_PATH, Effect};

/// A runner's buckets under `settings`: its own if `stock`, and otherwise mended until none is missing.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Plan {
    pub plan: Arc<crate::Plan>,
    /// One for each phase.
    pub ready: Vec<ReadyMade>,
}

impl From<crate::Plan> for Plan {
    fn from(plan: crate::Plan) -> Self {
        let ready = plan.phases().iter().map(|phase| ReadyMade::new(phase.len())).collect();
        Self { plan: Arc::new(plan), ready }
    }
}

impl Plan {
    /// Builds a plan without the interpreter lock.
    fn build(
        py: Python<'_>,
        build: impl Send + FnOnce() -> crate::Result<crate::Plan>,
    ) -> PyResult<Self> {
        Ok(py.detach(|| build().map(Self::from))?)
    }

    pub(super) fn step(&self, step: &plan::WarmupStep<'_>) -> WarmupStep {
        let step = plan::WarmupStep { phase: step.phase.to_string().into(), ..*step };
        WarmupStep { plan: self.plan.clone(), step }
    }
}

/// Warns of the variables that no runner reads, which are most likely misspelt.
pub(super) fn warn_of_unknown(py: Python<'_>, settings: &Settings) -> PyResult<()> {
    let verdicts = crate::Plan::verdicts(&settings.0)?.into_iter();
    let unknown = verdicts.filter(|verdict| matches!(verdict.effect, Effect::Unknown { .. }));
    warn(py, unknown.map(|verdict| format!("{}: {}", verdict.name, verdict.effect)))
}

#[pymethods]
impl Plan {
    #[new]
    #[pyo3(signature = (settings, *, stock = false))]
    fn new(py: Python<'_>, settings: &Settings, stock: bool) -> PyResult<Self> {
        warn_of_unknown(py, settings)?;
        let make = if stock { crate::Plan::stock } else { crate::Plan::new };
        Self::build(py, || make(&settings.0))
    }

    /// Reads a plan file, YAML or JSON.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let read = || files::parse(&path, MAX_FILE_BYTES, crate::Plan::from_text).map(Self::from);
        py.detach(read).map_err(from_file)
    }

    /// Reads the text of a plan file.
    #[staticmethod]
    fn from_text(py: Python<'_>, text: &str) -> PyResult<Self> {
        Self::build(py, || crate::Plan::from_text(text))
    }

    /// A plan of the caller's own buckets, by phase. `check` says whether they are enough.
    #[staticmethod]
    fn from_buckets(
        py: Python<'_>,
        settings: &Settings,
        buckets: BTreeMap<String, Vec<Extent>>,
    ) -> PyResult<Self> {
        let phases = buckets.iter().map(|(phase, buckets)| (phase.as_str(), buckets.as_slice()));
        Self::build(py, || crate::Plan::from_buckets(&settings.0, phases))
    }

    /// Writes the plan file: JSON if the name ends in `.json`, and otherwise YAML.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let name = path.to_string_lossy().to_lowercase();
        let is_json = name.trim_end_matches(".gz").ends_with(".json");
        let saved = py.detach(|| {
            files::write(Some(&path), |out| {
                Ok(if is_json { self.plan.write_json(out) } else { self.plan.write_yaml(out) }?)
            })
        });
        saved.map_err(from_file)
    }

    /// The plan file as YAML.
    fn to_yaml(&self, py: Python<'_>) -> PyResult<String> {
        Ok(py.detach(|| self.plan.to_yaml())?)
    }

    /// The plan file as JSON.
    fn to_json(&self, py: Python<'_>) -> PyResult<String> {
        Ok(py.detach(|| self.plan.to_json())?)
    }

    /// The bucket for a size or a `(batch, query, blocks)`, or None on a miss.
    fn lookup(&self, py: Python<'_>, phase: &str, shape: Extent) -> PyResult<Option<Py<PyAny>>> {
        let index = self.plan.phase_index(phase)?;
        let buckets = &self.plan.phases()[index];
        if let Some((position, bucket)) = buckets.locate(shape) {
            return self.ready[index].get(py, position, bucket).map(Some);
        }
        if buckets.set().is_some() != shape.shape().is_some() {
            // A shape of the wrong kind is a mistake and no miss; this words the error.
            self.plan.answer(phase, shape)?;
        }
        Ok(None)
    }

    /// What to run for a shape that has no bucket. Never smaller than `shape`.
    fn fallback(&self, phase: &str, shape: Extent) -> PyResult<Extent> {
        self.plan.answer(phase, shape)?;
        Ok(self.plan.fallback(phase, shape).unwrap_or(shape))
    }

    /// The runner that this is for.
    #[getter]
    fn runner(&self) -> &'static str {
        self.plan.runner().name()
    }

    /// Whether this is the runner's own plan.
    #[getter]
    fn stock(&self) -> bool {
        self.plan.is_stock()
    }

    /// How many graphs warm-up compiles.
    #[getter]
    fn graphs(&self) -> usize {
        self.plan.graphs()
    }

    /// The settings, with the runner's defaults filled in.
    #[getter]
    fn settings(&self) -> Settings {
        Settings(self.plan.settings().clone())
    }

    /// The names of the phases.
    #[getter]
    fn phases(&self) -> Vec<&str> {
        self.plan.phases().iter().map(|phase| phase.name()).collect()
    }

    /// The buckets of a phase in order, those derived for speculation included.
    fn buckets(&self, phase: &str) -> PyResult<Vec<Extent>> {
        Ok(self.plan.phase(phase)?.buckets().collect())
    }

    /// The shapes to warm, in the runner's order.
    fn warmup(&self) -> Vec<WarmupStep> {
        self.plan.warmup().map(|step| self.step(&step)).collect()
    }

    /// The shapes to run when measuring peak memory.
    fn profile_run(&self) -> Vec<WarmupStep> {
        self.plan.profile_run().iter().map(|step| self.step(step)).collect()
    }

    /// Looks for gaps and faults. Gives the JSON of `padplan check`, and `passed`: that there is neither.
    fn check<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let check = py.detach(|| self.plan.check())?;
        let findings = document(py, &check)?;
        findings.set_item("passed", check.passed())?;
        Ok(findings)
    }

    /// The same buckets under other settings.
    fn with_settings(&self, py: Python<'_>, settings: &Settings) -> PyResult<Self> {
        Self::build(py, || self.plan.with_settings(&settings.0))
    }

    /// This plan with edge buckets raised, added or dropped until it passes `check`.
    fn mended(&self, py: Python<'_>) -> PyResult<Self> {
        Self::build(py, || self.plan.mended())
    }

    /// What turns `old` into this plan.
    fn changes_from<'py>(&self, py: Python<'py>, old: &Self) -> PyResult<Bound<'py, PyAny>> {
        document(py, &py.detach(|| self.plan.changes_from(&old.plan).collect::<Vec<_>>()))
    }

    /// The Gaudi buckets that need more memory than any of `stock`, and so may need more than the runner leaves free.
    fn peaks_above(&self, stock: &Self) -> Vec<WarmupStep> {
        self.plan.peaks_above(&stock.plan).iter().map(|step| self.step(step)).collect()
    }

    /// What to give the runner. Gives the JSON of `padplan export`, its `shell` lines, and the text of the `file`
    /// that the runner must find at `runner_path`, or None.
    #[pyo3(signature = (runner_path = DEFAULT_RUNNER_PATH.into()))]
    fn export<'py>(&self, py: Python<'py>, runner_path: PathBuf) -> PyResult<Bound<'py, PyDict>> {
        let export = py.detach(|| self.plan.export(&runner_path.to_string_lossy()))?;
        let fields = document(py, &export)?.cast_into::<PyDict>()?;
        fields.set_item("shell", export.to_shell()?)?;
        fields.set_item("file", export.file)?;
        Ok(fields)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.plan == other.plan
    }

    fn __repr__(&self) -> String {
        let kind = if self.stock() { "stock " } else { "" };
        format!("<Plan: {kind}{}, {} graphs>", self.runner(), self.graphs())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        Ok((py.get_type::<Self>().getattr("from_text")?, (self.to_yaml(py)?,)))
    }
}

/// One shape to run before serving.
#[pyclass(frozen, module = "padplan")]
pub(super) struct WarmupStep {
    plan: Arc<crate::Plan>,
    step: plan::WarmupStep<'static>,
}

#[pymethods]
impl WarmupStep {
    /// The phase of the bucket.
    #[getter]
    fn phase(&self) -> &str {
        &self.step.phase
    }

    /// The bucket.
    #[getter]
    fn shape(&self) -> Extent {
        self.step.shape
    }

    /// On TPU, the attention request size that a token size is compiled with.
    #[getter]
    fn requests(&self) -> Option<u64> {
        self.step.requests
    }

    /// Made-up requests that land on the bucket, in groups of `count`, `query_tokens` and `context_tokens`.
    fn dummy_requests<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        Ok(document(py, &self.plan.dummy_requests(&self.step))?.cast_into()?)
    }

    fn __repr__(&self) -> String {
        format!("<WarmupStep: {} {}>", self.step.phase, self.step.shape)
    }
}
