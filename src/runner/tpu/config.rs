//! tpu-inference's settings, and the ladders that it builds from them.

use crate::ladder::{Rule, tokens_within_budget};
use crate::runner::{at_least_one, blame, positive, scheduler_limits};
use crate::settings::names::tpu::{
    ATTENTION_ON, ATTENTION_SIZES, GAP, MIN_TOKENS, MULTIPROCESS, SKIP_WARMUP,
};
use crate::settings::parse_size;
use crate::{Error, Ladder, Result, Settings};

const MIN_REQUESTS: u64 = 8;

/// `seqs` and `budget` are those of one rank.
#[derive(Debug)]
pub(in crate::runner) struct Tpu {
    pub(super) seqs: u64,
    pub(super) budget: u64,
    pub(super) length: Option<u64>,
    pub(super) ranks: u64,
    pub(super) packing: u64,
    pub(super) drafts: u64,
    pub(super) capped: bool,
    pub(super) gap: u64,
    pub(super) asked_min_tokens: u64,
    pub(super) min_tokens: u64,
    pub(super) extra_sizes: Vec<u64>,
    pub(super) additional_config: Option<String>,
    pub(super) bucketed_attention: bool,
    pub(super) attention_sizes: Vec<u64>,
    pub(super) multiprocess: bool,
    pub(super) multiprocess_value: Option<String>,
    pub(super) skips_warmup: bool,
}

impl Tpu {
    pub fn new(settings: &mut Settings) -> Result<Self> {
        let Settings { engine, env, .. } = settings;
        let text = |name: &str| env.get(name).map(String::as_str).filter(|text| !text.is_empty());
        let switch = |name: &str| match text(name).unwrap_or("0").to_lowercase().as_str() {
            "1" | "true" => Ok(true),
            "0" | "false" => Ok(false),
            other => {
                Err(Error::setting(name, format!("must be 0, 1, true or false, not {other:?}")))
            }
        };
        if engine.enable_dp_attention == Some(true) && engine.data_parallel_size.is_none() {
            return Err(Error::missing(
                "data_parallel_size",
                "under enable_dp_attention the rank count follows the mesh; it is the product of the data, attention \
                 data and attention data expert parallelism in the log line `Initialized sharding configuration`. \
                 Give --data-parallel-size or --log",
            ));
        }
        let (seqs, budget) = scheduler_limits(engine)?;
        let multiprocess = switch(MULTIPROCESS)?;
        let given_ranks = positive("data_parallel_size", &mut engine.data_parallel_size, 1)?;
        let ranks = if multiprocess { 1 } else { given_ranks };
        at_least_one("max_num_batched_tokens x data_parallel_size", budget * ranks)?;
        at_least_one("max_num_seqs x data_parallel_size", seqs * ranks)?;
        let packing = positive("kv_packing", &mut engine.kv_packing, 2)?;
        let asked_min_tokens = parse_size(MIN_TOKENS, text(MIN_TOKENS).unwrap_or("16"))?;
        let extra_sizes = engine.compilation_sizes.clone().unwrap_or_default();
        extra_sizes
            .iter()
            .try_for_each(|&size| at_least_one("compilation_sizes", size).map(drop))?;
        let attention_sizes = text(ATTENTION_SIZES).into_iter().flat_map(|list| list.split(','));
        let attention_size =
            |size| at_least_one(ATTENTION_SIZES, parse_size(ATTENTION_SIZES, size)?);
        Ok(Self {
            seqs,
            budget,
            length: engine.max_model_len,
            ranks,
            packing,
            drafts: engine.num_speculative_tokens.unwrap_or(0),
            capped: engine.cap_at_budget.unwrap_or(true),
            gap: parse_size(GAP, env.get(GAP).map_or("0", String::as_str))?,
            asked_min_tokens,
            min_tokens: asked_min_tokens.max((ranks * packing).next_power_of_two()),
            extra_sizes,
            additional_config: engine.additional_config.clone(),
            bucketed_attention: switch(ATTENTION_ON)?,
            attention_sizes: attention_sizes.map(attention_size).collect::<Result<_>>()?,
            multiprocess,
            multiprocess_value: env.get(MULTIPROCESS).cloned(),
            skips_warmup: switch(SKIP_WARMUP)?,
        })
    }

    /// Every rank's share of a token size must pack into the KV cache.
    pub(super) fn step(&self) -> u64 {
        self.ranks * self.packing
    }

    /// The token sizes that the runner builds from a minimum and a gap, before any are added.
    pub(super) fn generated_tokens(&self, min: u64, gap: u64) -> Result<Ladder> {
        let max = self.budget * self.ranks;
        let ladder = if self.capped {
            tokens_within_budget(min, max, gap, &[])
        } else {
            Rule::Tokens { min, max, gap }.stock()
        };
        ladder.map_err(|error| {
            blame(error, |part| if part == "min" { MIN_TOKENS } else { GAP }.to_owned())
        })
    }

    pub(super) fn stock_tokens(&self) -> Result<Ladder> {
        Ladder::new(
            self.generated_tokens(self.min_tokens, self.gap)?
                .iter()
                .chain(self.extra_sizes.iter().copied()),
        )
    }

    fn most_requests(&self) -> u64 {
        (self.ranks * self.seqs).max(MIN_REQUESTS)
    }

    pub(super) fn requests(&self) -> Result<Ladder> {
        let rule =
            Rule::Requests { min: self.ranks.next_power_of_two(), max: self.most_requests() };
        rule.stock().map_err(|error| blame(error, |_| "data_parallel_size".to_owned()))
    }

    pub(super) fn logits(&self) -> Result<Option<Ladder>> {
        let rule = Rule::Tokens {
            min: MIN_REQUESTS,
            max: self.most_requests() * (self.drafts + 1),
            gap: 0,
        };
        let ladder = (self.drafts > 0).then(|| rule.stock()).transpose();
        ladder.map_err(|error| blame(error, |_| "num_speculative_tokens".to_owned()))
    }

    /// In the runner's order, which is the user's.
    pub(super) fn attention_on_a_rank(&self) -> Result<Vec<u64>> {
        let mut sizes = match (self.bucketed_attention, &self.attention_sizes) {
            (false, _) => Vec::new(),
            (true, custom) if !custom.is_empty() => custom.clone(),
            (true, _) => Rule::Requests { min: 1, max: self.seqs }.ladder()?.rungs().to_vec(),
        };
        if !sizes.contains(&self.seqs) {
            sizes.push(self.seqs);
        }
        Ok(sizes)
    }
}
