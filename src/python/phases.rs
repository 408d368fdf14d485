//! Batch composition and the phased profiler.

use pyo3::prelude::*;

use super::convert::{document, text_map, three_sizes};
use crate::runtime::{self, Action, ProfilerSettings, Scheduled};

/// The token counts and the phase of a step, from `(computed, scheduled, drafts)` of each request.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Composition(runtime::Composition);

#[pymethods]
impl Composition {
    #[new]
    #[pyo3(signature = (requests, *, rules = "0.32.0"))]
    fn new(requests: &Bound<'_, PyAny>, rules: &str) -> PyResult<Self> {
        let rules = rules.parse()?;
        let requests = requests.try_iter()?.map(|request| {
            let [computed, tokens, drafts] = three_sizes(request?.as_borrowed())?;
            Ok(Scheduled { computed, tokens, drafts })
        });
        itertools::process_results(requests, |all| Self(runtime::Composition::by_rules(all, rules)))
    }

    /// All tokens.
    #[getter]
    fn tokens(&self) -> u64 {
        self.0.tokens
    }

    /// Tokens of prompts and their chunks.
    #[getter]
    fn prefill_tokens(&self) -> u64 {
        self.0.prefill_tokens
    }

    /// Tokens of decoding requests.
    #[getter]
    fn decode_tokens(&self) -> u64 {
        self.0.decode_tokens
    }

    /// Requests.
    #[getter]
    fn requests(&self) -> u64 {
        self.0.requests
    }

    /// The fewest tokens that any request had computed before.
    #[getter]
    fn min_kv_len(&self) -> u64 {
        self.0.min_kv_len
    }

    /// The phase, such as "DECODE_HEAVY"; None for a step without tokens.
    #[getter]
    fn phase<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.0.phase)
    }

    /// The counts under the keys of tpu-inference's stats lines.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.0)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<Composition {}>", self.to_dict(py)?))
    }
}

/// Tells a runner when to start and stop which capture, by the `PHASED_PROFILER_*` variables of `env`
/// (default: the environment).
#[pyclass(module = "padplan")]
pub(super) struct PhasedProfiler(runtime::PhasedProfiler);

#[pymethods]
impl PhasedProfiler {
    #[new]
    #[pyo3(signature = (env = None))]
    fn new(py: Python<'_>, env: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let env = env.map_or_else(|| py.import("os")?.getattr("environ"), Ok)?;
        Ok(Self(runtime::PhasedProfiler::new(ProfilerSettings::from_env(&text_map(&env)?)?)?))
    }

    /// Call this before each step. Gives ("start", name), ("stop", name) or None.
    fn step(&mut self, step: &Composition) -> Option<(&'static str, String)> {
        Some(match self.0.step(&step.0)? {
            Action::Start(capture) => ("start", capture.to_string()),
            Action::Stop(capture) => ("stop", capture.to_string()),
        })
    }

    /// The name of the capture that is running.
    #[getter]
    fn current(&self) -> Option<String> {
        self.0.current().map(|capture| capture.to_string())
    }

    /// Ends the running capture early, as at shutdown, and gives its name so that the caller can stop it.
    fn finish(&mut self) -> Option<String> {
        self.0.finish().map(|capture| capture.to_string())
    }
}
