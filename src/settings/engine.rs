//! The engine arguments that decide buckets, for all runners.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::variables::nearest;
use crate::limits::MAX_SIZE;
use crate::{Error, Result};

/// The type of an engine key's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A whole number.
    Size,
    /// True or false.
    Switch,
    /// Whole numbers, apart by commas or spaces.
    Sizes,
    /// Any text.
    Text,
}

/// One key of [`Engine`].
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// The name, with underscores.
    pub name: &'static str,
    /// The type of its value.
    pub kind: Kind,
    /// One line on what it means.
    pub help: &'static str,
}

trait Value: Sized {
    const KIND: Kind;
    fn parse(name: &str, text: &str) -> Result<Self>;
    fn show(&self) -> String;
}

impl Value for u64 {
    const KIND: Kind = Kind::Size;

    fn parse(name: &str, text: &str) -> Result<Self> {
        parse_size(name, text)
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for bool {
    const KIND: Kind = Kind::Switch;

    fn parse(name: &str, text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => Ok(true),
            "false" | "0" | "no" | "off" => Ok(false),
            _ => Err(Error::setting(name, format!("must be true or false, not {text:?}"))),
        }
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Vec<u64> {
    const KIND: Kind = Kind::Sizes;

    fn parse(name: &str, text: &str) -> Result<Self> {
        text.split([',', ' ', '[', ']'])
            .filter(|size| !size.is_empty())
            .map(|size| parse_size(name, size))
            .collect()
    }

    fn show(&self) -> String {
        self.iter().join(",")
    }
}

impl Value for String {
    const KIND: Kind = Kind::Text;

    fn parse(_: &str, text: &str) -> Result<Self> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

/// Reads a size as Python's `int` does: spaces around it, a plus sign and single underscores are allowed.
pub(crate) fn parse_size(name: &str, text: &str) -> Result<u64> {
    let digits = text.trim().strip_prefix('+').unwrap_or(text.trim());
    let well_formed =
        digits.split('_').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()));
    let size = digits.replace('_', "").parse().ok().filter(|&size| well_formed && size <= MAX_SIZE);
    size.ok_or_else(|| {
        Error::setting(name, format!("must be a whole number from 0 to {MAX_SIZE}, not {text:?}"))
    })
}

macro_rules! engine_keys {
    ($(#[doc = $help:literal] $name:ident: $type:ty,)*) => {
        /// Engine arguments. A runner fills in its own defaults and passes over keys that it does not use.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Engine {
            $(#[doc = $help] #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)*
        }

        impl Engine {
            /// Every key, in the order of a plan file.
            pub const KEYS: &[Key] =
                &[$(Key { name: stringify!($name), kind: <$type>::KIND, help: $help.trim_ascii() },)*];

            /// Sets a key from its text.
            pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
                match key {
                    $(stringify!($name) => self.$name = Some(Value::parse(key, text)?),)*
                    _ => return Err(unknown_key(key)),
                }
                Ok(())
            }

            /// The keys that are set, with their values as text that [`set`](Self::set) reads.
            pub fn entries(&self) -> Vec<(&'static str, String)> {
                let all = [$((stringify!($name), self.$name.as_ref().map(Value::show)),)*];
                all.into_iter().filter_map(|(key, text)| Some((key, text?))).collect()
            }

            /// Takes every key that `stronger` sets.
            pub fn overlay(&mut self, stronger: Self) {
                $(self.$name = stronger.$name.or(self.$name.take());)*
            }
        }
    };
}

fn unknown_key(key: &str) -> Error {
    let hint = nearest(key, Engine::KEYS.iter().map(|key| key.name))
        .map(|name| format!("; did you mean {name}?"));
    Error::setting(key, format!("no runner has this engine key{}", hint.unwrap_or_default()))
}

engine_keys! {
    /// Most requests in a step, on one rank (SGLang: the request pool)
    max_num_seqs: u64,
    /// Most tokens in a step, on one rank (SGLang: the prefill chunk)
    max_num_batched_tokens: u64,
    /// Longest request, prompt and output together
    max_model_len: u64,
    /// Tokens in a KV cache block
    block_size: u64,
    /// Blocks in the KV cache, the placeholder included
    num_blocks: u64,
    /// Whether requests share the blocks of a common prefix
    prefix_caching: bool,
    /// Whether a prompt may be split over steps
    chunked_prefill: bool,
    /// Draft tokens for each request; 0 is no speculation
    num_speculative_tokens: u64,
    /// How drafts are made, such as ngram or eagle
    speculative_method: String,
    /// Data-parallel ranks that pad to a common shape
    data_parallel_size: u64,
    /// Gaudi: most context blocks in a decode batch that the plan must cover
    max_decode_blocks: u64,
    /// Gaudi: the model has Mamba layers (refused)
    mamba: bool,
    /// Gaudi: the model uses a sliding window (refused)
    sliding_window: bool,
    /// Gaudi: the model takes images, video or sound (refused)
    multimodal: bool,
    /// TPU: 32 divided by the bits of a KV cache element
    kv_packing: u64,
    /// TPU: token sizes added to the ladder
    compilation_sizes: Vec<u64>,
    /// TPU: whether the ladder ends at the token budget; false is the older rule
    cap_at_budget: bool,
    /// TPU: attention is data-parallel, so the rank count must be given
    enable_dp_attention: bool,
    /// TPU: the server's --additional-config as JSON, which the export merges into
    additional_config: String,
    /// vLLM: the GPU has compute capability 10.x
    blackwell: bool,
    /// vLLM: balanced, interactivity or throughput
    performance_mode: String,
    /// vLLM: the largest CUDA graph size
    max_cudagraph_capture_size: u64,
    /// vLLM: the CUDA graph sizes
    cudagraph_capture_sizes: Vec<u64>,
    /// vLLM: sizes compiled on their own, which must be graph sizes too
    compile_sizes: Vec<u64>,
    /// SGLang: the largest decode graph, in requests
    decode_max_bs: u64,
    /// SGLang: the largest prefill graph, in tokens
    prefill_max_bs: u64,
    /// SGLang: the decode graph sizes
    decode_bs: Vec<u64>,
    /// SGLang: the prefill graph sizes
    prefill_bs: Vec<u64>,
    /// SGLang: whether speculative decoding is on
    speculative: bool,
    /// SGLang: capture every decode size and never pad
    disable_cuda_graph_padding: bool,
    /// SGLang: the attention TP size under DP attention, to which sizes align
    attention_tp_size: u64,
    /// SGLang: the attention context-parallel size
    attention_cp_size: u64,
    /// SGLang: whether two-batch overlap is on
    two_batch_overlap: bool,
}
