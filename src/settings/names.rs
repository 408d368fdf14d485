//! The environment variables that the runners read, each spelt once.

pub(crate) mod gaudi {
    pub const STRATEGY: &str = "VLLM_BUCKETING_STRATEGY";
    pub const EXPONENTIAL: &str = "VLLM_EXPONENTIAL_BUCKETING";
    pub const FROM_FILE: &str = "VLLM_BUCKETING_FROM_FILE";
    pub const CONTIGUOUS: &str = "VLLM_CONTIGUOUS_PA";
    pub const PREFIX_CACHING: &str = "VLLM_PREFIX_CACHING";
    pub const MERGED: &str = "VLLM_MERGED_PREFILL";
    pub const SKIP_WARMUP: &str = "VLLM_SKIP_WARMUP";
    pub const BUCKETING: &str = "VLLM_ENABLE_BUCKETING";
    pub const SLIDING_WINDOW: &str = "PT_HPU_SDPA_QKV_SLICE_MODE_FWD";
    pub const MULTIMODAL: &str = "VLLM_MULTIMODAL_BUCKETS";
    pub const PROMPT_BATCH: &str = "VLLM_PROMPT_BS_BUCKET_MAX";

    /// All but the ranges, whose names follow a pattern.
    pub const SWITCHES: [&str; 10] = [
        STRATEGY,
        EXPONENTIAL,
        FROM_FILE,
        CONTIGUOUS,
        PREFIX_CACHING,
        MERGED,
        SKIP_WARMUP,
        BUCKETING,
        SLIDING_WINDOW,
        MULTIMODAL,
    ];
}

pub(crate) mod tpu {
    pub const GAP: &str = "VLLM_TPU_BUCKET_PADDING_GAP";
    pub const MIN_TOKENS: &str = "MIN_TOKEN_BUCKET";
    pub const ATTENTION_ON: &str = "ATTN_BUCKETIZED_NUM_REQS";
    pub const ATTENTION_SIZES: &str = "ATTN_CUSTOM_NUM_REQS_BUCKETS";
    pub const MULTIPROCESS: &str = "TPU_MULTIPROCESS_DP";
    pub const SKIP_WARMUP: &str = "SKIP_JAX_PRECOMPILE";

    pub const ALL: [&str; 6] =
        [GAP, MIN_TOKENS, ATTENTION_ON, ATTENTION_SIZES, MULTIPROCESS, SKIP_WARMUP];
}
