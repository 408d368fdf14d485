//! Settings that make tpu-inference build given ladders. It can add token sizes but not remove them, so the
//! generated rungs are cut down by raising the minimum.

use std::iter::successors;

use itertools::Itertools;

use super::config::Tpu;
use crate::runner::Export;
use crate::settings::names::tpu::{
    ATTENTION_ON, ATTENTION_SIZES, GAP, MIN_TOKENS, MULTIPROCESS, SKIP_WARMUP,
};
use crate::{Error, Ladder, Result};

/// A minimum and a gap, with the rungs that they force.
pub(super) struct TokenRule {
    min: u64,
    gap: u64,
    pub forced: Ladder,
}

impl TokenRule {
    pub fn missing_from(&self, tokens: &Ladder) -> Vec<u64> {
        self.forced.iter().filter(|&rung| !tokens.contains(rung)).collect()
    }
}

impl Tpu {
    fn rule(&self, min: u64, gap: u64) -> Result<TokenRule> {
        Ok(TokenRule { min, gap, forced: self.generated_tokens(min, gap)? })
    }

    /// Every useful minimum with no gap, smallest first.
    pub(super) fn doubling_rules(&self) -> Result<Vec<TokenRule>> {
        let next = |&min: &u64| (min < self.budget * self.ranks).then_some(min * 2);
        successors(Some(self.step().next_power_of_two()), next)
            .map(|min| self.rule(min, 0))
            .collect()
    }

    /// The rule that adds the fewest rungs to `tokens`; the user's own if it is as good.
    pub(super) fn nearest_rule(&self, tokens: &Ladder) -> Result<TokenRule> {
        self.nearest(tokens, |_| true)
    }

    /// Like [`nearest_rule`](Self::nearest_rule), but adding only rungs that the ranks can share.
    pub(super) fn nearest_even_rule(&self, tokens: &Ladder) -> Result<TokenRule> {
        self.nearest(tokens, |rung| rung >= self.min_tokens && rung.is_multiple_of(self.ranks))
    }

    fn nearest(&self, tokens: &Ladder, may_add: impl Fn(u64) -> bool) -> Result<TokenRule> {
        let own = self.rule(self.min_tokens, self.gap)?;
        let own_suits = own.missing_from(tokens).into_iter().all(may_add);
        let mut rules = self.doubling_rules()?;
        rules.extend(own_suits.then_some(own));
        let nearest = rules.into_iter().rev().min_by_key(|rule| rule.missing_from(tokens).len());
        nearest.ok_or_else(|| Error::setting(MIN_TOKENS, "no minimum suits these settings"))
    }

    pub(super) fn loadable_attention(&self, attention: &Ladder) -> Result<Ladder> {
        Ladder::new(
            attention
                .iter()
                .map(|size| size.next_multiple_of(self.ranks))
                .chain([self.seqs * self.ranks]),
        )
    }

    pub(super) fn settings_for(&self, tokens: &Ladder, attention: &Ladder) -> Result<Export> {
        let rule = self.nearest_rule(tokens)?;
        let mut export = Export::default();
        export.set(MIN_TOKENS, rule.min);
        export.set(GAP, rule.gap);
        let bucketed = attention.rungs().len() > 1;
        export.set(ATTENTION_ON, u8::from(bucketed));
        if bucketed {
            export.set(ATTENTION_SIZES, attention.iter().map(|size| size / self.ranks).join(","));
        }
        if let Some(value) = &self.multiprocess_value {
            export.set(MULTIPROCESS, value);
        } else if self.ranks > 1 {
            // Left unset, `vllm serve` would give each rank a runner of its own, with other ladders.
            export.set(MULTIPROCESS, 0);
        }
        export.unset.extend(self.skips_warmup.then(|| SKIP_WARMUP.to_owned()));
        let added: Vec<u64> = tokens.iter().filter(|&rung| !rule.forced.contains(rung)).collect();
        export
            .flag("--additional-config", [with_sizes(self.additional_config.as_deref(), &added)?]);
        Ok(export)
    }
}

/// The user's `--additional-config` with `compilation_sizes` replaced.
fn with_sizes(config: Option<&str>, sizes: &[u64]) -> Result<String> {
    let Some(_config) = config else {
        return Ok(format!("{{\"compilation_sizes\":[{}]}}", sizes.iter().format(",")));
    };
    #[cfg(feature = "formats")]
    let merged = serde_json::from_str::<serde_json::Map<_, _>>(_config)
        .map_err(|error| error.to_string())
        .map(|mut map| {
            map.insert("compilation_sizes".to_owned(), sizes.into());
            serde_json::Value::Object(map).to_string()
        });
    #[cfg(not(feature = "formats"))]
    let merged = Err("merging JSON needs the feature \"formats\"".to_owned());
    merged.map_err(|problem| Error::setting("additional_config", problem))
}
