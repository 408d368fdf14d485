//! tpu-inference's padding functions, under its names and with its arguments.

use std::hint::select_unpredictable;

use pyo3::prelude::*;
use pyo3::types::PyList;

use super::convert::Size;
use super::errors::PaddingError;
use crate::ladder::{Rule, padded_requests};

fn stock_rungs(py: Python<'_>, rule: Rule) -> PyResult<Bound<'_, PyList>> {
    PyList::new(py, rule.stock()?.iter())
}

/// Token sizes from `min_token_size` until one holds `max_token_size`: doubling, and past a nonzero
/// `padding_gap` in steps of it.
#[pyfunction]
pub(super) fn get_token_paddings(
    py: Python<'_>,
    min_token_size: Size,
    max_token_size: Size,
    padding_gap: Size,
) -> PyResult<Bound<'_, PyList>> {
    stock_rungs(
        py,
        Rule::Tokens { min: min_token_size.0, max: max_token_size.0, gap: padding_gap.0 },
    )
}

/// Request counts: powers of two from `min_req_size` (at least 8), and then `max_req_size`.
#[pyfunction]
pub(super) fn get_req_paddings(
    py: Python<'_>,
    min_req_size: Size,
    max_req_size: Size,
) -> PyResult<Bound<'_, PyList>> {
    stock_rungs(py, Rule::Requests { min: min_req_size.0, max: max_req_size.0 })
}

/// The first of the sorted `paddings` that is at least `x`. Raises `PaddingError` if there is none.
#[pyfunction]
pub(super) fn get_padded_token_len<'py>(
    paddings: &Bound<'py, PyAny>,
    x: i64,
) -> PyResult<Bound<'py, PyAny>> {
    let found = match paddings.cast::<PyList>() {
        Ok(list) => first_at_least(x, list.len(), |index| list.get_item(index)),
        Err(_) => first_at_least(x, paddings.len()?, |index| paddings.get_item(index)),
    };
    found?.ok_or_else(|| PaddingError::new_err(format!("{x} is above all paddings: {paddings}")))
}

/// Searches the caller's list in place, since copying it would cost more than the search.
#[inline]
fn first_at_least<'py>(
    wanted: i64,
    length: usize,
    item: impl Fn(usize) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (mut low, mut high) = (0, length);
    while low < high {
        let middle = low.midpoint(high);
        // A branch here would be guessed wrong half of the time.
        let is_below = item(middle)?.extract::<i64>()? < wanted;
        low = select_unpredictable(is_below, middle + 1, low);
        high = select_unpredictable(is_below, high, middle);
    }
    (low < length).then(|| item(low)).transpose()
}

/// The next power of two from `x`, at least 8, and at most `upper_limit`.
#[pyfunction]
pub(super) fn get_padded_num_reqs_with_upper_limit(x: i64, upper_limit: Size) -> u64 {
    padded_requests(x.max(0) as u64, upper_limit.0)
}
