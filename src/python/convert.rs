//! Sizes, shapes and documents, from Python and back.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::errors::{SettingError, from_file};
use crate::cli::files;
use crate::{Extent, Shape};

/// A whole number that is not negative. One that is too large for Rust is larger than any bucket, and stays so.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size(pub u64);

impl FromPyObject<'_, '_> for Size {
    type Error = PyErr;

    #[inline]
    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match number.extract::<i64>() {
            Ok(size @ 0..) => Ok(Self(size as u64)),
            other => Self::out_of_range(&number, other.err()),
        }
    }
}

impl Size {
    #[cold]
    fn out_of_range(number: &Bound<'_, PyAny>, error: Option<PyErr>) -> PyResult<Self> {
        match error {
            Some(error) if !error.is_instance_of::<PyOverflowError>(number.py()) => Err(error),
            _ if number.gt(0)? => Ok(Self(u64::MAX)),
            _ => Err(SettingError::new_err(format!("a size cannot be negative: {number}"))),
        }
    }
}

impl FromPyObject<'_, '_> for Extent {
    type Error = PyErr;

    #[inline]
    fn extract(shape: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if shape.is_exact_instance_of::<PyInt>() {
            return Ok(Self::Size(shape.extract::<Size>()?.0));
        }
        if shape.is_exact_instance_of::<PyTuple>() || shape.len().is_ok() {
            let [batch, query, blocks] = three_sizes(shape)?;
            return Ok(Shape::new(batch, query, blocks).into());
        }
        // A NumPy integer, or a mistake.
        Ok(Self::Size(shape.extract::<Size>()?.0))
    }
}

/// Three sizes from a tuple, which is the quick way, or from any other sequence.
#[inline]
pub(super) fn three_sizes(sizes: Borrowed<'_, '_, PyAny>) -> PyResult<[u64; 3]> {
    if let Ok(tuple) = sizes.cast_exact::<PyTuple>()
        && tuple.len() == 3
    {
        let size = |index| Ok::<_, PyErr>(tuple.get_borrowed_item(index)?.extract::<Size>()?.0);
        return Ok([size(0)?, size(1)?, size(2)?]);
    }
    Ok(sizes.extract::<[Size; 3]>()?.map(|size| size.0))
}

impl<'py> IntoPyObject<'py> for Extent {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(match self {
            Self::Size(size) => size.into_pyobject(py)?.into_any(),
            Self::Shape(shape) => PyTuple::new(py, <[u64; 3]>::from(shape))?.into_any(),
        })
    }
}

/// The Python object of each bucket, made at its first lookup. Making one costs more than finding it.
pub(super) struct ReadyMade(Box<[OnceLock<Py<PyAny>>]>);

impl ReadyMade {
    pub(super) fn new(buckets: usize) -> Self {
        Self((0..buckets).map(|_| OnceLock::new()).collect())
    }

    #[inline]
    pub(super) fn get(&self, py: Python<'_>, index: usize, bucket: Extent) -> PyResult<Py<PyAny>> {
        if let Some(ready) = self.0[index].get() {
            return Ok(ready.clone_ref(py));
        }
        // Made outside the cell's lock, since an allocation can let another thread run.
        let made = bucket.into_pyobject(py)?.unbind();
        Ok(self.0[index].get_or_init(|| made).clone_ref(py))
    }
}

/// `value` as dicts and lists, with the keys of its JSON.
pub(super) fn document<'py>(
    py: Python<'py>,
    value: &impl Serialize,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, value)?)
}

/// The argument `name`, which is dicts and lists with the keys of a file.
pub(super) fn from_document<T: DeserializeOwned>(
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<T> {
    pythonize::depythonize(value).map_err(|error| SettingError::new_err(format!("{name}: {error}")))
}

/// A mapping of variables, whose values may be numbers too.
pub(super) fn text_map(mapping: &Bound<'_, PyAny>) -> PyResult<BTreeMap<String, String>> {
    let items = mapping.call_method0("items")?.try_iter()?.map(|item| {
        let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item?.extract()?;
        Ok((name.to_string(), value.to_string()))
    });
    items.collect()
}

/// Replaces `path` by `value` as JSON.
pub(super) fn save_json(path: &Path, value: &impl Serialize) -> PyResult<()> {
    let written = files::write(Some(path), |out| {
        serde_json::to_writer(&mut *out, value).map_err(std::io::Error::from)?;
        Ok(writeln!(out)?)
    });
    written.map_err(from_file)
}
