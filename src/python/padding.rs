//! Padding into NumPy arrays and other buffers of integers.
//!
//! The stable ABI of Python 3.10 gives no pointer to a buffer, so a batch is padded here and copied in one piece.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyMemoryView, PySlice};

use super::convert::Size;
use super::errors::PaddingError;
use crate::limits::{MAX_BUCKETS, at_most};
use crate::runtime;

/// What a buffer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    I32,
    U32,
    I64,
    U64,
}

impl Item {
    fn of(view: &Bound<'_, PyMemoryView>) -> PyResult<Option<Self>> {
        let format = view.getattr(intern!(view.py(), "format"))?;
        let wide_long = size_of::<std::ffi::c_long>() == 8;
        Ok(match format.extract::<&str>()?.trim_start_matches('@') {
            "l" if wide_long => Some(Self::I64),
            "L" if wide_long => Some(Self::U64),
            "i" | "l" => Some(Self::I32),
            "I" | "L" => Some(Self::U32),
            "q" => Some(Self::I64),
            "Q" => Some(Self::U64),
            _ => None,
        })
    }

    /// `number` as the `N` bytes of this item.
    #[inline]
    fn encode<const N: usize>(self, number: i64) -> PyResult<[u8; N]> {
        let fits = match self {
            Self::I32 => i32::try_from(number).is_ok(),
            Self::U32 => u32::try_from(number).is_ok(),
            Self::I64 => true,
            Self::U64 => number >= 0,
        };
        if !fits {
            return Err(PyOverflowError::new_err(format!(
                "{number} does not fit the buffer's type"
            )));
        }
        let skipped = if cfg!(target_endian = "big") { 8 - N } else { 0 };
        Ok(std::array::from_fn(|index| number.to_ne_bytes()[skipped + index]))
    }

    fn encode_row<const N: usize>(self, row: &Bound<'_, PyAny>) -> PyResult<Vec<[u8; N]>> {
        if let Ok(list) = row.cast::<PyList>() {
            let mut items = Vec::with_capacity(list.len());
            for number in list {
                items.push(self.encode(number.extract()?)?);
            }
            return Ok(items);
        }
        if let Ok(view) = PyMemoryView::from(row)
            && Self::of(&view)? == Some(self)
        {
            let bytes = view.call_method0(intern!(row.py(), "tobytes"))?;
            return Ok(bytes.extract::<&[u8]>()?.as_chunks().0.to_vec());
        }
        row.try_iter()?.map(|number| self.encode(number?.extract()?)).collect()
    }
}

#[derive(Clone, Copy)]
enum Layout {
    Tokens { size: u64 },
    Rows { batch: u64, width: u64 },
}

fn pad(
    out: &Bound<'_, PyAny>,
    rows: &Bound<'_, PyAny>,
    layout: Layout,
    filler: i64,
) -> PyResult<()> {
    let view = PyMemoryView::from(out)?;
    let shape: Vec<u64> = view.getattr(intern!(out.py(), "shape"))?.extract()?;
    let length = match (&shape[..], layout) {
        (&[length], _) => length,
        (&[rows, columns], Layout::Rows { width, .. }) if columns == width => rows * columns,
        _ => {
            return Err(PaddingError::new_err(format!(
                "the buffer must be flat, or a matrix of the bucket's width; its shape is {shape:?}"
            )));
        }
    };
    match Item::of(&view)? {
        Some(item @ (Item::I32 | Item::U32)) => {
            fill::<4>(&view, length, item, rows, layout, filler)
        }
        Some(item) => fill::<8>(&view, length, item, rows, layout, filler),
        None => Err(PyTypeError::new_err("the buffer must hold integers of 32 or 64 bits")),
    }
}

fn fill<const N: usize>(
    view: &Bound<'_, PyMemoryView>,
    length: u64,
    item: Item,
    rows: &Bound<'_, PyAny>,
    layout: Layout,
    filler: i64,
) -> PyResult<()> {
    let py = view.py();
    let target = view.call_method1(intern!(py, "cast"), (intern!(py, "B"),))?;
    let rows: Vec<_> =
        rows.try_iter()?.map(|row| item.encode_row(&row?)).collect::<PyResult<_>>()?;
    let filler = item.encode::<N>(filler)?;
    let needed = match layout {
        Layout::Tokens { size } => size,
        Layout::Rows { batch, width } => batch.saturating_mul(width),
    };
    let bytes = needed.min(length) as usize * N;
    let padded = PyBytes::new_with(py, bytes, |scratch| {
        let scratch = scratch.as_chunks_mut().0;
        match layout {
            Layout::Tokens { size } => runtime::pad_tokens(scratch, &rows, size, filler),
            Layout::Rows { batch, width } => {
                runtime::pad_rows(scratch, &rows, batch, width, filler)
            }
        }?;
        Ok(())
    })?;
    target.set_item(PySlice::new(py, 0, bytes as isize, 1), padded)
}

/// Writes the tokens of all `requests` end to end into `out`, then `filler` up to `size`.
#[pyfunction]
#[pyo3(signature = (out, requests, size, filler = 0))]
pub(super) fn pad_tokens(
    out: &Bound<'_, PyAny>,
    requests: &Bound<'_, PyAny>,
    size: Size,
    filler: i64,
) -> PyResult<()> {
    pad(out, requests, Layout::Tokens { size: size.0 }, filler)
}

/// Writes a `batch` x `width` matrix into `out`, with `filler` after each row and below the last.
#[pyfunction]
#[pyo3(signature = (out, rows, batch, width, filler = 0))]
pub(super) fn pad_rows(
    out: &Bound<'_, PyAny>,
    rows: &Bound<'_, PyAny>,
    batch: Size,
    width: Size,
    filler: i64,
) -> PyResult<()> {
    pad(out, rows, Layout::Rows { batch: batch.0, width: width.0 }, filler)
}

/// A new list of `rows`, and then the one `filler` object again and again until there are `batch`.
#[pyfunction]
pub(super) fn with_filler_rows<'py>(
    rows: Vec<Bound<'py, PyAny>>,
    batch: Size,
    filler: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyList>> {
    let batch = at_most("rows in a batch", batch.0, MAX_BUCKETS)?;
    let padded: Vec<_> = runtime::with_filler_rows(&rows, batch, &filler)?.collect();
    PyList::new(filler.py(), padded)
}
