//! The ladders that each of Gaudi's three strategies spans its buckets with.

use super::config::{Gaudi, Strategy};
use crate::ladder::Rule;
use crate::runner::blame;
use crate::{Error, Ladder, Result};

/// From this model length on, the last context rung follows the query.
pub(super) const LONG_CONTEXT: u64 = 8192;

/// The parameters of one axis under `lin` or `pad`.
#[derive(Clone, Copy)]
pub(super) struct Range {
    axis: &'static str,
    pub min: u64,
    step: u64,
    pub max: u64,
    pad_max: u64,
    pad_percent: u64,
}

fn log2_up(value: u64) -> u64 {
    value.next_power_of_two().ilog2().into()
}

impl Gaudi {
    /// Batch sizes, queries and context blocks.
    pub(super) fn prompt_ladders(&self) -> Result<[Ladder; 3]> {
        if self.strategy == Strategy::Exponential {
            return self.exponential_prompt_ladders();
        }
        let Self { budget, block, length, .. } = *self;
        let padded = self.strategy == Strategy::PaddingAware;
        let mut batch =
            self.given("PROMPT_BS", [1, 1, self.prompt_batch], self.prompt_batch.div_ceil(4));
        let mut query = self.given("PROMPT_QUERY", [block, block, budget], budget.div_ceil(4));
        let room = (length + if padded { block - 1 } else { 0 })
            .checked_sub(query.min)
            .map(|tokens| tokens / block);
        if room.is_none() && self.range("PROMPT_CTX", "MAX").is_none() {
            let name = self.range("PROMPT_QUERY", "MIN").map_or("max_model_len", |(name, _)| name);
            return Err(Error::setting(
                name,
                format!("the shortest query, {}, is above the model length, {length}", query.min),
            ));
        }
        let mut context = [0, if padded { 2 } else { 1 }, room.unwrap_or(0)];
        if self.merged {
            batch = Range { min: 1, step: 1, max: 1, ..batch };
            query = Range { step: query.step * 4, max: budget, ..query };
            context = [0, 4, context[2] * self.seqs];
        }
        let context = self.given("PROMPT_CTX", context, budget.div_ceil(block));
        Ok([self.stepped(batch)?, self.stepped(query)?, self.stepped(context)?])
    }

    /// Batch sizes and blocks.
    pub(super) fn decode_ladders(&self) -> Result<[Ladder; 2]> {
        let Self { seqs, cache, .. } = *self;
        let [batch, blocks] = if self.strategy == Strategy::Exponential {
            let cache_limit = if self.contiguous { cache } else { self.default_decode_blocks() };
            let most = (self.blocks_per_request() * seqs).min(cache_limit);
            [
                self.exponential("max_num_seqs", [1, 2, seqs, log2_up(seqs) + 1])?,
                self.exponential("num_blocks", [1, seqs, most, log2_up(most) + 1])?,
            ]
        } else {
            let step = if self.strategy == Strategy::PaddingAware { 2 } else { 32 };
            let batch = self.given("DECODE_BS", [1, step, seqs], seqs.div_ceil(4));
            [self.stepped(batch)?, self.stepped(self.decode_block_range())?]
        };
        let whole_cache = (self.contiguous && blocks.top() < cache).then_some(cache);
        Ok([batch, Ladder::new(blocks.iter().chain(whole_cache))?])
    }

    /// After the runner's clamps.
    pub(super) fn decode_block_range(&self) -> Range {
        let Self { block, cache, .. } = *self;
        let padded = self.strategy == Strategy::PaddingAware;
        let all_full = (self.length * self.seqs + if padded { block - 1 } else { 0 }) / block;
        let max = if self.contiguous { cache } else { all_full.max(block) };
        let mut range = self.given(
            "DECODE_BLOCK",
            [if padded { block } else { 1 }, block, max],
            max.div_ceil(4),
        );
        if self.contiguous {
            range.max = range.max.min(cache);
        }
        let ceiling = if padded { cache } else { range.max };
        if range.min > ceiling {
            range.min = ceiling.saturating_sub(range.step).max(1);
        }
        range
    }

    fn exponential_prompt_ladders(&self) -> Result<[Ladder; 3]> {
        let Self { budget, block, length, prompt_batch, .. } = *self;
        let shortest =
            if self.ranges.get("VLLM_PROMPT_QUERY_BUCKET_MIN") == Some(&1) { 1 } else { block };
        let context =
            (length.saturating_sub(if length >= LONG_CONTEXT { budget } else { shortest }) / block)
                .max(1);
        let context_rungs = (log2_up(context) + 1).max(2);
        let (batch, query_step, context_step, context) = match self.merged {
            true => (1, 4 * block, 4, context * self.seqs),
            false => (prompt_batch, block, 1, context),
        };
        Ok([
            self.exponential(super::PROMPT_BATCH, [1, 2, batch, log2_up(batch) + 1])?,
            self.exponential(
                "max_num_batched_tokens",
                [shortest, query_step, budget, log2_up(budget)],
            )?,
            self.exponential("max_model_len", [0, context_step, context, context_rungs])?,
        ])
    }

    fn exponential(&self, setting: &str, [min, step, max, limit]: [u64; 4]) -> Result<Ladder> {
        let rule = Rule::Exponential { min, step, max, limit, contiguous_pa: self.contiguous };
        rule.stock().map_err(|error| match error {
            Error::Setting { .. } => {
                Error::setting(setting, "is too small for the exponential strategy")
            }
            other => blame(other, |_| setting.to_owned()),
        })
    }

    /// The user's values for `axis` over the given defaults.
    fn given(&self, axis: &'static str, [min, step, max]: [u64; 3], pad_max: u64) -> Range {
        let value =
            |parameter, default| self.range(axis, parameter).map_or(default, |(_, value)| value);
        Range {
            axis,
            min: value("MIN", min),
            step: value("STEP", step),
            max: value("MAX", max),
            pad_max: value("PAD_MAX", pad_max),
            pad_percent: value("PAD_PERCENT", 25),
        }
    }

    fn stepped(
        &self,
        Range { axis, min, step, max, pad_max, pad_percent }: Range,
    ) -> Result<Ladder> {
        let rule = match self.strategy {
            Strategy::PaddingAware => Rule::PaddingAware { min, step, max, pad_max, pad_percent },
            _ => Rule::Linear { min, step, max },
        };
        let variable = |parameter: &str| {
            let parameter = parameter.to_uppercase();
            // A range that is empty or upside down is the doing of whichever end was given.
            let ends =
                ["MIN", "MAX"].into_iter().filter(|_| ["MIN", "MAX"].contains(&parameter.as_str()));
            let given = self
                .range(axis, &parameter)
                .or_else(|| ends.filter_map(|end| self.range(axis, end)).next());
            given.map_or_else(
                || format!("VLLM_{axis}_BUCKET_{parameter}"),
                |(name, _)| name.to_owned(),
            )
        };
        let ladder = rule.stock().map_err(|error| blame(error, variable))?;
        if ladder.contains(0) && !["PROMPT_CTX", "DECODE_BLOCK"].contains(&axis) {
            return Err(Error::setting(
                variable("min"),
                "gives buckets of size 0; it must be at least 1",
            ));
        }
        Ok(ladder)
    }
}
