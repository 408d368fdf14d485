//! Knowing which buckets were warmed, and noticing the steps that need another.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::plan::WarmupStep;
use crate::{Error, Extent, Plan, Result};

/// The phase that [`WarmupStep::requests`] is a bucket of.
const ATTENTION: &str = "attention_requests";

/// What a [`Guard`] does with a shape that has no warmed bucket. Both modes count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Refuse it.
    Strict,
    /// Give it a fallback.
    Counting,
}

/// The shape that a step runs at. It is never smaller than the step's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Admitted {
    /// The step's bucket, or the plan's fallback if it has none.
    pub bucket: Extent,
    /// Whether that was warmed. If not, the step may compile.
    pub warm: bool,
}

/// Why a [`Guard`] did not admit a shape.
#[derive(Debug, thiserror::Error)]
pub enum GuardError {
    /// The guard is strict, and the shape has no warmed bucket.
    #[error("{phase} {shape} {}", match bucket {
        Some(bucket) => format!("needs the bucket {bucket}, which was not warmed"),
        None => "has no bucket in the plan".to_owned(),
    })]
    Cold {
        /// The phase of the step.
        phase: String,
        /// The shape of the step.
        shape: Extent,
        /// Its bucket, if the plan has one.
        bucket: Option<Extent>,
    },
    /// The plan has no such phase, or the shape cannot be one of that phase.
    #[error(transparent)]
    Invalid(#[from] Error),
}

/// A shape that had no warmed bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Miss {
    /// Its phase.
    pub phase: String,
    /// The real shape.
    pub shape: Extent,
    /// How often it came.
    pub count: u64,
}

/// All misses of a [`Guard`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Misses {
    /// How many there were, listed or not.
    pub total: u64,
    /// The first [`Guard::MOST_LISTED`] distinct shapes, the most frequent first.
    pub listed: Vec<Miss>,
}

#[derive(Debug, Default)]
struct Tally {
    total: u64,
    counts: BTreeMap<(usize, Extent), u64>,
}

/// Knows which buckets of a plan were warmed. Threads can share it, and a hit neither locks nor allocates.
///
/// ```
/// use padplan::runtime::{Guard, Mode};
/// use padplan::{Plan, Runner, Settings};
///
/// let guard = Guard::new(Plan::new(&Settings::new(Runner::Tpu))?, Mode::Strict);
/// assert!(guard.admit("tokens", 412).is_err());
/// guard.mark_warm("tokens", 512)?;
/// assert_eq!(guard.admit("tokens", 412)?.bucket, 512.into());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Guard {
    plan: Arc<Plan>,
    /// By phase, and then by the position of the bucket.
    warm: Vec<Box<[AtomicBool]>>,
    /// The open strict scopes, and one more for a guard that is always strict.
    strictness: AtomicUsize,
    tally: Mutex<Tally>,
}

impl Guard {
    /// The most distinct shapes in [`misses`](Self::misses).
    pub const MOST_LISTED: usize = 4096;

    /// A guard for which every bucket is still cold.
    pub fn new(plan: impl Into<Arc<Plan>>, mode: Mode) -> Self {
        let plan = plan.into();
        let cold = |buckets| (0..buckets).map(|_| AtomicBool::new(false)).collect();
        Self {
            warm: plan.phases().iter().map(|phase| cold(phase.len())).collect(),
            strictness: AtomicUsize::new((mode == Mode::Strict).into()),
            tally: Mutex::default(),
            plan,
        }
    }

    /// The plan that this guards.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Calls `run` with each warm-up step of the plan and marks its bucket. Stops at the first error.
    pub fn warm_up<E>(
        &self,
        mut run: impl FnMut(&WarmupStep<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.plan.warmup().try_for_each(|step| {
            run(&step)?;
            // A plan's own steps are its buckets. Were one not, `cold` would show it.
            let _ = self.mark_warm(&step.phase, step.shape);
            let _ = step.requests.map(|requests| self.mark_warm(ATTENTION, requests));
            Ok(())
        })
    }

    /// Notes that `bucket` was warmed. Fails if it is not a bucket of that phase.
    pub fn mark_warm(&self, phase: &str, bucket: impl Into<Extent>) -> Result<()> {
        let (index, bucket) = (self.plan.phase_index(phase)?, bucket.into());
        let found = self.plan.phases()[index].locate(bucket).filter(|&(_, found)| found == bucket);
        let (position, _) = found
            .ok_or_else(|| Error::setting("bucket", format!("{phase} has no bucket {bucket}")))?;
        self.warm[index][position].store(true, Release);
        Ok(())
    }

    /// The buckets that were not warmed, with their phases.
    pub fn cold(&self) -> impl Iterator<Item = (&str, Extent)> {
        self.plan.phases().iter().zip(&self.warm).flat_map(|(phase, warm)| {
            let cold = phase.buckets().zip(warm).filter(|(_, warm)| !warm.load(Acquire));
            cold.map(|(bucket, _)| (phase.name(), bucket))
        })
    }

    /// The shape to run a step at. One without a warmed bucket is counted, and refused if the guard is strict.
    #[inline]
    pub fn admit(&self, phase: &str, shape: impl Into<Extent>) -> Result<Admitted, GuardError> {
        let (index, shape) = (self.plan.phase_index(phase)?, shape.into());
        match self.hit(index, shape) {
            Some((_, bucket)) => Ok(Admitted { bucket, warm: true }),
            None => self.miss(index, shape),
        }
    }

    /// The position and the bucket of `shape` in the phase at `index`, if that was warmed.
    #[inline]
    pub(crate) fn hit(&self, index: usize, shape: Extent) -> Option<(usize, Extent)> {
        let found = self.plan.phases()[index].locate(shape);
        found.filter(|&(position, _)| self.warm[index][position].load(Acquire))
    }

    #[cold]
    pub(crate) fn miss(&self, index: usize, shape: Extent) -> Result<Admitted, GuardError> {
        let phase = self.plan.phases()[index].name();
        let bucket = self.plan.answer(phase, shape)?.bucket;
        let mut tally = self.tally();
        tally.total += 1;
        if tally.counts.len() < Self::MOST_LISTED || tally.counts.contains_key(&(index, shape)) {
            *tally.counts.entry((index, shape)).or_default() += 1;
        }
        drop(tally);
        if self.strictness.load(Relaxed) > 0 {
            return Err(GuardError::Cold { phase: phase.to_owned(), shape, bucket });
        }
        let bucket = bucket.or_else(|| self.plan.fallback(phase, shape)).unwrap_or(shape);
        Ok(Admitted { bucket, warm: false })
    }

    /// Makes the guard strict, for all threads, until the scope is dropped.
    pub fn strict(&self) -> StrictScope<&Self> {
        StrictScope::new(self)
    }

    /// The shapes that had no warmed bucket, with their counts.
    pub fn misses(&self) -> Misses {
        let tally = self.tally();
        let miss = |(&(index, shape), &count): (&(usize, _), _)| Miss {
            phase: self.plan.phases()[index].name().to_owned(),
            shape,
            count,
        };
        let mut listed: Vec<Miss> = tally.counts.iter().map(miss).collect();
        listed.sort_by_key(|miss| Reverse(miss.count));
        Misses { total: tally.total, listed }
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps a [`Guard`] strict while it lives. `G` is a reference to the guard, or an `Arc` of it.
#[derive(Debug)]
#[must_use = "the guard is strict only until this is dropped"]
pub struct StrictScope<G: Deref<Target = Guard>>(G);

impl<G: Deref<Target = Guard>> StrictScope<G> {
    /// Makes `guard` strict.
    pub fn new(guard: G) -> Self {
        guard.strictness.fetch_add(1, Relaxed);
        Self(guard)
    }
}

impl<G: Deref<Target = Guard>> Drop for StrictScope<G> {
    fn drop(&mut self) {
        self.0.strictness.fetch_sub(1, Relaxed);
    }
}
