//! Errors as exceptions, and notes as warnings or log records.

use std::io;

use pyo3::create_exception;
use pyo3::exceptions::{PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::Error;
use crate::runtime::{GuardError, PadError};

create_exception!(padplan, PadplanError, PyValueError, "padplan refused its input.");
create_exception!(padplan, SettingError, PadplanError, "A setting is missing or cannot work.");
create_exception!(padplan, InputError, PadplanError, "A file or text cannot be read.");
create_exception!(padplan, LimitError, PadplanError, "One of padplan's limits was passed.");
create_exception!(padplan, UncoverableError, PadplanError, "No loadable plan covers a shape.");
create_exception!(padplan, BudgetError, PadplanError, "The budget allows too few graphs.");
create_exception!(padplan, PaddingError, PadplanError, "A batch does not fit a bucket or buffer.");
create_exception!(padplan, ColdShapeError, PyRuntimeError, "A strict guard met a cold shape.");
create_exception!(
    padplan,
    PadplanWarning,
    PyUserWarning,
    "Some input had no effect, or not all of it."
);

/// Gives each note as a warning.
pub(super) fn warn(py: Python<'_>, notes: impl IntoIterator<Item = String>) -> PyResult<()> {
    let (warnings, class) = (py.import("warnings")?, py.get_type::<PadplanWarning>());
    notes.into_iter().try_for_each(|note| warnings.call_method1("warn", (note, &class)).map(drop))
}

/// The `padplan` logger.
pub(super) fn logger(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static LOGGER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let find = || py.import("logging")?.call_method1("getLogger", ("padplan",)).map(Bound::unbind);
    Ok(LOGGER.get_or_try_init(py, find)?.bind(py))
}

fn exception(error: &Error, message: String) -> PyErr {
    match error {
        Error::Setting { .. }
        | Error::Missing { .. }
        | Error::Unsupported { .. }
        | Error::UnknownPhase { .. } => SettingError::new_err(message),
        Error::Input { .. } | Error::NewerFormat { .. } => InputError::new_err(message),
        Error::TooLarge { .. } => LimitError::new_err(message),
        Error::Uncoverable { .. } => UncoverableError::new_err(message),
        Error::Budget { .. } => BudgetError::new_err(message),
        Error::Io(io) => io_exception(io, message),
    }
}

fn io_exception(error: &io::Error, message: String) -> PyErr {
    match error.raw_os_error() {
        // Python picks the subclass, such as FileNotFoundError, from the kind.
        Some(_) => io::Error::new(error.kind(), message).into(),
        // Not the system's: broken gzip, or bytes that are no text.
        None => InputError::new_err(message),
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        exception(&error, error.to_string())
    }
}

impl From<PadError> for PyErr {
    fn from(error: PadError) -> Self {
        PaddingError::new_err(error.to_string())
    }
}

impl From<GuardError> for PyErr {
    fn from(error: GuardError) -> Self {
        match error {
            GuardError::Cold { .. } => ColdShapeError::new_err(error.to_string()),
            GuardError::Invalid(error) => error.into(),
        }
    }
}

/// An error of `cli::files`: the message names the file, and the cause picks the class.
pub(super) fn from_file(error: anyhow::Error) -> PyErr {
    let message = format!("{error:#}");
    let cause = error.chain().find(|cause| cause.is::<Error>() || cause.is::<io::Error>());
    match cause.map(|cause| (cause.downcast_ref(), cause.downcast_ref())) {
        Some((Some(ours), _)) => exception(ours, message),
        Some((_, Some(io))) => io_exception(io, message),
        _ => PadplanError::new_err(message),
    }
}
