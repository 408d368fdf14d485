//! One module for each runner: its settings, stock buckets, reachable shapes and export.

mod custom;
mod export;
mod findings;
pub(crate) mod gaudi;
mod phase;
mod sglang;
mod tpu;
mod verdict;
mod vllm;

pub use export::Export;
pub use findings::{Check, Fault, FaultKind, Gap};
pub(crate) use phase::{Buckets, Grid, Reach};
pub use phase::{DummyRequests, Phase, WarmupStep};
pub(crate) use verdict::verdicts;
pub use verdict::{Effect, Verdict};

use std::fmt::Debug;
use std::sync::Arc;

use crate::limits::at_least_one;
use crate::settings::reader_of;
use crate::{Engine, Error, Extent, Result, Runner, Settings};

/// What padplan knows about a runner under one set of settings. The defaults suit a runner of plain ladders.
pub(crate) trait Model: Debug + Send + Sync {
    /// The runner's own buckets, faults included.
    fn stock(&self) -> Result<Buckets>;

    /// The names of the phases, in the order of a plan file.
    fn phase_names(&self) -> Vec<&str>;

    /// What lookups search in the phase `name`, given its listed buckets.
    fn phase(&self, name: &str, listed: Grid) -> Result<Phase> {
        Phase::of_ladder(name, listed, Reach::Any)
    }

    /// Adds every gap and fault of `buckets`, and what lies beyond the limits.
    fn check(&self, buckets: &Buckets, stock: bool, findings: &mut Check) -> Result<()>;

    /// The nearest buckets that pass [`check`](Self::check), if there are any.
    fn mend(&self, buckets: &Buckets) -> Result<Buckets>;

    /// What to change when [`mend`](Self::mend) leaves a gap.
    fn advice(&self, _gap: &Gap) -> String {
        "change the engine limits".to_owned()
    }

    /// The settings that make the runner build exactly `buckets`.
    fn export(&self, buckets: &Buckets, stock: bool, runner_path: &str) -> Result<Export>;

    /// The effect of a variable that this runner reads.
    fn effect(&self, _name: &str) -> Effect {
        Effect::Used
    }

    /// The engine keys that the plan depends on.
    fn engine_keys(&self) -> &'static [&'static str];

    /// What the fitter may choose from.
    fn freedom(&self, stock: &Buckets) -> Result<Freedom<'_>>;

    fn graphs(&self, phases: &[Phase]) -> usize {
        phases.iter().map(Phase::len).sum()
    }

    /// Largest first, so that later graphs reuse its memory.
    fn warmup<'a>(&'a self, phases: &'a [Phase]) -> Box<dyn Iterator<Item = WarmupStep<'a>> + 'a> {
        Box::new(phases.iter().flat_map(|phase| phase.steps().rev()))
    }

    fn profile_run<'a>(&self, phases: &'a [Phase], _stock: bool) -> Vec<WarmupStep<'a>> {
        phases.iter().filter_map(|phase| phase.steps().next_back()).collect()
    }

    fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests>;

    /// What runs when `shape` has no bucket. A runner of ladders runs it as it is.
    fn fallback(&self, _phase: &Phase, shape: Extent, _stock: bool) -> Option<Extent> {
        Some(shape)
    }

    /// The stock runner's answer, where it is neither the bucket nor the fallback.
    fn served(&self, _phase: &Phase, _shape: Extent) -> Option<Extent> {
        None
    }
}

/// The choices that a runner leaves to the fitter.
pub(crate) enum Freedom<'a> {
    /// Ladders, each of whose rungs costs `graphs_per_rung`. Phases not listed keep their buckets.
    Ladders {
        axes: Vec<FreeAxis>,
        graphs_per_rung: usize,
    },
    Gaudi(&'a gaudi::Gaudi),
}

/// One ladder that the fitter chooses.
#[derive(Clone, Debug)]
pub(crate) struct FreeAxis {
    pub phase: String,
    /// The histogram series that measure this axis, best first.
    pub series: Vec<String>,
    /// Reachable sizes are the multiples of `unit` up to `limit`.
    pub unit: u64,
    pub limit: u64,
    /// Rungs are multiples of this, forced ones aside.
    pub step: u64,
    /// Whether sizes are tokens, whose cost jumps at the hardware's tiles.
    pub tiled: bool,
    pub reach: Reach,
    /// The runner can be made to force any one of these sets of rungs. Each reaches the limit.
    pub forced: Vec<Vec<u64>>,
}

/// The runner's model, and `settings` with its defaults filled in and other runners' variables left out.
pub(crate) fn resolve(settings: &Settings) -> Result<(Arc<dyn Model>, Settings)> {
    let runner = settings.chosen_runner()?;
    let mut full = Settings { runner: Some(runner), ..settings.clone() };
    full.env.retain(|name, _| reader_of(name) == Some(runner));
    let model = || -> Result<Arc<dyn Model>> {
        within_limits(&full.engine)?;
        Ok(match runner {
            Runner::Gaudi => Arc::new(gaudi::Gaudi::new(&mut full)?),
            Runner::Tpu => Arc::new(tpu::Tpu::new(&mut full)?),
            Runner::Vllm => Arc::new(vllm::Vllm::new(&mut full.engine)?),
            Runner::Sglang => Arc::new(sglang::Sglang::new(&mut full.engine)?),
            Runner::Custom => Arc::new(custom::Custom::new(&full.axes)?),
        })
    };
    let model = { model }().map_err(|error| settings.locate(error))?;
    Ok((model, full))
}

/// An engine that came through serde has not been through the size check of [`Engine::set`].
fn within_limits(engine: &Engine) -> Result<()> {
    engine.entries().iter().try_for_each(|(key, text)| Engine::default().set(key, text))
}

/// The value of a key that must be at least 1, set to `default` if absent.
fn positive(name: &str, value: &mut Option<u64>, default: u64) -> Result<u64> {
    at_least_one(name, *value.get_or_insert(default))
}

/// `max_num_seqs` and `max_num_batched_tokens`, with the defaults of `vllm serve` on all but the largest GPUs.
fn scheduler_limits(engine: &mut Engine) -> Result<(u64, u64)> {
    let scale = if engine.performance_mode.as_deref() == Some("throughput") { 2 } else { 1 };
    let seqs = at_least_one("max_num_seqs", engine.max_num_seqs.unwrap_or(256 * scale))?;
    let mut tokens = 2048 * scale;
    if let Some(length) = engine.max_model_len {
        at_least_one("max_model_len", length)?;
        tokens = if engine.chunked_prefill == Some(false) { tokens.max(length) } else { tokens }
            .min(seqs * length);
    }
    let tokens = positive("max_num_batched_tokens", &mut engine.max_num_batched_tokens, tokens)?;
    Ok((*engine.max_num_seqs.get_or_insert(seqs.min(tokens)), tokens))
}

/// The most requests and tokens in a step, with the defaults that a plan for `runner` takes.
pub(crate) fn step_limits(runner: Option<Runner>, engine: &Engine) -> Result<(u64, u64)> {
    let mut engine = engine.clone();
    if runner == Some(Runner::Sglang) && engine.max_num_batched_tokens.is_none() {
        engine.max_num_batched_tokens = Some(sglang::largest_prefill(&mut engine)?);
    }
    scheduler_limits(&mut engine)
}

/// Names the setting behind a parameter of a ladder rule.
fn blame(error: Error, setting_of: impl Fn(&str) -> String) -> Error {
    match error {
        Error::Setting { name, problem } => Error::Setting { name: setting_of(&name), problem },
        Error::TooLarge { what, asked, limit } => {
            Error::TooLarge { what: format!("{what} (see {})", setting_of("step")), asked, limit }
        }
        other => other,
    }
}
