//! The Python module: conversions only.

mod convert;
mod errors;
mod fit;
mod guard;
mod ladder;
mod padding;
mod phases;
mod plan;
mod profile;
mod settings;
mod timing;
mod tpu;
mod workload;

use pyo3::prelude::*;

/// The native part of padplan. Import its names from `padplan`.
#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        errors::{
            BudgetError, ColdShapeError, InputError, LimitError, PaddingError, PadplanError,
            PadplanWarning, SettingError, UncoverableError,
        },
        fit::{Cost, Fit, curve, fit, score},
        guard::{Guard, Recorder, Strict},
        ladder::Ladder,
        padding::{pad_rows, pad_tokens, with_filler_rows},
        phases::{Composition, PhasedProfiler},
        plan::{Plan, WarmupStep},
        profile::{LayerTable, config, cost_table, layers, merge, shapes, variables},
        settings::Settings,
        timing::{LatencyTracker, Span, Timeline},
        tpu::{
            get_padded_num_reqs_with_upper_limit, get_padded_token_len, get_req_paddings,
            get_token_paddings,
        },
        workload::{Replay, Step, Workload},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // The package's modules say what is public.
        module.delattr("__all__")
    }

    /// Runs the `padplan` command with `argv`, the program's name first, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, argv: Vec<OsString>) -> u8 {
        py.detach(|| crate::cli::run(argv))
    }
}
