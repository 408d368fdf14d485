//! Fitting and scoring.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Size, document};
use super::errors::from_file;
use super::plan::{Plan, warn_of_unknown};
use super::settings::Settings;
use super::workload::Workload;
use crate::Error;
use crate::cli::files;
use crate::fit::{self as fitting, Budget, CostTable, Options, Summary};

/// How waste is counted: by the model, or by a `table` of measured times, which is a file or `{tokens: ms}`.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Cost(fitting::Cost);

#[pymethods]
impl Cost {
    #[new]
    #[pyo3(signature = (
        table = None, *, prompt_context = fitting::Cost::default().prompt_context,
        decode_context = fitting::Cost::default().decode_context
    ))]
    fn new(
        table: Option<&Bound<'_, PyAny>>,
        prompt_context: f64,
        decode_context: f64,
    ) -> PyResult<Self> {
        let read = |table: &Bound<'_, PyAny>| {
            if table.is_instance_of::<PyDict>() {
                return Ok(CostTable::by_tokens(table.extract::<BTreeMap<u64, f64>>()?)?);
            }
            let path: PathBuf = table.extract()?;
            table
                .py()
                .detach(|| files::read(&path, |rows| CostTable::read(rows)))
                .map_err(from_file)
        };
        Ok(Self(fitting::Cost {
            prompt_context,
            decode_context,
            table: table.map(read).transpose()?,
        }))
    }

    fn __repr__(&self) -> String {
        format!("<Cost: {}>", self.0)
    }
}

pub(super) fn cost_or_model(cost: Option<&Cost>) -> fitting::Cost {
    cost.map(|cost| cost.0.clone()).unwrap_or_default()
}

/// A fitted plan, and the evidence for it.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Fit {
    /// The plan, fitted to all of the workload.
    #[pyo3(get)]
    plan: Py<Plan>,
    summary: Summary,
}

#[pymethods]
impl Fit {
    /// The figures that `padplan fit --summary` writes. Its `trial` compares the fit with stock on unseen steps.
    #[getter]
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        document(py, &self.summary)
    }
}

/// The settings with the runner's defaults filled in, under which the command replays a trace too.
fn completed(py: Python<'_>, settings: &Settings) -> PyResult<crate::Settings> {
    warn_of_unknown(py, settings)?;
    Ok(py.detach(|| crate::Plan::stock(&settings.0))?.settings().clone())
}

/// The plan with the least waste on `workload` within a budget; without a workload, the least blow-up.
///
/// The budget is one of `max_graphs` (default: the stock plan's count), `max_waste` (a share), and `max_warmup`
/// with `per_graph` (seconds).
#[pyfunction]
#[pyo3(signature = (
    settings, workload = None, *, max_graphs = None, max_waste = None, max_warmup = None, per_graph = None,
    cost = None, max_blowup = Options::default().max_blowup, hedge = Options::default().hedge, align = None
))]
#[allow(clippy::too_many_arguments, reason = "keyword arguments")]
pub(super) fn fit(
    py: Python<'_>,
    settings: &Settings,
    workload: Option<&Bound<'_, PyAny>>,
    max_graphs: Option<Size>,
    max_waste: Option<f64>,
    max_warmup: Option<f64>,
    per_graph: Option<f64>,
    cost: Option<&Cost>,
    max_blowup: f64,
    hedge: f64,
    align: Option<Size>,
) -> PyResult<Fit> {
    let warmup = match (max_warmup, per_graph) {
        (Some(seconds), Some(per_graph)) => Some(Budget::Warmup { seconds, per_graph }),
        (Some(_), None) => {
            Err(Error::missing("per_graph", "give the seconds that one graph takes"))?
        }
        (None, _) => None,
    };
    let graphs = max_graphs.map(|most| Budget::Graphs(most.0.try_into().unwrap_or(usize::MAX)));
    let budget = [graphs, max_waste.map(Budget::Waste), warmup].into_iter().flatten().at_most_one();
    let budget = budget.map_err(|_| {
        Error::setting("budget", "give only one of max_graphs, max_waste and max_warmup")
    })?;
    let (align, cost) = (align.map(|align| align.0), cost_or_model(cost));
    let options = Options { budget: budget.unwrap_or_default(), max_blowup, hedge, align, cost };
    let settings = completed(py, settings)?;
    let workload = workload.map(|workload| Workload::of(workload, &settings)).transpose()?;
    let histogram = workload.as_ref().map(|workload| &workload.get().histogram);
    let fitted = py.detach(|| fitting::fit(&settings, histogram, &options))?;
    Ok(Fit { plan: Py::new(py, Plan::from(fitted.plan))?, summary: fitted.summary })
}

/// Waste against graphs, for choosing a budget: the JSON of `padplan curve`.
#[pyfunction]
#[pyo3(signature = (
    settings, workload, *, cost = None, max_blowup = Options::default().max_blowup,
    hedge = Options::default().hedge, align = None
))]
pub(super) fn curve<'py>(
    settings: &Settings,
    workload: &Bound<'py, PyAny>,
    cost: Option<&Cost>,
    max_blowup: f64,
    hedge: f64,
    align: Option<Size>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, align, cost) = (workload.py(), align.map(|align| align.0), cost_or_model(cost));
    let options = Options { budget: Budget::Stock, max_blowup, hedge, align, cost };
    let settings = completed(py, settings)?;
    let workload = Workload::of(workload, &settings)?;
    let histogram = &workload.get().histogram;
    document(py, &py.detach(|| fitting::curve(&settings, histogram, &options))?)
}

/// Graphs, waste, misses and blow-up of `plan` on all of `workload`, and the `usage` of each bucket.
#[pyfunction]
#[pyo3(signature = (plan, workload, *, cost = None))]
pub(super) fn score<'py>(
    plan: &Plan,
    workload: &Bound<'py, PyAny>,
    cost: Option<&Cost>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, cost) = (workload.py(), cost_or_model(cost));
    let workload = Workload::of(workload, plan.plan.settings())?;
    let histogram = &workload.get().histogram;
    let score = py.detach(|| fitting::score(&plan.plan, histogram, &cost))?;
    let figures = document(py, &score)?;
    figures.set_item("usage", document(py, &score.usage)?)?;
    Ok(figures)
}
