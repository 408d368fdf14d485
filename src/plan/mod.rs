//! The plan: a runner's buckets, how to warm them, and the proof that none is missing.

mod change;
mod file;
#[cfg(feature = "yaml")]
mod read;
#[cfg(feature = "yaml")]
mod write;

pub use change::Change;
pub use file::FORMAT;

pub use crate::runner::{
    Check, DummyRequests, Effect, Export, Fault, FaultKind, Gap, Phase, Verdict, WarmupStep,
};

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BUCKETS, MAX_SIZE, at_most};
use crate::runner::{self, Buckets, Freedom, Model};
use crate::settings::names::gaudi::PROMPT_BATCH;
use crate::{Error, Extent, Result, Runner, Settings};

/// The name of Gaudi's bucket file in an export, when the caller has none to give.
pub const DEFAULT_RUNNER_PATH: &str = "buckets.txt";

/// A runner's buckets under given settings.
///
/// ```
/// use padplan::{Plan, Runner, Settings, Shape};
///
/// let mut settings = Settings::new(Runner::Gaudi);
/// settings.engine.max_model_len = Some(8192);
/// settings.engine.num_blocks = Some(4096);
///
/// let shape = Shape::new(1, 1665, 49);
/// assert_eq!(Plan::stock(&settings)?.lookup("prompt", shape), None);
///
/// let plan = Plan::new(&settings)?;
/// assert!(plan.check()?.passed());
/// assert_eq!(plan.lookup("prompt", shape), Some(Shape::new(1, 2048, 51).into()));
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    try_from = "file::PlanFile<file::Digest>",
    into = "file::PlanFile<Vec<WarmupStep<'static>>>"
)]
pub struct Plan {
    runner: Runner,
    settings: Settings,
    model: Arc<dyn Model>,
    listed: Buckets,
    phases: Vec<Phase>,
    stock: bool,
    /// The derived fields that were out of date in the file that this came from.
    stale: Vec<&'static str>,
}

/// What a plan does with one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Answer {
    /// The shape that was asked about.
    pub shape: Extent,
    /// Its bucket, if it has one.
    pub bucket: Option<Extent>,
    /// What runs if it has none. Only in a stock plan can this be smaller than the shape.
    pub fallback: Option<Extent>,
    /// The stock Gaudi runner's answer in decode, where that is neither: it first lowers the block count.
    pub served: Option<Extent>,
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.settings, &other.settings);
        (self.runner, self.stock, &self.listed, &ours.engine, &ours.env, &ours.axes)
            == (other.runner, other.stock, &other.listed, &theirs.engine, &theirs.env, &theirs.axes)
    }
}

impl Plan {
    /// The stock plan, [`mended`](Self::mended).
    pub fn new(settings: &Settings) -> Result<Self> {
        Self::stock(settings)?.mended()
    }

    /// Exactly what the runner builds from `settings`, faults included.
    pub fn stock(settings: &Settings) -> Result<Self> {
        let (model, settings) = runner::resolve(settings)?;
        let listed = model.stock().map_err(|error| settings.locate(error))?;
        Self::assemble(model, settings, listed, true)
    }

    /// A plan of the caller's own buckets, by phase. [`check`](Self::check) says whether they are enough.
    pub fn from_buckets<'a>(
        settings: &Settings,
        buckets: impl IntoIterator<Item = (&'a str, &'a [Extent])>,
    ) -> Result<Self> {
        let grids = buckets
            .into_iter()
            .map(|(phase, extents)| Ok((phase.to_owned(), file::grid(phase, extents)?)));
        let (model, settings) = runner::resolve(settings)?;
        Self::assemble(model, settings, Buckets(grids.collect::<Result<_>>()?), false)
    }

    /// The same buckets under other settings.
    pub fn with_settings(&self, settings: &Settings) -> Result<Self> {
        let (model, settings) = runner::resolve(settings)?;
        let stock = self.stock && model.stock().is_ok_and(|stock| stock == self.listed);
        let mut listed = self.listed.clone();
        if settings.runner == Some(self.runner) && listed.0.len() != model.phase_names().len() {
            // Speculation brings a ladder with it on TPU, and takes it away.
            let mut own = model.stock()?;
            own.0.iter_mut().for_each(|(name, grid)| {
                listed.0.remove(name).into_iter().for_each(|old| *grid = old)
            });
            listed = own;
        }
        Ok(Self { stale: self.stale.clone(), ..Self::assemble(model, settings, listed, stock)? })
    }

    /// This plan with edge buckets raised, added or dropped until it passes [`check`](Self::check).
    /// [`changes_from`](Self::changes_from) lists what was done.
    pub fn mended(&self) -> Result<Self> {
        let mut settings = self.settings.clone();
        if let Ok(Freedom::Gaudi(gaudi)) = self.model.freedom(&self.listed)
            && gaudi.ranks > 1
            && gaudi.prompt_batch > 1
        {
            // One rank's batch would meet another's context, and warm-up cannot make that shape.
            settings.set_env(PROMPT_BATCH, "1", "several ranks");
        }
        let (model, settings) = runner::resolve(&settings)?;
        let listed = model.mend(&self.listed).map_err(|error| settings.locate(error))?;
        Self::assemble(model, settings, listed, false)?.proven()
    }

    /// Other buckets under the same settings, if they pass the check.
    pub(crate) fn replaced(&self, listed: Buckets) -> Result<Self> {
        Self::assemble(self.model.clone(), self.settings.clone(), listed, false)?.proven()
    }

    fn proven(self) -> Result<Self> {
        let Check { gaps, faults, .. } = self.check()?;
        match (gaps.into_iter().next(), faults.into_iter().next()) {
            (Some(gap), _) => Err(Error::Uncoverable {
                advice: self.model.advice(&gap),
                phase: gap.phase,
                shape: gap.shape,
            }),
            (None, Some(fault)) => Err(Error::setting("buckets", fault.reason)),
            (None, None) => Ok(self),
        }
    }

    fn assemble(
        model: Arc<dyn Model>,
        settings: Settings,
        listed: Buckets,
        stock: bool,
    ) -> Result<Self> {
        let names = model.phase_names();
        if let Some(name) = listed.0.keys().find(|name| !names.contains(&name.as_str())) {
            return Err(Error::UnknownPhase {
                name: name.clone(),
                known: names.iter().map(|&n| n.to_owned()).collect(),
            });
        }
        let phase = |&name: &&str| match listed.0.get(name) {
            Some(grid) => model.phase(name, grid.clone()),
            None => Err(Error::missing(
                format!("buckets.{name}"),
                "every phase of the runner needs a list",
            )),
        };
        let phases: Vec<Phase> = names.iter().map(phase).collect::<Result<_>>()?;
        let buckets = phases.iter().map(Phase::len).sum::<usize>().max(model.graphs(&phases));
        at_most("buckets in a plan", buckets as u64, MAX_BUCKETS)?;
        Ok(Self {
            runner: settings.chosen_runner()?,
            settings,
            model,
            listed,
            phases,
            stock,
            stale: Vec::new(),
        })
    }

    /// The runner that this is for.
    pub fn runner(&self) -> Runner {
        self.runner
    }

    /// The settings, with the runner's defaults filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether this is the runner's own plan.
    pub fn is_stock(&self) -> bool {
        self.stock
    }

    /// How many graphs warm-up compiles.
    pub fn graphs(&self) -> usize {
        self.model.graphs(&self.phases)
    }

    /// All phases, in the order of a plan file.
    pub fn phases(&self) -> &[Phase] {
        &self.phases
    }

    /// The phase called `name`. Keep it to save the comparison of names at each step.
    pub fn phase(&self, name: &str) -> Result<&Phase> {
        Ok(&self.phases[self.phase_index(name)?])
    }

    /// The position of the phase `name` in [`phases`](Self::phases).
    #[inline]
    pub(crate) fn phase_index(&self, name: &str) -> Result<usize> {
        let found = self.phases.iter().position(|phase| phase.name() == name);
        found.ok_or_else(|| self.unknown_phase(name))
    }

    #[cold]
    fn unknown_phase(&self, name: &str) -> Error {
        let known = self.phases.iter().map(|phase| phase.name().to_owned()).collect();
        Error::UnknownPhase { name: name.to_owned(), known }
    }

    #[inline]
    fn phase_named(&self, name: &str) -> Option<&Phase> {
        self.phases.iter().find(|phase| phase.name() == name)
    }

    /// The bucket for `shape`; `None` on a miss or if there is no such phase. Does not allocate.
    #[inline]
    pub fn lookup(&self, phase: &str, shape: impl Into<Extent>) -> Option<Extent> {
        self.phase_named(phase)?.find(shape)
    }

    /// What to run for a shape that has no bucket: on Gaudi a rounded shape, elsewhere the size itself.
    /// Never smaller than `shape`, even where the stock runner's is; [`answer`](Self::answer) gives that one.
    pub fn fallback(&self, phase: &str, shape: impl Into<Extent>) -> Option<Extent> {
        self.model.fallback(self.phase_named(phase)?, shape.into(), false)
    }

    /// The bucket for `shape` or, on a miss, what runs in its place.
    pub fn answer(&self, phase: &str, shape: impl Into<Extent>) -> Result<Answer> {
        let (phase, shape) = (self.phase(phase)?, shape.into());
        phase.validate(shape)?;
        let bucket = phase.find(shape);
        let fallback =
            if bucket.is_none() { self.model.fallback(phase, shape, self.stock) } else { None };
        Ok(Answer {
            shape,
            bucket,
            fallback,
            served: self.model.served(phase, shape).filter(|_| self.stock),
        })
    }

    /// The shapes to warm, in the runner's order.
    pub fn warmup(&self) -> impl Iterator<Item = WarmupStep<'_>> {
        self.model.warmup(&self.phases)
    }

    /// The shapes to run when measuring peak memory: the runner's own in a stock Gaudi plan, and otherwise the
    /// buckets that no other of their phase exceeds in tokens, attention size and requests.
    pub fn profile_run(&self) -> Vec<WarmupStep<'_>> {
        self.model.profile_run(&self.phases, self.stock)
    }

    /// Made-up requests that land on the bucket of `step`; none if it is not a step of this plan's kind.
    pub fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests> {
        let in_range = step.shape.size().is_some() || step.shape.largest() <= MAX_SIZE;
        if in_range && self.phase_named(&step.phase).is_some() {
            self.model.dummy_requests(step)
        } else {
            Vec::new()
        }
    }

    /// Looks for reachable shapes without a warmed bucket, and for other faults. Exact.
    pub fn check(&self) -> Result<Check> {
        let mut findings = Check::new();
        for field in &self.stale {
            let reason = format!(
                "`{field}` does not match the buckets; `padplan plan` on the file rewrites it"
            );
            findings.fault(FaultKind::Stale, reason);
        }
        self.model.check(&self.listed, self.stock, &mut findings)?;
        Ok(findings)
    }

    /// What to give the runner so that it builds exactly this plan. `runner_path` is where the runner will find
    /// [`Export::file`]. Fails if the runner would drop or add a bucket.
    pub fn export(&self, runner_path: &str) -> Result<Export> {
        let Check { covered, faults, .. } = self.check()?;
        if let Some(fault) =
            faults.iter().find(|fault| !self.stock && fault.kind == FaultKind::Unloadable)
        {
            return Err(Error::setting(
                "buckets",
                format!("{}; `padplan plan` on the file mends that", fault.reason),
            ));
        }
        let mut export = self.model.export(&self.listed, self.stock, runner_path)?;
        export.covered = covered;
        // The export replaces the keys that list sizes or name the largest.
        let is_replaced =
            |key: &str| ["_sizes", "_bs", "capture_size"].iter().any(|end| key.ends_with(end));
        let assumed = self.settings.engine.entries().into_iter();
        let assumed =
            assumed.filter(|(key, _)| self.model.engine_keys().contains(key) && !is_replaced(key));
        export.assumes = assumed.map(|(key, value)| (key.to_owned(), value)).collect();
        Ok(export)
    }

    /// What the runner does with each of `settings`, and the defaults that it fills in.
    pub fn verdicts(settings: &Settings) -> Result<Vec<Verdict>> {
        let (model, full) = runner::resolve(settings)?;
        Ok(runner::verdicts(&*model, settings, &full))
    }

    pub(crate) fn model(&self) -> &dyn Model {
        &*self.model
    }

    pub(crate) fn listed(&self) -> &Buckets {
        &self.listed
    }
}
