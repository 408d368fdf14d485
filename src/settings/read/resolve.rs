//! From the servers' flags to engine keys.

use itertools::Itertools;
use serde_json::Value;

use super::arguments::{Arguments, Audience, Given, switch};
use super::doubt::is_certain;
use super::flags::{self, ATTENTION_DP_SIZE, DRAFT_MODEL, MODEL_TYPE, Rule, TEXT_ONLY, TP_SIZE};
use super::repr;
use crate::settings::names::tpu::MULTIPROCESS;
use crate::settings::{Engine, Kind, Runner, Settings, parse_size};
use crate::{Error, Result};

const RANKS: &str = "data_parallel_size";
const DP_ATTENTION: &str = "enable_dp_attention";
const DRAFTS: &str = "num_speculative_tokens";

impl Arguments {
    /// Sets the engine keys of `settings`, whose runner and variables are already in place.
    pub(super) fn apply(&self, settings: &mut Settings) -> Result<()> {
        let runner = settings.chosen_runner().ok();
        let attention_ranks = self.attention_ranks(runner)?;
        let certain = |key| self.by_key.get(key).filter(|given| given.doubt.is_none());
        if let Some(given) = certain("additional_config") {
            given.located(feed_from_additional_config(given, settings))?;
        }
        for key in Engine::KEYS.iter().map(|key| key.name).filter(|&key| key != RANKS) {
            let Some(given) = self.by_key.get(key) else { continue };
            if flags::bears_on(key, runner) || given.doubt.is_none() {
                given.certain()?;
                given.located(self.convert(given, attention_ranks, settings))?;
            }
        }
        if let Some(given) = certain(TEXT_ONLY)
            && given.is_on()?
        {
            settings.set("multimodal", "false", &given.source)?;
        }
        match runner {
            Some(Runner::Sglang) => self.apply_attention_layout(attention_ranks, settings),
            _ => self.apply_ranks(runner, settings),
        }
    }

    /// Refuses a server that speculates with as many drafts as its model says, unless a source gave that number.
    pub(super) fn require_drafts(&self, settings: &Settings) -> Result<()> {
        let asking =
            ["speculative_method", DRAFT_MODEL].iter().find_map(|key| self.by_key.get(key));
        match asking.filter(|given| given.audience != Audience::Padplan) {
            Some(given) if settings.engine.num_speculative_tokens.is_none() => {
                let source = &given.source;
                let hint = format!(
                    "{source} leaves it to the draft model; give --num-speculative-tokens or --log"
                );
                Err(Error::missing(DRAFTS, hint))
            }
            _ => Ok(()),
        }
    }

    fn convert(&self, given: &Given, attention_ranks: u64, settings: &mut Settings) -> Result<()> {
        let Given { flag, text, source, .. } = given;
        let is_none = ["none", ""].contains(&text.to_lowercase().as_str());
        let text = match flag.rule {
            // The server works it out, and logs it.
            Rule::Same if flag.key == "max_model_len" && given.is_automatic() => return Ok(()),
            Rule::OverRanks if flag.key == "max_num_batched_tokens" && text == "-1" => {
                return settings.set("chunked_prefill", "false", source);
            }
            Rule::Same if flag.kind == Kind::Size => size(flag.name, text)?.to_string(),
            Rule::Same if flag.kind == Kind::Sizes => sizes(flag.name, text)?,
            Rule::Same | Rule::Section => text.clone(),
            Rule::Opposite => (!switch(flag.name, text)?).to_string(),
            Rule::OverRanks => {
                let all = size(flag.name, text)?;
                (all / attention_ranks).max(all.min(1)).to_string()
            }
            Rule::DraftsAndOne => size(flag.name, text)?.saturating_sub(1).to_string(),
            Rule::Named => (!is_none).to_string(),
            Rule::MediaLimits => text.contains(|c| matches!(c, '1'..='9')).to_string(),
            Rule::ElementType => {
                let model = self.by_key.get(MODEL_TYPE).and_then(|model| packing(&model.text));
                match packing(text).or((text == "auto").then(|| model.unwrap_or(2))) {
                    Some(packing) => packing.to_string(),
                    None if settings.chosen_runner().ok() != Some(Runner::Tpu) => return Ok(()),
                    None => {
                        let problem = format!("{text:?} is not a known type; give --kv-packing");
                        return Err(Error::setting(flag.name, problem));
                    }
                }
            }
        };
        settings.set(flag.key, &text, source)
    }

    /// The groups over which SGLang divides its request pool and prefill chunk.
    fn attention_ranks(&self, runner: Option<Runner>) -> Result<u64> {
        if runner != Some(Runner::Sglang) {
            return Ok(1);
        }
        let stated = self.size_of(ATTENTION_DP_SIZE)?;
        let by_switch =
            stated == 1 && self.by_key.get(DP_ATTENTION).map_or(Ok(false), Given::is_on)?;
        if by_switch { self.size_of(RANKS) } else { Ok(stated) }
    }

    fn size_of(&self, key: &str) -> Result<u64> {
        let Some(given) = self.by_key.get(key) else { return Ok(1) };
        given.located(match size(given.flag.name, given.certain()?) {
            Ok(0) => Err(Error::setting(given.flag.name, "must be at least 1")),
            other => other,
        })
    }

    fn apply_attention_layout(&self, attention_ranks: u64, settings: &mut Settings) -> Result<()> {
        let is_open = attention_ranks > 1 && !self.by_key.contains_key("attention_tp_size");
        let Some(given) = self.by_key.get(TP_SIZE).filter(|_| is_open) else { return Ok(()) };
        let (all, groups) =
            (self.size_of(TP_SIZE)?, attention_ranks * self.size_of("attention_cp_size")?);
        if all % groups != 0 {
            let problem = format!("{all} cannot be split into {groups} attention groups");
            return given.located(Err(Error::setting(given.flag.name, problem)));
        }
        settings.set("attention_tp_size", &(all / groups).to_string(), &given.source)
    }

    fn apply_ranks(&self, runner: Option<Runner>, settings: &mut Settings) -> Result<()> {
        let is_tpu = runner == Some(Runner::Tpu);
        let model = self.by_key.get(MODEL_TYPE).filter(|model| packing(&model.text) == Some(1));
        if let Some(model) = model.filter(|_| is_tpu && settings.engine.kv_packing.is_none()) {
            settings.set("kv_packing", "1", &model.source)?;
        }
        let Some(given) = self.by_key.get(RANKS) else { return Ok(()) };
        // Attention ranks also come from the model's heads, so the flag is not their count.
        if given.audience != Audience::Padplan && settings.engine.enable_dp_attention == Some(true)
        {
            return Ok(());
        }
        let ranks = given.located(size(given.flag.name, given.certain()?))?;
        let is_resolved = is_tpu && ranks > 1 && given.audience == Audience::VllmServe;
        if is_resolved && !settings.env.contains_key(MULTIPROCESS) {
            let source = format!("vllm serve's default with several ranks, {}", given.source);
            settings.set_env(MULTIPROCESS, "1", &source);
        }
        settings.set(RANKS, &ranks.to_string(), &given.source)
    }
}

impl Given {
    fn certain(&self) -> Result<&str> {
        self.doubt.as_ref().map_or(Ok(&self.text), |doubt| Err(Error::input(doubt)))
    }

    fn is_on(&self) -> Result<bool> {
        self.located(switch(self.flag.name, self.certain()?))
    }

    fn is_automatic(&self) -> bool {
        self.text.eq_ignore_ascii_case("auto")
            || (self.text == "-1" && self.audience != Audience::Padplan)
    }

    fn located<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            Error::Setting { name, problem } if !self.source.is_empty() => {
                Error::setting(name, format!("{problem} (from {})", self.source))
            }
            other => other,
        })
    }
}

fn feed_from_additional_config(given: &Given, settings: &mut Settings) -> Result<()> {
    let refuse = |why| Error::setting(given.flag.name, format!("must be a JSON object: {why}"));
    let members: serde_json::Map<_, _> = serde_json::from_str(&given.text).map_err(refuse)?;
    let config = Value::Object(members);
    let fed = [
        ("compilation_sizes", "/compilation_sizes"),
        (DP_ATTENTION, "/sharding/sharding_strategy/enable_dp_attention"),
    ];
    for (key, path) in fed {
        if let Some(value) = config.pointer(path).filter(|value| !value.is_null()) {
            settings.set(key, &repr::text_of(value), &given.source)?;
        }
    }
    Ok(())
}

/// A size as vLLM reads it: `8k` is 8000, `8K` is 8192, and `25.6k` is 25600.
fn size(name: &str, text: &str) -> Result<u64> {
    let scaled = || {
        let (digits, unit) = text.trim().split_at_checked(text.trim().len().checked_sub(1)?)?;
        let power = "kmg".find(&unit.to_lowercase())? as u32 + 1;
        if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            None
        } else if unit.chars().all(char::is_uppercase) {
            digits.parse::<u64>().ok()?.checked_mul(1024_u64.pow(power))
        } else {
            Some((digits.parse::<f64>().ok()? * f64::from(1000_u32.pow(power))) as u64)
        }
    };
    parse_size(name, &scaled().map_or_else(|| text.to_owned(), |size| size.to_string()))
}

fn sizes(name: &str, text: &str) -> Result<String> {
    let items = text.split([',', ' ', '[', ']', '"']).filter(|item| !item.is_empty());
    // vLLM lets `compile_sizes` name the capture sizes, which are graph sizes by definition.
    let items = items.filter(|&item| item != "cudagraph_capture_sizes");
    items.map(|item| size(name, item)).process_results(|mut sizes| sizes.join(","))
}

/// How many elements of this type fill 32 bits.
fn packing(element_type: &str) -> Option<u64> {
    const BY_START: [(&[&str], u64); 4] = [
        (&["fp4", "nvfp4", "float4", "int4"], 8),
        (&["fp8", "float8", "int8"], 4),
        (&["bf16", "bfloat16", "fp16", "float16", "half"], 2),
        (&["fp32", "float"], 1),
    ];
    let name = element_type.to_lowercase();
    let name = name.trim_start_matches("torch.");
    let found =
        BY_START.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
    found.filter(|_| is_certain(name)).map(|&(_, packing)| packing)
}
