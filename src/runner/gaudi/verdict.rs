//! Which of Gaudi's variables take effect.

use super::config::{Gaudi, Strategy, range_variable};
use super::ladders::LONG_CONTEXT;
use crate::runner::Effect;
use crate::settings::names::gaudi::{
    CONTIGUOUS, EXPONENTIAL, FROM_FILE, MULTIMODAL, PREFIX_CACHING, PROMPT_BATCH, SKIP_WARMUP,
    SLIDING_WINDOW, STRATEGY,
};

impl Gaudi {
    pub(super) fn effect_of(&self, name: &str) -> Effect {
        let from_file = self.strategy == Strategy::File;
        match (name, range_variable(name).zip(self.ranges.get(name))) {
            (PROMPT_BATCH, _) if !self.merged => Effect::Used,
            (STRATEGY | EXPONENTIAL, _) | (_, Some(_)) if from_file => {
                Effect::ignored(format!("{FROM_FILE} is set"))
            }
            (_, Some(((axis, parameter), &value))) => {
                self.range_effect(name, axis, parameter, value)
            }
            (STRATEGY, _) if self.env.contains_key(EXPONENTIAL) => {
                Effect::ignored(format!("{EXPONENTIAL} overrides it"))
            }
            (PREFIX_CACHING, _) if self.env.contains_key(CONTIGUOUS) => {
                Effect::ignored(format!("{CONTIGUOUS} overrides it"))
            }
            ("prefix_caching", _) if self.contiguous => {
                Effect::ignored("contiguous paged attention shares no blocks")
            }
            (FROM_FILE, _) if !from_file => Effect::ignored("it is empty"),
            (SKIP_WARMUP, _) => {
                Effect::ignored("it changes no bucket, though none is warmed while it is true")
            }
            (SLIDING_WINDOW | MULTIMODAL, _) => Effect::ignored("it is off"),
            _ => Effect::Used,
        }
    }

    fn range_effect(&self, name: &str, axis: &str, parameter: &str, value: u64) -> Effect {
        let is_query = ["PROMPT_QUERY", "PROMPT_SEQ"].contains(&axis);
        if self.merged && (axis == "PROMPT_BS" || (is_query && parameter == "MAX")) {
            return Effect::ignored("merged prefill overrides it");
        }
        if self.strategy == Strategy::Exponential {
            return match (axis, parameter) {
                ("PROMPT_QUERY", "MIN") if value == 1 => Effect::Used,
                // It holds back the edge buckets of long contexts, and nothing else.
                ("PROMPT_CTX", "MAX")
                    if self.length >= LONG_CONTEXT && value <= self.warmup_context(self.block) =>
                {
                    Effect::Used
                }
                _ => Effect::ignored(format!("the exp strategy sets this itself; see {STRATEGY}")),
            };
        }
        if parameter.starts_with("PAD_") && self.strategy == Strategy::Linear {
            return Effect::ignored("only the pad strategy reads it");
        }
        match (axis, parameter, self.range("PROMPT_QUERY", parameter)) {
            ("PROMPT_SEQ", _, Some((newer, _))) if newer != name => {
                Effect::ignored(format!("{newer} overrides it"))
            }
            (_, "MAX", _) if is_query => {
                Effect::clamped(value, value.min(self.budget).min(self.length))
            }
            ("DECODE_BLOCK", "MIN", _) => Effect::clamped(value, self.decode_block_range().min),
            ("DECODE_BLOCK", "MAX", _) => Effect::clamped(value, self.decode_block_range().max),
            _ => Effect::Used,
        }
    }
}
