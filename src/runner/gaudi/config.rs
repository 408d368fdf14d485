//! vllm-gaudi's settings, read as the runner reads them.

use std::collections::BTreeMap;

use crate::limits::at_least_one_if_set;
use crate::runner::{at_least_one, positive, scheduler_limits};
use crate::settings::names::gaudi::{
    BUCKETING, CONTIGUOUS, EXPONENTIAL, FROM_FILE, MERGED, MULTIMODAL, PREFIX_CACHING,
    PROMPT_BATCH, SLIDING_WINDOW, STRATEGY,
};
use crate::settings::{is_true, parse_size};
use crate::{Error, Result, Settings};

pub(crate) const DEFAULT_BLOCK_SIZE: u64 = 128;
/// With shared prefixes the runner's default stops at this many times the cache.
const SHARING: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strategy {
    Exponential,
    Linear,
    PaddingAware,
    File,
}

/// The runner under one set of settings.
#[derive(Clone, Debug)]
pub(crate) struct Gaudi {
    pub seqs: u64,
    pub budget: u64,
    pub length: u64,
    pub block: u64,
    /// Blocks in the cache, the placeholder included.
    pub cache: u64,
    /// Tokens of a request in a decode step with all its drafts.
    pub width: u64,
    pub ranks: u64,
    /// The most prompts in a batch.
    pub prompt_batch: u64,
    pub merged: bool,
    pub contiguous: bool,
    /// Whether a block can count for several requests.
    pub(super) shared_blocks: bool,
    pub(super) max_decode_blocks: Option<u64>,
    pub(super) strategy: Strategy,
    pub(super) bucket_file: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    /// The `*_BUCKET_*` variables.
    pub(super) ranges: BTreeMap<String, u64>,
}

/// The axis and the parameter of a variable such as `VLLM_PROMPT_BS_BUCKET_MAX`.
pub(super) fn range_variable(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("VLLM_")?.split_once("_BUCKET_")
}

impl Gaudi {
    pub(in crate::runner) fn new(settings: &mut Settings) -> Result<Self> {
        refuse_unplanned(settings)?;
        let Settings { engine, env, bucket_file, .. } = settings;
        let switch = |name: &str| env.get(name).map(|text| is_true(text));
        let ranges = env.iter().filter(|(name, _)| range_variable(name).is_some());
        let ranges = ranges.map(|(name, text)| Ok((name.clone(), parse_size(name, text)?)));
        let ranges: BTreeMap<String, u64> = ranges.collect::<Result<_>>()?;
        let strategy = strategy(env)?;

        let length = engine.max_model_len.ok_or_else(|| {
            Error::missing(
                "max_model_len",
                "give --max-model-len or --log; the log has `Using max model len`",
            )
        })?;
        let cache = engine.num_blocks.ok_or_else(|| {
            Error::missing(
                "num_blocks",
                "give --num-blocks or --log; the runner logs it as `Usable num_blocks`",
            )
        })?;
        for (name, value) in [("max_model_len", length), ("num_blocks", cache)] {
            if value < 2 {
                return Err(Error::setting(name, format!("must be at least 2, not {value}")));
            }
        }
        let (seqs, budget) = scheduler_limits(engine)?;
        let contiguous =
            switch(CONTIGUOUS).or(switch(PREFIX_CACHING).map(|caching| !caching)).unwrap_or(false);
        Ok(Self {
            seqs,
            budget,
            length,
            block: positive("block_size", &mut engine.block_size, DEFAULT_BLOCK_SIZE)?,
            cache,
            width: engine.num_speculative_tokens.unwrap_or(0) + 1,
            ranks: at_least_one("data_parallel_size", engine.data_parallel_size.unwrap_or(1))?,
            prompt_batch: at_least_one(
                PROMPT_BATCH,
                ranges.get(PROMPT_BATCH).copied().unwrap_or(1),
            )?,
            merged: switch(MERGED).unwrap_or(false),
            contiguous,
            shared_blocks: *engine.prefix_caching.get_or_insert(switch(CONTIGUOUS) != Some(true))
                && !contiguous,
            max_decode_blocks: at_least_one_if_set("max_decode_blocks", engine.max_decode_blocks)?,
            strategy,
            bucket_file: bucket_file.clone(),
            env: env.clone(),
            ranges,
        })
    }

    /// The variable that sets `parameter` of `axis`, and its value. `PROMPT_SEQ` is an older name of `PROMPT_QUERY`.
    pub(super) fn range(&self, axis: &str, parameter: &str) -> Option<(&str, u64)> {
        let get = |axis| self.ranges.get_key_value(&format!("VLLM_{axis}_BUCKET_{parameter}"));
        let (name, &value) =
            get(axis).or_else(|| get("PROMPT_SEQ").filter(|_| axis == "PROMPT_QUERY"))?;
        Some((name, value))
    }

    /// The `*_MAX` of `axis`, where the runner builds up to it.
    pub(super) fn honoured_max(&self, axis: &str) -> Option<(&str, u64)> {
        let overridden = self.merged && axis == "PROMPT_QUERY";
        self.range(axis, "MAX").filter(|_| {
            matches!(self.strategy, Strategy::Linear | Strategy::PaddingAware) && !overridden
        })
    }

    pub(super) fn default_decode_blocks(&self) -> u64 {
        SHARING * self.cache
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.env.get(name).is_some_and(|text| is_true(text))
    }

    /// Refuses ranges that are mistakes even where the runner passes over them.
    pub(super) fn sound_ranges(&self) -> Result<()> {
        for (name, &value) in &self.ranges {
            match range_variable(name) {
                Some((_, "STEP")) => drop(at_least_one(name, value)?),
                Some((axis, "MIN")) => {
                    if let Some((max_name, max)) =
                        self.range(axis, "MAX").filter(|&(_, max)| max < value)
                    {
                        return Err(Error::setting(
                            name,
                            format!("the minimum {value} is above {max_name}, {max}"),
                        ));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn strategy(env: &BTreeMap<String, String>) -> Result<Strategy> {
    let named = match env.get(STRATEGY).map_or("exp", String::as_str) {
        "exp" => Strategy::Exponential,
        "lin" => Strategy::Linear,
        "pad" => Strategy::PaddingAware,
        other => {
            return Err(Error::setting(
                STRATEGY,
                format!("must be exp, lin or pad, not {other:?}"),
            ));
        }
    };
    Ok(match env.get(EXPONENTIAL) {
        _ if env.get(FROM_FILE).is_some_and(|path| !path.is_empty()) => Strategy::File,
        Some(text) if is_true(text) => Strategy::Exponential,
        Some(_) => Strategy::Linear,
        None => named,
    })
}

fn refuse_unplanned(Settings { engine, env, .. }: &Settings) -> Result<()> {
    if env.get(BUCKETING).is_some_and(|text| !is_true(text)) {
        return Err(Error::setting(
            BUCKETING,
            "turns buckets off, so there is nothing to plan; unset it",
        ));
    }
    let method = engine.speculative_method.as_deref().unwrap_or_default().to_lowercase();
    let asks = [
        (
            method.contains("eagle") || method.contains("mtp"),
            "speculative_method",
            "Gaudi's EAGLE warm-up",
        ),
        (engine.mamba == Some(true), "mamba", "Gaudi's Mamba buckets"),
        (engine.sliding_window == Some(true), "sliding_window", "Gaudi's sliding-window buckets"),
        (
            env.get(SLIDING_WINDOW).is_some_and(|text| is_true(text)),
            SLIDING_WINDOW,
            "Gaudi's sliding-window buckets",
        ),
        (engine.multimodal == Some(true), "multimodal", "Gaudi's multimodal buckets"),
        (
            env.get(MULTIMODAL).is_some_and(|text| !text.is_empty()),
            MULTIMODAL,
            "Gaudi's multimodal buckets",
        ),
    ];
    match asks.into_iter().find(|&(asked, ..)| asked) {
        Some((_, name, feature)) => {
            Err(Error::Unsupported { name: name.to_owned(), feature: feature.to_owned() })
        }
        None => Ok(()),
    }
}
