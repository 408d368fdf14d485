//! How much of a step is prefill and how much is decode, as tpu-inference counts it.

use std::str::FromStr;

use serde::Serialize;

use crate::{Error, Result};

/// The release of tpu-inference whose counts, phases and captures to follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PhaseRules {
    /// Drafts count as prefill, and there are no `*Only` phases. Ambiguous steps are never captured, and the
    /// profiler follows only [`steps`](super::ProfilerSettings::steps).
    V0_11,
    /// Drafts count as decode, and all six phases are captured.
    #[default]
    V0_32,
}

/// Reads `0.11.1` or `0.32.0`.
impl FromStr for PhaseRules {
    type Err = Error;

    fn from_str(version: &str) -> Result<Self> {
        match version {
            "0.11.1" => Ok(Self::V0_11),
            "0.32.0" => Ok(Self::V0_32),
            _ => Err(Error::setting("rules", format!("must be 0.11.1 or 0.32.0, not {version:?}"))),
        }
    }
}

/// One request's part in a step, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scheduled {
    /// Computed before this step.
    pub computed: u64,
    /// Computed in this step, drafts included.
    pub tokens: u64,
    /// Drafts to verify in this step.
    pub drafts: u64,
}

/// What a step mostly does, by the share of its tokens that are prefill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum StepPhase {
    /// All.
    PrefillOnly,
    /// At least 90%.
    PrefillHeavy,
    /// From 40% to 60%.
    Balanced,
    /// At most 20%.
    DecodeHeavy,
    /// None.
    DecodeOnly,
    /// Any other share.
    Ambiguous,
}

impl StepPhase {
    /// The name that a capture gets, such as `decode_heavy`.
    pub fn name(self) -> &'static str {
        match self {
            Self::PrefillOnly => "prefill_only",
            Self::PrefillHeavy => "prefill_heavy",
            Self::Balanced => "balanced",
            Self::DecodeHeavy => "decode_heavy",
            Self::DecodeOnly => "decode_only",
            Self::Ambiguous => "ambiguous",
        }
    }

    fn of(prefill: u64, total: u64, rules: PhaseRules) -> Option<Self> {
        let tenths = |tenths: u128| tenths * u128::from(total);
        let share = 10 * u128::from(prefill);
        let has_only = rules == PhaseRules::V0_32;
        Some(match share {
            _ if total == 0 => return None,
            0 if has_only => Self::DecodeOnly,
            _ if has_only && prefill == total => Self::PrefillOnly,
            _ if share >= tenths(9) => Self::PrefillHeavy,
            _ if share <= tenths(2) => Self::DecodeHeavy,
            _ if (tenths(4)..=tenths(6)).contains(&share) => Self::Balanced,
            _ => Self::Ambiguous,
        })
    }
}

/// The token counts and the phase of one step. Serialises with the keys of tpu-inference's stats lines.
///
/// ```
/// use padplan::runtime::{Composition, Scheduled, StepPhase};
///
/// let prompt = Scheduled { computed: 0, tokens: 95, drafts: 0 };
/// let decode = Scheduled { computed: 400, tokens: 1, drafts: 0 };
/// assert_eq!(Composition::of([prompt, decode]).phase, Some(StepPhase::PrefillHeavy));
/// assert_eq!(Composition::of([]).phase, None);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Composition {
    /// All tokens.
    #[serde(rename = "total_num_scheduled_tokens")]
    pub tokens: u64,
    /// Tokens of prompts and their chunks.
    #[serde(rename = "num_prefill_tokens")]
    pub prefill_tokens: u64,
    /// Tokens of decoding requests.
    #[serde(rename = "num_decode_tokens")]
    pub decode_tokens: u64,
    /// Requests.
    #[serde(rename = "num_reqs")]
    pub requests: u64,
    /// The fewest tokens that any request had computed before.
    pub min_kv_len: u64,
    /// The phase; `None` for a step without tokens.
    pub phase: Option<StepPhase>,
    /// The rules that the step was counted by.
    #[serde(skip)]
    pub rules: PhaseRules,
}

impl Composition {
    /// Counts a step by the newer rules. Does not allocate.
    pub fn of(requests: impl IntoIterator<Item = Scheduled>) -> Self {
        Self::by_rules(requests, PhaseRules::default())
    }

    /// Counts a step by the given rules. Does not allocate.
    pub fn by_rules(requests: impl IntoIterator<Item = Scheduled>, rules: PhaseRules) -> Self {
        let mut step = Self { rules, ..Self::default() };
        for Scheduled { computed, tokens, drafts } in requests {
            let verifies = drafts > 0 && rules == PhaseRules::V0_32;
            if computed == 0 || (tokens > 1 && !verifies) {
                step.prefill_tokens = step.prefill_tokens.saturating_add(tokens);
            } else {
                // The runner counts one for a running request even if it was given no token.
                let decoded = if verifies { tokens } else { 1 };
                step.decode_tokens = step.decode_tokens.saturating_add(decoded);
            }
            step.tokens = step.tokens.saturating_add(tokens);
            step.min_kv_len =
                if step.requests == 0 { computed } else { computed.min(step.min_kv_len) };
            step.requests += 1;
        }
        step.phase = StepPhase::of(step.prefill_tokens, step.tokens, rules);
        step
    }
}
