format: 1
runner: tpu
stock: false
engine:
  max_num_seqs: 8
  max_num_batched_tokens: 100
  num_speculative_tokens: 2
  data_parallel_size: 2
  kv_packing: 2
  compilation_sizes: [96]
  additional_config: "{\"compilation_sizes\": [96], \"note\": \"kept\"}"
env:
  ATTN_BUCKETIZED_NUM_REQS: "1"
  ATTN_CUSTOM_NUM_REQS_BUCKETS: "4"
buckets:
  tokens:
    - 16
    - 32
    - 64
    - 96
    - 128
    - 208
  requests:
    - 8
    - 16
  attention_requests:
    - 8
    - 16
  logits:
    - 8
    - 16
    - 32
    - 64
graphs: 12
warmup:
  - {phase: tokens, shape: 16, requests: 8}
  - {phase: tokens, shape: 16, requests: 16}
  - {phase: tokens, shape: 32, requests: 8}
  - {phase: tokens, shape: 32, requests: 16}
  - {phase: tokens, shape: 64, requests: 8}
  - {phase: tokens, shape: 64, requests: 16}
  - {phase: tokens, shape: 96, requests: 8}
  - {phase: tokens, shape: 96, requests: 16}
  - {phase: tokens, shape: 128, requests: 8}
  - {phase: tokens, shape: 128, requests: 16}
  - {phase: tokens, shape: 208, requests: 8}
  - {phase: tokens, shape: 208, requests: 16}
  - {phase: requests, shape: 8}
  - {phase: requests, shape: 16}
  - {phase: logits, shape: 8}
  - {phase: logits, shape: 16}
  - {phase: logits, shape: 32}
  - {phase: logits, shape: 64}
profile_run:
  - {phase: tokens, shape: 208}
  - {phase: requests, shape: 16}
  - {phase: attention_requests, shape: 16}
  - {phase: logits, shape: 64}
