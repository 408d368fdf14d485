//! Deciding when to start and stop a profiler so that each phase is captured once.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Composition, PhaseRules, StepPhase};
use crate::settings::parse_size;
use crate::{Error, Result};

const STEPS: &str = "PHASED_PROFILER_NUM_STEPS_TO_PROFILE_FOR";
const SKIP: &str = "PHASED_PROFILER_NUM_DECODE_STEPS_TO_SKIP";
const KV_LEN: &str = "PHASED_PROFILER_DECODE_ONLY_KV_LEN_THRESHOLD";
const CONCURRENCY: &str = "PHASED_PROFILER_TRACK_CONCURRENCY";

/// Which steps a [`PhasedProfiler`] captures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfilerSettings {
    /// Steps in each capture; at least 1.
    pub steps: u64,
    /// Decode-heavy steps to pass over before one is captured.
    pub skip_decode_steps: u64,
    /// A decode-only capture waits until every request has computed this many tokens.
    pub min_kv_len: u64,
    /// Capture each phase once for each number of requests.
    pub track_concurrency: bool,
}

impl Default for ProfilerSettings {
    fn default() -> Self {
        Self { steps: 15, skip_decode_steps: 0, min_kv_len: 0, track_concurrency: false }
    }
}

impl ProfilerSettings {
    /// Reads tpu-inference's four `PHASED_PROFILER_*` variables, and passes over all others.
    pub fn from_env(env: &BTreeMap<String, String>) -> Result<Self> {
        // The runner spells "no threshold" as a negative number.
        let threshold = |name| match env.get(name) {
            Some(text) if !text.trim().parse().is_ok_and(i64::is_negative) => {
                parse_size(name, text)
            }
            _ => Ok(0),
        };
        let steps = env.get(STEPS).map(|text| parse_size(STEPS, text)).transpose()?;
        Ok(Self {
            steps: some_steps(STEPS, steps.unwrap_or(Self::default().steps))?,
            skip_decode_steps: threshold(SKIP)?,
            min_kv_len: threshold(KV_LEN)?,
            track_concurrency: env
                .get(CONCURRENCY)
                .is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true")),
        })
    }
}

fn some_steps(name: &str, steps: u64) -> Result<u64> {
    if steps == 0 {
        return Err(Error::setting(name, "a capture needs at least 1 step, not 0"));
    }
    Ok(steps)
}

/// One profile. Displays as the runner's folder name: `balanced`, or `balanced_concur_4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capture {
    /// The phase of its first step.
    pub phase: StepPhase,
    /// The requests of its first step, if concurrency is tracked.
    pub concurrency: Option<u64>,
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.phase.name())?;
        self.concurrency.map_or(Ok(()), |requests| write!(f, "_concur_{requests}"))
    }
}

/// What to do to the real profiler before running the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start this capture.
    Start(Capture),
    /// Stop this capture.
    Stop(Capture),
}

/// Tells a runner when to start and stop which capture. It runs no profiler itself.
#[derive(Clone, Debug)]
pub struct PhasedProfiler {
    settings: ProfilerSettings,
    started: BTreeSet<Capture>,
    /// The open capture, and the steps that it still needs.
    open: Option<(Capture, u64)>,
    skipped: u64,
}

impl PhasedProfiler {
    /// Fails for captures of zero steps, which would never be stopped.
    pub fn new(settings: ProfilerSettings) -> Result<Self> {
        some_steps("steps", settings.steps)?;
        Ok(Self { settings, started: BTreeSet::new(), open: None, skipped: 0 })
    }

    /// Call this before each step. It follows the [`PhaseRules`] that `step` was counted by.
    pub fn step(&mut self, step: &Composition) -> Option<Action> {
        // The runner takes a step of one token for a health check.
        let phase = step.phase.filter(|_| step.tokens > 1)?;
        if let Some((_, left)) = &mut self.open {
            *left -= 1;
            return if *left == 0 { self.finish().map(Action::Stop) } else { None };
        }
        let capture = self.due(phase, step)?;
        self.started.insert(capture);
        self.open = Some((capture, self.settings.steps));
        Some(Action::Start(capture))
    }

    /// The capture that is running.
    pub fn current(&self) -> Option<Capture> {
        self.open.map(|(capture, _)| capture)
    }

    /// Ends the running capture early, as at shutdown, and returns it so that the caller can stop it.
    pub fn finish(&mut self) -> Option<Capture> {
        self.open.take().map(|(capture, _)| capture)
    }

    fn due(&mut self, phase: StepPhase, step: &Composition) -> Option<Capture> {
        let newer = step.rules == PhaseRules::V0_32;
        let concurrency = (newer && self.settings.track_concurrency).then_some(step.requests);
        let capture = Capture { phase, concurrency };
        let due = match phase {
            _ if self.started.contains(&capture) => false,
            // The runner stops looking once it has the five other phases.
            StepPhase::Ambiguous => newer && (concurrency.is_some() || self.started.len() < 5),
            StepPhase::DecodeHeavy if newer && self.skipped < self.settings.skip_decode_steps => {
                self.skipped += 1;
                false
            }
            StepPhase::DecodeOnly => step.min_kv_len >= self.settings.min_kv_len,
            _ => true,
        };
        due.then_some(capture)
    }
}
