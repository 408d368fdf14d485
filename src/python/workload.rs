//! Workloads and replayed steps.

use std::collections::VecDeque;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::convert::from_document;
use super::errors::{from_file, logger};
use super::settings::Settings;
use crate::cli::files;
use crate::cli::workload::{open_replay, read_workload};
use crate::workload::{self, Options, write_histogram};
use crate::{Error, Histogram};

fn read_options(options: Option<&Bound<'_, PyDict>>) -> PyResult<Options> {
    options.map_or_else(|| Ok(Options::default()), |options| from_document("options", options))
}

/// Logs the notes that the command prints. Every replay has some, so they are no cause for a warning.
fn log(py: Python<'_>, notes: &[String]) -> PyResult<()> {
    let logger = logger(py)?;
    notes.iter().try_for_each(|note| logger.call_method1("warning", ("%s", note)).map(drop))
}

/// How often each shape occurred in step logs, request traces, saved histograms or folders of them, which add up.
///
/// A trace is replayed under `settings`. `options` are the command's workload flags, such as `rate` and `input_column`.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Workload {
    pub histogram: Histogram,
    /// What was assumed or left out in reading.
    #[pyo3(get)]
    pub notes: Vec<String>,
}

impl Workload {
    /// `workload` itself, or the files that it names, read under `settings`.
    pub(super) fn of(
        workload: &Bound<'_, PyAny>,
        settings: &crate::Settings,
    ) -> PyResult<Py<Self>> {
        if let Ok(read) = workload.cast::<Self>() {
            return Ok(read.clone().unbind());
        }
        let paths = workload.extract().or_else(|_| workload.extract().map(|path| vec![path]))?;
        Py::new(workload.py(), Self::read(workload.py(), paths, settings, &Options::default())?)
    }

    fn read(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        settings: &crate::Settings,
        options: &Options,
    ) -> PyResult<Self> {
        let read = py.detach(|| read_workload(&paths, settings, options));
        let (histogram, notes) = read.map_err(from_file)?;
        log(py, &notes)?;
        Ok(Self { histogram, notes })
    }
}

#[pymethods]
impl Workload {
    #[new]
    #[pyo3(signature = (*paths, settings, **options))]
    fn new(
        paths: &Bound<'_, PyTuple>,
        settings: &Settings,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        Self::read(paths.py(), paths.extract()?, &settings.0, &read_options(options)?)
    }

    /// The names of the series, such as "tokens" and "decode".
    #[getter]
    fn series(&self) -> Vec<&String> {
        self.histogram.series.keys().collect()
    }

    /// How often each shape of a series occurred.
    fn counts<'py>(&self, py: Python<'py>, series: &str) -> PyResult<Bound<'py, PyDict>> {
        let found = self.histogram.series.get(series).ok_or_else(|| Error::UnknownPhase {
            name: series.to_owned(),
            known: self.histogram.series.keys().cloned().collect(),
        })?;
        let counts = PyDict::new(py);
        // One shape may have been padded in several ways.
        for same in found.iter().collect::<Vec<_>>().chunk_by(|a, b| a.0.shape == b.0.shape) {
            let total: u128 = same.iter().map(|(_, counts)| u128::from(counts.total())).sum();
            counts.set_item(same[0].0.shape, total)?;
        }
        Ok(counts)
    }

    /// Writes a histogram file, which `--workload` reads.
    pub(super) fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| files::write(Some(&path), |out| Ok(write_histogram(&self.histogram, out)?)))
            .map_err(from_file)
    }

    fn __add__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        py.detach(|| {
            let mut histogram = self.histogram.clone();
            histogram.merge(other.histogram.clone())?;
            Ok(Self { histogram, notes: [&self.notes[..], &other.notes].concat() })
        })
    }
}

/// The steps that vLLM's scheduler would take on a request trace, one rank after another.
#[pyclass(module = "padplan")]
pub(super) struct Replay {
    replay: workload::Replay,
    ready: VecDeque<Step>,
    /// What the replay assumes or leaves out.
    #[pyo3(get)]
    notes: Vec<String>,
}

#[pymethods]
impl Replay {
    #[new]
    #[pyo3(signature = (trace, settings, **options))]
    fn new(
        py: Python<'_>,
        trace: PathBuf,
        settings: &Settings,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let options = read_options(options)?;
        let opened = py.detach(|| open_replay(&trace, &settings.0, &options));
        let (replay, notes) = opened.map_err(from_file)?;
        log(py, &notes)?;
        Ok(Self { replay, ready: VecDeque::new(), notes })
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self) -> PyResult<Option<Step>> {
        if self.ready.is_empty() {
            let ranks = self.replay.next_step()?.unwrap_or_default();
            self.ready.extend(ranks.iter().enumerate().map(|(rank, step)| Step {
                rank,
                time_us: step.time_us,
                tokens: step.tokens,
                requests: step.requests,
                prefill_tokens: step.prefill_tokens,
                decode_requests: step.decode_requests,
                decode_blocks: step.decode_blocks,
                prefills: step.prefills.iter().map(|it| (it.query, it.computed)).collect(),
            }));
        }
        Ok(self.ready.pop_front())
    }
}

/// What one rank's scheduler chose for one step: a row of the step table.
#[pyclass(frozen, get_all, module = "padplan")]
#[derive(Debug)]
pub(super) struct Step {
    rank: usize,
    time_us: u64,
    tokens: u64,
    requests: u64,
    prefill_tokens: u64,
    decode_requests: u64,
    decode_blocks: u64,
    /// (query, computed) of each request that is not decoding.
    prefills: Vec<(u64, u64)>,
}

#[pymethods]
impl Step {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}
