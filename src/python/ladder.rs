//! `Ladder` and its rules.

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PyTuple, PyType};

use super::convert::{ReadyMade, Size};
use crate::ladder::Rule;
use crate::limits::MAX_BUCKETS;

/// Sorted, distinct sizes on one axis; never empty.
#[pyclass(frozen, module = "padplan")]
pub(super) struct Ladder {
    ladder: crate::Ladder,
    ready: ReadyMade,
}

impl Ladder {
    fn wrap(ladder: crate::Ladder) -> Self {
        Self { ready: ReadyMade::new(ladder.rungs().len()), ladder }
    }

    fn by_rule(rule: Rule, stock: bool) -> PyResult<Self> {
        Ok(Self::wrap(if stock { rule.stock() } else { rule.ladder() }?))
    }
}

#[pymethods]
impl Ladder {
    #[new]
    fn new(sizes: &Bound<'_, PyAny>) -> PyResult<Self> {
        let sizes = sizes.try_iter()?.take(MAX_BUCKETS as usize + 1);
        let sizes: PyResult<Vec<u64>> = sizes.map(|size| Ok(size?.extract::<Size>()?.0)).collect();
        Ok(Self::wrap(crate::Ladder::new(sizes?)?))
    }

    /// Doubles from `min`, a power of two, until it holds `max`. With a `gap`, doubles up to it and then adds it.
    #[staticmethod]
    #[pyo3(signature = (min, max, gap = Size(0), *, stock = false), text_signature = "(min, max, gap=0, *, stock=False)")]
    fn tokens(min: Size, max: Size, gap: Size, stock: bool) -> PyResult<Self> {
        Self::by_rule(Rule::Tokens { min: min.0, max: max.0, gap: gap.0 }, stock)
    }

    /// Powers of two from `min` (at least 8), and then `max`.
    #[staticmethod]
    #[pyo3(signature = (min, max, *, stock = false))]
    fn requests(min: Size, max: Size, stock: bool) -> PyResult<Self> {
        Self::by_rule(Rule::Requests { min: min.0, max: max.0 }, stock)
    }

    /// Doubles from `min` up to `step`, then takes every multiple of `step` up to `max`.
    #[staticmethod]
    #[pyo3(signature = (min, step, max, *, stock = false))]
    fn linear(min: Size, step: Size, max: Size, stock: bool) -> PyResult<Self> {
        Self::by_rule(Rule::Linear { min: min.0, step: step.0, max: max.0 }, stock)
    }

    /// At most `limit` sizes in equal ratios from `min` to `max`, each rounded up to a multiple of `step`.
    #[staticmethod]
    #[pyo3(signature = (min, step, max, limit, *, contiguous_pa = false, stock = false))]
    fn exponential(
        min: Size,
        step: Size,
        max: Size,
        limit: Size,
        contiguous_pa: bool,
        stock: bool,
    ) -> PyResult<Self> {
        let [min, step, max, limit] = [min.0, step.0, max.0, limit.0];
        Self::by_rule(Rule::Exponential { min, step, max, limit, contiguous_pa }, stock)
    }

    /// Like `linear`, but skips rungs while padding stays within `pad_max` (0: no bound) and `pad_percent`.
    #[staticmethod]
    #[pyo3(signature = (min, step, max, pad_max, pad_percent, *, stock = false))]
    fn padding_aware(
        min: Size,
        step: Size,
        max: Size,
        pad_max: Size,
        pad_percent: Size,
        stock: bool,
    ) -> PyResult<Self> {
        let [min, step, max, pad_max, pad_percent] =
            [min.0, step.0, max.0, pad_max.0, pad_percent.0];
        Self::by_rule(Rule::PaddingAware { min, step, max, pad_max, pad_percent }, stock)
    }

    /// The smallest rung that holds `size`, or None above the top.
    #[pyo3(signature = (size, /))]
    fn pad(&self, py: Python<'_>, size: Size) -> PyResult<Option<Py<PyAny>>> {
        let index = self.ladder.position(size.0);
        self.ladder
            .rungs()
            .get(index)
            .map(|&rung| self.ready.get(py, index, rung.into()))
            .transpose()
    }

    /// The rungs, smallest first.
    #[getter]
    fn sizes(&self) -> &[u64] {
        self.ladder.rungs()
    }

    fn __len__(&self) -> usize {
        self.sizes().len()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.sizes())?.try_iter()
    }

    fn __contains__(&self, size: &Bound<'_, PyAny>) -> bool {
        size.extract().is_ok_and(|Size(size)| self.ladder.contains(size))
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.ladder == other.ladder
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyTuple::new(py, self.sizes())?.hash()
    }

    fn __repr__(&self) -> String {
        format!("Ladder({:?})", self.sizes())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (&[u64],)) {
        (py.get_type::<Self>(), (self.sizes(),))
    }
}
