//! The spellings of the servers' flags. Scripts, logs, configs and padplan's own flags all go by this table.

use std::sync::LazyLock;

use itertools::Itertools;

use crate::settings::{Engine, Kind, Runner};

/// Values that are no engine key, but from which one is worked out.
pub(super) const TP_SIZE: &str = "tp_size";
pub(super) const ATTENTION_DP_SIZE: &str = "attn_dp_size";
pub(super) const MODEL_TYPE: &str = "dtype";
pub(super) const TEXT_ONLY: &str = "language_model_only";
pub(super) const DRAFT_MODEL: &str = "spec_model";

/// How a flag's value becomes its key's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Same,
    Opposite,
    /// SGLang counts over all attention ranks.
    OverRanks,
    /// SGLang counts the drafts and the token before them.
    DraftsAndOne,
    /// Any name but `none` turns the switch on.
    Named,
    /// The name of a number type, whose width gives the packing.
    ElementType,
    /// Limits for each kind of media, which turn the switch on unless all are 0.
    MediaLimits,
    /// JSON, whose members are flags with dotted names.
    Section,
}

/// One spelling.
#[derive(Debug)]
pub(crate) struct Flag {
    /// With underscores, and without dashes in front.
    pub name: &'static str,
    /// The key that it sets.
    pub key: &'static str,
    /// What follows it on a command line.
    pub kind: Kind,
    pub(super) rule: Rule,
}

/// Key, kind, rule, and the names apart by spaces. Each engine key is a name too.
#[rustfmt::skip]
const SPELLINGS: &[(&str, Kind, Rule, &str)] = {
    use {Kind::*, Rule::*};
    &[
        ("max_num_seqs", Size, OverRanks, "max_running_requests"),
        ("max_num_batched_tokens", Size, OverRanks, "chunked_prefill_size"),
        ("max_model_len", Size, Same, "context_length"),
        ("block_size", Size, Same, "page_size"),
        ("num_blocks", Size, Same, "num_gpu_blocks_override"),
        ("prefix_caching", Switch, Same, "enable_prefix_caching"),
        ("prefix_caching", Switch, Opposite, "disable_radix_cache"),
        ("chunked_prefill", Switch, Same, "enable_chunked_prefill"),
        ("num_speculative_tokens", Size, Same, "spec_tokens speculative_config.num_speculative_tokens"),
        ("num_speculative_tokens", Size, DraftsAndOne, "speculative_num_draft_tokens"),
        ("speculative_method", Text, Same, "spec_method speculative_config.method"),
        ("speculative", Text, Named, "speculative_algorithm speculative_algo"),
        ("data_parallel_size", Size, Same, "dp_size dp"),
        ("mamba", Text, Named, "mamba_cache_mode mamba_block_size mamba_cache_dtype mamba_ssm_cache_dtype"),
        ("sliding_window", Switch, Opposite, "disable_sliding_window"),
        ("multimodal", Text, MediaLimits, "limit_mm_per_prompt"),
        ("multimodal", Text, Named, "mm_processor_kwargs"),
        ("kv_packing", Text, ElementType, "kv_cache_dtype"),
        ("max_cudagraph_capture_size", Size, Same, "compilation_config.max_cudagraph_capture_size"),
        ("cudagraph_capture_sizes", Sizes, Same, "compilation_config.cudagraph_capture_sizes"),
        ("compile_sizes", Sizes, Same, "compilation_config.compile_sizes"),
        ("decode_max_bs", Size, Same, "cuda_graph_max_bs_decode cuda_graph_max_bs cuda_graph_config.decode.max_bs"),
        ("prefill_max_bs", Size, Same, "cuda_graph_max_bs_prefill piecewise_cuda_graph_max_tokens cuda_graph_config.prefill.max_bs"),
        ("decode_bs", Sizes, Same, "cuda_graph_bs_decode cuda_graph_bs cuda_graph_config.decode.bs"),
        ("prefill_bs", Sizes, Same, "cuda_graph_bs_prefill piecewise_cuda_graph_tokens cuda_graph_config.prefill.bs"),
        ("attention_cp_size", Size, Same, "attn_cp_size attention_context_parallel_size"),
        ("two_batch_overlap", Switch, Same, "enable_two_batch_overlap"),
        (TP_SIZE, Size, Same, "tp_size tensor_parallel_size tp"),
        (ATTENTION_DP_SIZE, Size, Same, "attn_dp_size attention_data_parallel_size"),
        (MODEL_TYPE, Text, Same, "dtype"),
        (TEXT_ONLY, Switch, Same, "language_model_only"),
        (DRAFT_MODEL, Text, Same, "spec_model speculative_config.model"),
        ("", Text, Section, "speculative_config compilation_config cuda_graph_config"),
    ]
};

/// vLLM's forms with one dash.
const SHORT_FORMS: [(&str, &str); 5] = [
    ("dp", "data_parallel_size"),
    ("tp", "tensor_parallel_size"),
    ("sc", "speculative_config"),
    ("cc", "compilation_config"),
    ("O", "compilation_config"),
];

/// Shorter beginnings of our flags are flags of their own, or ambiguous to the server.
const SHORTEST_ABBREVIATION: usize = 11;

/// Every flag, the engine keys first.
pub(crate) static FLAGS: LazyLock<Vec<Flag>> = LazyLock::new(|| {
    let keys = Engine::KEYS.iter().map(|key| (key.name, key.kind, Rule::Same, key.name));
    keys.chain(SPELLINGS.iter().copied())
        .flat_map(|(key, kind, rule, names)| {
            names.split(' ').map(move |name| Flag { name, key, kind, rule })
        })
        .collect()
});

impl Flag {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        FLAGS.iter().find(|flag| flag.name == name)
    }

    /// The only flag that starts with `start`: the servers accept such abbreviations.
    pub(super) fn abbreviated(start: &str) -> Option<&'static Self> {
        let fits = |flag: &&Self| flag.name.starts_with(start) && flag.section().is_none();
        FLAGS
            .iter()
            .filter(fits)
            .exactly_one()
            .ok()
            .filter(|_| start.len() >= SHORTEST_ABBREVIATION)
    }

    /// The JSON flag that this is a member of.
    pub(super) fn section(&self) -> Option<&'static str> {
        Some(self.name.split_once('.')?.0)
    }
}

/// The table's form of a flag as typed, without any `=value`. None if `word` is no flag.
pub(crate) fn name_of(word: &str) -> Option<String> {
    // Word processors turn two hyphens into a dash.
    if let Some(long) = word.strip_prefix("--").or_else(|| word.strip_prefix(['–', '—'])) {
        return Some(long.replace('-', "_"));
    }
    let short = word.strip_prefix('-').filter(|rest| rest.starts_with(char::is_alphabetic))?;
    let (head, members) = short.split_at(short.find('.').unwrap_or(short.len()));
    let long = SHORT_FORMS.iter().find(|(form, _)| *form == head).map_or("", |(_, long)| long);
    Some(format!("{long}{}", members.replace('-', "_")))
}

/// A name as it is typed.
pub(crate) fn typed(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

/// Whether `key` can bear on `runner`. The help of a key that only one runner uses starts with its name.
pub(super) fn bears_on(key: &str, runner: Option<Runner>) -> bool {
    let help = Engine::KEYS.iter().find(|known| known.name == key).map_or("", |known| known.help);
    let owner = help.split_once(':').and_then(|(name, _)| name.parse::<Runner>().ok());
    owner.zip(runner).is_none_or(|(owner, runner)| owner == runner)
}
