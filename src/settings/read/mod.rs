//! Readers of configs, launch scripts, server arguments and start-up logs, and the order in which they count.
//!
//! ```
//! let script = "export VLLM_BUCKETING_STRATEGY=lin\nvllm serve $MODEL --max-model-len 8K";
//! let settings = padplan::settings::read::script("launch.sh", script)?;
//! assert_eq!(settings.engine.max_model_len, Some(8192));
//! assert_eq!(settings.sources["max_model_len"], "launch.sh:2");
//! # Ok::<(), padplan::Error>(())
//! ```

pub(crate) mod arguments;
mod config;
mod doubt;
pub(crate) mod flags;
mod launch;
mod layers;
mod log;
mod repr;
mod resolve;
mod shell;

pub use config::config;
pub use layers::{BUCKET_FILE_VARIABLE, Layered, Sources, script, server_arguments};
pub use log::{StartupLog, startup_log};
