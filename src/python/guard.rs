//! The guard and the recorder.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::convert::document;
use super::errors::warn;
use super::plan::Plan;
use super::workload::Workload;
use crate::Extent;
use crate::runtime::{self, Mode, StrictScope};

/// Knows which buckets of `plan` were warmed. Threads can share it.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Guard {
    guard: Arc<runtime::Guard>,
    /// The plan that this guards.
    #[pyo3(get)]
    plan: Py<Plan>,
}

#[pymethods]
impl Guard {
    #[new]
    #[pyo3(signature = (plan, *, strict = false))]
    fn new(plan: Py<Plan>, strict: bool) -> Self {
        let mode = if strict { Mode::Strict } else { Mode::Counting };
        Self { guard: Arc::new(runtime::Guard::new(plan.get().plan.clone(), mode)), plan }
    }

    /// Calls `run` with each warm-up step of the plan and marks its bucket. Stops at the first exception.
    fn warm_up(&self, run: &Bound<'_, PyAny>) -> PyResult<()> {
        self.guard.warm_up(|step| run.call1((self.plan.get().step(step),)).map(drop))
    }

    /// Notes that `bucket` was warmed.
    fn mark_warm(&self, phase: &str, bucket: Extent) -> PyResult<()> {
        Ok(self.guard.mark_warm(phase, bucket)?)
    }

    /// The (phase, bucket) pairs that were not warmed.
    fn cold(&self) -> Vec<(&str, Extent)> {
        self.guard.cold().collect()
    }

    /// The shape to run a step at, never smaller than its own. One without a warmed bucket is counted, and raises
    /// `ColdShapeError` if the guard is strict.
    fn admit(&self, py: Python<'_>, phase: &str, shape: Extent) -> PyResult<Py<PyAny>> {
        let index = self.guard.plan().phase_index(phase)?;
        match self.guard.hit(index, shape) {
            Some((position, bucket)) => self.plan.get().ready[index].get(py, position, bucket),
            None => Ok(self.guard.miss(index, shape)?.bucket.into_pyobject(py)?.unbind()),
        }
    }

    /// A context manager that makes the guard strict, for all threads.
    fn strict(&self) -> Strict {
        Strict { guard: self.guard.clone(), open: Vec::new() }
    }

    /// The `total` of all misses, and those `listed` with `phase`, `shape` and `count`, the most frequent first.
    fn misses<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.guard.misses())
    }
}

/// Keeps a guard strict during a `with` block.
#[pyclass(module = "padplan")]
pub(super) struct Strict {
    guard: Arc<runtime::Guard>,
    open: Vec<StrictScope<Arc<runtime::Guard>>>,
}

#[pymethods]
impl Strict {
    fn __enter__(&mut self) {
        self.open.push(StrictScope::new(self.guard.clone()));
    }

    #[pyo3(signature = (*_exception), text_signature = "($self, *exception)")]
    fn __exit__(&mut self, _exception: &Bound<'_, PyTuple>) {
        self.open.pop();
    }
}

/// Counts real shapes by phase, for `fit`. Past half its `capacity` of distinct shapes it rounds sizes up.
#[pyclass(module = "padplan")]
pub(super) struct Recorder(runtime::Recorder);

#[pymethods]
impl Recorder {
    #[new]
    #[pyo3(signature = (plan, *, capacity = runtime::Recorder::DEFAULT_CAPACITY))]
    fn new(plan: &Plan, capacity: usize) -> Self {
        Self(runtime::Recorder::with_capacity(plan.plan.clone(), capacity))
    }

    /// Counts the real shape of one batch.
    fn record(&mut self, phase: &str, shape: Extent) -> PyResult<()> {
        Ok(self.0.record(phase, shape)?)
    }

    /// How many shapes were recorded.
    #[getter]
    fn recorded(&self) -> u64 {
        self.0.recorded()
    }

    /// How many of them were rounded up for lack of room.
    #[getter]
    fn rounded(&self) -> u64 {
        self.0.rounded()
    }

    /// The counts so far. Warns if any shape was rounded.
    fn workload(this: &Bound<'_, Self>) -> PyResult<Workload> {
        // A copy, so that another thread can go on recording.
        let recorder = this.try_borrow()?.0.clone();
        let (rounded, recorded) = (recorder.rounded(), recorder.recorded());
        let note = || format!("{rounded} of {recorded} shapes were rounded up; raise the capacity");
        let notes = Vec::from_iter((rounded > 0).then(note));
        warn(this.py(), notes.clone())?;
        Ok(Workload { histogram: this.py().detach(|| recorder.histogram()), notes })
    }

    /// Writes the counts so far as a file for `--workload`.
    fn save(this: &Bound<'_, Self>, path: PathBuf) -> PyResult<()> {
        Self::workload(this)?.save(this.py(), path)
    }
}
