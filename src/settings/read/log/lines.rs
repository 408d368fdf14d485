//! The lines of a start-up log, and what each tells.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::Regex;
use serde_json::Value;

use super::fields::{after, list, number, numbers, triple};
use super::{CacheSize, Start};
use crate::limits::{MAX_BUCKETS, at_most};
use crate::settings::names::gaudi::{
    BUCKETING, CONTIGUOUS, EXPONENTIAL, MERGED, SKIP_WARMUP, STRATEGY,
};
use crate::settings::names::tpu::MULTIPROCESS;
use crate::settings::read::arguments::{Audience, Place};
use crate::settings::read::doubt::Doubts;
use crate::settings::read::repr;
use crate::settings::{Runner, is_bucket_variable, reader_of};
use crate::{Extent, Result};

/// A line from where its pattern matched.
struct Line<'a> {
    /// The text that matched.
    found: &'a str,
    rest: &'a str,
    file: &'a str,
    number: u64,
}

type Reader = fn(&mut Start, &Line) -> Result<()>;

/// A pattern, the runner that alone prints it, and its reader. Prefixes vary, so patterns match anywhere.
#[rustfmt::skip]
const LINES: &[(&str, Option<Runner>, Reader)] = {
    use Runner::*;
    &[
        ("non-default args: ", None, Start::server_arguments),
        ("Initializing a V1 LLM engine ", None, Start::engine_config),
        ("Using max model len ", None, |start, line| start.set_size("max_model_len", line.rest, line)),
        ("Chunked prefill is enabled with max_num_batched_tokens=", None, |start, line| start.set_size("max_num_batched_tokens", line.rest, line)),
        ("Setting (?:kv cache|attention) block size to ", None, |start, line| start.set_size("block_size", line.rest, line)),
        ("KV cache size: ", None, Start::cache_size),
        (r"init engine \(profile, create kv cache, warmup model\) took ", None, Start::engine_time),
        ("Graph capturing finished in ", Some(Vllm), Start::warmup_time),
        ("Usable num_blocks: ", Some(Gaudi), |start, line| start.set_size("num_blocks", line.rest, line)),
        ("Warmup finished in ", Some(Gaudi), Start::warmup_time),
        (r"Generated \d+ (?:prompt|decode) buckets", Some(Gaudi), Start::gaudi_buckets),
        (r"(?:Prompt|Decode) bucket for \(", Some(Gaudi), Start::not_prepared),
        (r"Configuration: \(.?(?:prompt|decode)", Some(Gaudi), Start::not_warmed),
        (r"  (?:VLLM|PT_HPU)_[A-Z_]+: ", None, Start::gaudi_flag),
        (r"  (?:use_contiguous_pa|merged_prefill|use_bucketing|skip_warmup|bucketing_strategy): ", Some(Gaudi), Start::gaudi_feature),
        (r"VLLM_[A-Z_]+=\d+ \(default:", Some(Gaudi), Start::gaudi_range),
        ("due to VLLM_EXPONENTIAL_BUCKETING=", Some(Gaudi), |start, line| start.set_variable(EXPONENTIAL, line)),
        ("Resolved TPU_MULTIPROCESS_DP=", Some(Tpu), |start, line| start.set_variable(MULTIPROCESS, line)),
        ("Initialized sharding configuration: ", Some(Tpu), Start::tpu_sharding),
        ("Prepared (?:token|request|attn request) paddings: ", Some(Tpu), |start, line| { start.tpu.read_paddings(line.found, line.rest); Ok(()) }),
        (r"Precompile worker\d+ backbone --> ", Some(Tpu), |start, line| start.tpu.open_backbone(line.rest)),
        ("server_args=", Some(Sglang), Start::server_arguments),
        (r"max_total_num_tokens=\d+, chunked_prefill_size=", Some(Sglang), Start::sglang_scheduler),
        (r"Capture (?:[A-Za-z]+ ){0,4}graph (?:begin\.|end\.|bs |num tokens )", Some(Sglang), Start::sglang_capture),
    ]
};

/// Gaudi's features, their variables, and the values that they have when those are not set.
const GAUDI_FEATURES: [(&str, &str, &str); 5] = [
    ("use_contiguous_pa", CONTIGUOUS, "False"),
    ("merged_prefill", MERGED, "False"),
    ("use_bucketing", BUCKETING, "True"),
    ("skip_warmup", SKIP_WARMUP, "False"),
    ("bucketing_strategy", STRATEGY, "exp"),
];

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the patterns are constants")
}

static ANY_LINE: LazyLock<Regex> =
    LazyLock::new(|| regex(&LINES.iter().map(|line| line.0).join("|")));
static EACH_LINE: LazyLock<Vec<Regex>> =
    LazyLock::new(|| LINES.iter().map(|line| regex(line.0)).collect());
static NO_BREAK_SPACE: LazyLock<Regex> = LazyLock::new(|| regex(r"\xc2\xa0"));
static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*[A-Za-z]"));

impl Line<'_> {
    fn source(&self) -> String {
        format!("{}:{}", self.file, self.number)
    }

    /// The first word of the rest, without what a JSON log line adds to it.
    fn word(&self) -> &str {
        self.rest.split([' ', '\\', '"', '\r', '\n']).next().unwrap_or_default()
    }
}

impl Start {
    /// Progress bars end their lines with a carriage return alone.
    pub(super) fn read_line(&mut self, file: &str, number: u64, bytes: &[u8]) -> Result<()> {
        let plain = memchr::memchr2(0x1b, 0xc2, bytes).map(|_| {
            NO_BREAK_SPACE.replace_all(&COLOUR.replace_all(bytes, b""), b" ").into_owned()
        });
        let bytes = plain.as_deref().unwrap_or(bytes);
        let ends = memchr::memchr_iter(b'\r', bytes).map(|at| at + 1).chain([bytes.len()]);
        let mut parts = [0].into_iter().chain(ends).tuple_windows();
        parts.try_for_each(|(start, end)| self.read_part(file, number, &bytes[start..end]))
    }

    fn read_part(&mut self, file: &str, number: u64, bytes: &[u8]) -> Result<()> {
        let Some(found) = ANY_LINE.find(bytes) else {
            self.tpu.continue_backbone(bytes);
            return Ok(());
        };
        let kind = EACH_LINE.iter().position(|pattern| pattern.is_match(found.as_bytes()));
        let Some(&(_, runner, reader)) = kind.map(|kind| &LINES[kind]) else { return Ok(()) };
        let [found, rest] = [found.as_bytes(), &bytes[found.end()..]].map(String::from_utf8_lossy);
        reader(self, &Line { found: &found, rest: &rest, file, number })?;
        self.saw(runner);
        Ok(())
    }

    fn saw(&mut self, runner: Option<Runner>) {
        self.runners.extend(runner.filter(|runner| !self.runners.contains(runner)));
    }

    fn unreadable(&mut self, line: &Line, what: &str) {
        const MAX_NOTES: usize = 20;
        if self.log.notes.len() < MAX_NOTES {
            self.log.notes.push(format!("{}: {what}, so the line is passed over", line.source()));
        }
    }

    fn set_size(&mut self, key: &str, text: &str, line: &Line) -> Result<()> {
        number::<u64>(text)
            .map_or(Ok(()), |size| self.log.settings.set(key, &size.to_string(), &line.source()))
    }

    fn set_variable(&mut self, name: &str, line: &Line) -> Result<()> {
        self.log.settings.set_env(name, line.word(), &line.source());
        Ok(())
    }

    fn put(&mut self, name: &str, value: &Value, line: &Line) -> Result<()> {
        let place = Place {
            doubts: &Doubts::new(line.file),
            line: line.number,
            audience: Audience::Server,
        };
        self.arguments.put(name, value, &place).map(drop)
    }

    /// vLLM's `non-default args` and SGLang's `server_args`, which open a start.
    fn server_arguments(&mut self, line: &Line) -> Result<()> {
        if self.cache.is_some()
            || !self.log.buckets.is_empty()
            || self.log.settings.engine.num_blocks.is_some()
        {
            *self = Self::default();
        }
        let Some((Value::Object(arguments), _)) = repr::parse(line.rest) else {
            self.unreadable(line, "the server's arguments cannot be read");
            return Ok(());
        };
        self.arguments = Default::default();
        for (name, mut value) in arguments {
            // SGLang prints the lists that it generated, which are buckets and not settings.
            if name == "cuda_graph_config" {
                for phase in
                    value.as_object_mut().into_iter().flat_map(|phases| phases.values_mut())
                {
                    phase.as_object_mut().map(|phase| phase.remove("bs"));
                }
            }
            // Its chunk is already that of one rank.
            let is_divided = name == "chunked_prefill_size" && value.is_u64();
            self.put(if is_divided { "max_num_batched_tokens" } else { &name }, &value, line)?;
        }
        Ok(())
    }

    fn engine_config(&mut self, line: &Line) -> Result<()> {
        let field = |name: &str| Some(repr::parse(after(line.rest, &format!(" {name}="))?)?.0);
        for name in [
            "enable_prefix_caching",
            "enable_chunked_prefill",
            "data_parallel_size",
            "kv_cache_dtype",
            "dtype",
        ] {
            self.put(name, &field(name).unwrap_or_default(), line)?;
        }
        self.put("max_model_len", &field("max_seq_len").unwrap_or_default(), line)?;
        if let Some(Value::Object(speculation)) = field("speculative_config") {
            for (name, member) in [("spec_method", "method"), ("spec_tokens", "num_spec_tokens")] {
                self.put(name, speculation.get(member).unwrap_or(&Value::Null), line)?;
            }
        }
        let sizes = after(line.rest, "cudagraph_capture_sizes")
            .map(|rest| rest.trim_start_matches(['\'', '"', '\\', ':', '=', ' ']));
        self.capture_sizes = sizes.and_then(list).unwrap_or_default();
        self.saw(match field("device_config").as_ref().and_then(Value::as_str) {
            Some("hpu") => Some(Runner::Gaudi),
            Some("tpu") => Some(Runner::Tpu),
            Some("cuda") => Some(Runner::Vllm),
            _ => None,
        });
        Ok(())
    }

    fn cache_size(&mut self, line: &Line) -> Result<()> {
        let count = |text: &str| text.split_once(" tokens")?.0.replace(',', "").parse().ok();
        let request_tokens = after(line.rest, "concurrency for ").and_then(count);
        self.cache = count(line.rest).map(|tokens| CacheSize {
            tokens,
            request_tokens,
            source: line.source(),
        });
        Ok(())
    }

    fn engine_time(&mut self, line: &Line) -> Result<()> {
        let compiling =
            after(line.rest, "compilation: ").and_then(number).filter(|&seconds| seconds > 0.0);
        self.engine_seconds = compiling.or_else(|| number(line.rest));
        Ok(())
    }

    /// Ranks warm up side by side, so the slowest counts.
    fn warmup_time(&mut self, line: &Line) -> Result<()> {
        self.log.warmup_seconds =
            self.log.warmup_seconds.into_iter().chain(number(line.rest)).reduce(f64::max);
        Ok(())
    }

    fn gaudi_buckets(&mut self, line: &Line) -> Result<()> {
        let phase = if line.found.contains("prompt") { "prompt" } else { "decode" };
        let count =
            at_most("logged buckets", numbers(line.found).next().unwrap_or(0), MAX_BUCKETS)?;
        let tuples = after(line.rest, ": [").unwrap_or_default().split_inclusive(')');
        let buckets = tuples.map_while(triple).take(count as usize).collect_vec();
        if buckets.len() as u64 == count {
            self.log.buckets.insert(phase.to_owned(), buckets);
        } else if buckets.is_empty() {
            self.unreadable(
                line,
                "these buckets are not triples, as those of the modelled release are",
            );
        } else {
            self.unreadable(
                line,
                &format!("only {} of the {count} buckets are here", buckets.len()),
            );
        }
        Ok(())
    }

    fn miss(&mut self, miss: (String, Extent)) -> Result<()> {
        if self.seen_missing.insert(miss.clone()) {
            self.log.missed.push(miss);
        }
        at_most(
            "missed shapes",
            self.log.missed.len().max(self.added.len()) as u64,
            MAX_BUCKETS / 4,
        )
        .map(drop)
    }

    fn not_prepared(&mut self, line: &Line) -> Result<()> {
        let phase = if line.found.starts_with("Prompt") { "prompt" } else { "decode" };
        let Some(shape) = triple(line.rest).filter(|_| line.rest.contains("not prepared")) else {
            return Ok(());
        };
        self.added.extend(
            after(line.rest, "bucket: ").and_then(triple).map(|bucket| (phase.to_owned(), bucket)),
        );
        self.miss((phase.to_owned(), shape))
    }

    fn not_warmed(&mut self, line: &Line) -> Result<()> {
        let phase = if line.found.ends_with("prompt") { "prompt" } else { "decode" };
        let miss = triple(line.rest).map(|shape| (phase.to_owned(), shape));
        match miss.filter(|miss| line.rest.contains("not warmed") && !self.added.contains(miss)) {
            Some(miss) => self.miss(miss),
            None => Ok(()),
        }
    }

    fn gaudi_flag(&mut self, line: &Line) -> Result<()> {
        let name = line.found.trim_matches([' ', ':']);
        let is_off = name.starts_with("PT_HPU") && line.word() == "False";
        if is_off || line.word() == "None" || !is_bucket_variable(name) {
            return Ok(());
        }
        self.saw(reader_of(name));
        self.set_variable(name, line)
    }

    fn gaudi_feature(&mut self, line: &Line) -> Result<()> {
        let is_changed = |&&(name, _, default): &&(&str, &str, &str)| {
            line.found.contains(name) && line.word() != default
        };
        GAUDI_FEATURES
            .iter()
            .find(is_changed)
            .map_or(Ok(()), |(_, variable, _)| self.set_variable(variable, line))
    }

    /// `NAME=value (default:other)`, which is printed whether or not the variable is set.
    fn gaudi_range(&mut self, line: &Line) -> Result<()> {
        let (name, value) = line.found.split_once('=').unwrap_or_default();
        let changed = number::<u64>(value)
            .filter(|&value| number(line.rest).is_some_and(|default: u64| default != value));
        if let Some(value) = changed.filter(|_| is_bucket_variable(name)) {
            self.log.settings.set_env(name, &value.to_string(), &line.source());
        }
        Ok(())
    }

    fn tpu_sharding(&mut self, line: &Line) -> Result<()> {
        let Some(plain) = after(line.rest, " data_parallelism=").and_then(number::<u64>) else {
            return Ok(());
        };
        let attention = ["attention_data_parallelism=", "attention_data_expert_parallelism="];
        let ranks = attention
            .iter()
            .filter_map(|label| number(after(line.rest, label)?))
            .fold(plain, u64::saturating_mul);
        self.log.settings.set("data_parallel_size", &ranks.to_string(), &line.source())
    }

    fn sglang_scheduler(&mut self, line: &Line) -> Result<()> {
        self.set_size("max_num_batched_tokens", line.rest, line)?;
        for (key, label) in
            [("max_num_seqs", "max_running_requests="), ("max_model_len", "context_len=")]
        {
            self.set_size(key, after(line.rest, label).unwrap_or_default(), line)?;
        }
        Ok(())
    }

    fn sglang_capture(&mut self, line: &Line) -> Result<()> {
        let seconds = ["elapsed=", "Time elapsed: "]
            .iter()
            .find_map(|label| number(after(line.rest, label)?));
        if let Some(seconds) = seconds.filter(|_| self.captures.len() < 100) {
            let slowest = self.captures.entry(line.found.to_owned()).or_default();
            *slowest = slowest.max(seconds);
        }
        let is_prefill =
            ["prefill", "piecewise", "tokens"].iter().any(|word| line.found.contains(word));
        let labelled = after(line.rest, if is_prefill { " num_tokens=" } else { " bs=" });
        if let Some(sizes) =
            list(labelled.unwrap_or(line.rest)).filter(|_| !line.found.contains("draft"))
        {
            let phase = if is_prefill { "prefill" } else { "decode" };
            self.log
                .buckets
                .insert(phase.to_owned(), sizes.into_iter().map(Extent::Size).collect());
        }
        Ok(())
    }
}
