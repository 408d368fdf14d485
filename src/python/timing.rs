//! The latency timer and the timeline, as context managers.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyTuple};

use super::convert::{document, save_json};
use super::errors::logger;
use crate::runtime::{self, Timer, Value};

/// Times a `with` block, and logs the time to the `padplan` logger at the debug level.
#[pyclass(module = "padplan")]
pub(super) struct LatencyTracker {
    /// What is timed.
    #[pyo3(get)]
    name: String,
    timer: Option<Timer>,
    stopped_after: Option<Duration>,
}

#[pymethods]
impl LatencyTracker {
    #[new]
    #[pyo3(signature = (name = "Operation"))]
    fn new(name: &str) -> Self {
        Self { name: name.to_owned(), timer: None, stopped_after: None }
    }

    /// Seconds in the block, so far.
    #[getter]
    fn elapsed(&self) -> f64 {
        let running = || self.timer.as_ref().map(Timer::elapsed);
        self.stopped_after.or_else(running).unwrap_or_default().as_secs_f64()
    }

    fn __enter__(mut this: PyRefMut<'_, Self>) -> PyRefMut<'_, Self> {
        (this.stopped_after, this.timer) = (None, Some(Timer::start()));
        this
    }

    #[pyo3(signature = (*_exception), text_signature = "($self, *exception)")]
    fn __exit__(&mut self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.stopped_after = self.timer.as_ref().map(Timer::elapsed);
        let record = (intern!(py, "Latency for '%s': %.3f seconds"), &self.name, self.elapsed());
        logger(py)?.call_method1(intern!(py, "debug"), record).map(drop)
    }
}

/// The latest `capacity` spans and counters of a process, for a Chrome trace.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Timeline(runtime::Timeline);

#[pymethods]
impl Timeline {
    #[new]
    #[pyo3(signature = (process = "runner", *, capacity = runtime::Timeline::DEFAULT_CAPACITY))]
    fn new(process: &str, capacity: usize) -> Self {
        Self(runtime::Timeline::with_capacity(process, capacity))
    }

    /// A context manager that records its block on `track`, with `args` for the viewer to show.
    #[pyo3(signature = (name, /, *, track = "host", **args))]
    fn span(&self, name: String, track: &str, args: Option<&Bound<'_, PyDict>>) -> PyResult<Span> {
        let args = args.into_iter().flatten().map(|(key, it)| Ok((key.extract()?, value(&it)?)));
        let args = args.collect::<PyResult<_>>()?;
        Ok(Span { timeline: self.0.clone(), track: track.to_owned(), name, args, open: Vec::new() })
    }

    /// Records the present `values` of the counter `name`.
    #[pyo3(signature = (name, /, **values))]
    fn counter(&self, name: String, values: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let values =
            values.into_iter().flatten().map(|(key, it)| Ok((key.extract()?, it.extract()?)));
        self.0.counter(name, values.collect::<PyResult<Vec<(String, f64)>>>()?);
        Ok(())
    }

    /// How many old events made way for new ones.
    #[getter]
    fn dropped(&self) -> u64 {
        self.0.dropped()
    }

    /// The Chrome trace.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.0)
    }

    /// Writes the Chrome trace as JSON, gzipped if the name ends in `.gz`.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| save_json(&path, &self.0))
    }
}

fn value(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Ok(number) = object.cast::<PyFloat>() {
        return Ok(number.value().into());
    }
    match object.extract::<i64>() {
        Ok(count @ 0..) => Ok((count as u64).into()),
        Ok(negative) => Ok((negative as f64).into()),
        Err(_) => Ok(object.str()?.to_string().into()),
    }
}

/// A stretch of time on a `Timeline`: each `with` block records one.
#[pyclass(module = "padplan")]
pub(super) struct Span {
    timeline: runtime::Timeline,
    track: String,
    name: String,
    args: Vec<(String, Value)>,
    open: Vec<runtime::Span>,
}

#[pymethods]
impl Span {
    fn __enter__(&mut self) {
        let span = self.timeline.span(self.track.clone(), self.name.clone());
        self.open.push(self.args.iter().cloned().fold(span, |span, (key, it)| span.arg(key, it)));
    }

    #[pyo3(signature = (*_exception), text_signature = "($self, *exception)")]
    fn __exit__(&mut self, _exception: &Bound<'_, PyTuple>) {
        self.open.pop();
    }
}
