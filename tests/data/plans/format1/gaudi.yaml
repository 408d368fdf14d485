format: 1
runner: gaudi
stock: false
engine:
  max_num_seqs: 4
  max_num_batched_tokens: 256
  max_model_len: 512
  block_size: 128
  num_blocks: 64
  prefix_caching: false
  num_speculative_tokens: 1
env:
  VLLM_CONTIGUOUS_PA: "true"
  VLLM_PROMPT_BS_BUCKET_MAX: "2"
buckets:
  prompt:
    - [1, 128, 0]
    - [1, 128, 1]
    - [1, 128, 2]
    - [1, 128, 4]
    - [1, 256, 0]
    - [1, 256, 1]
    - [1, 256, 3]
    - [2, 128, 0]
  decode:
    - [1, 1, 1]
    - [1, 1, 4]
    - [1, 1, 8]
    - [1, 1, 12]
    - [1, 1, 16]
    - [1, 1, 64]
    - [2, 1, 1]
    - [2, 1, 4]
    - [2, 1, 8]
    - [2, 1, 12]
    - [2, 1, 16]
    - [2, 1, 64]
    - [4, 1, 1]
    - [4, 1, 4]
    - [4, 1, 8]
    - [4, 1, 12]
    - [4, 1, 16]
    - [4, 1, 64]
graphs: 42
warmup:
  - {phase: prompt, shape: [2, 128, 0]}
  - {phase: prompt, shape: [1, 256, 3]}
  - {phase: prompt, shape: [1, 256, 1]}
  - {phase: prompt, shape: [1, 256, 0]}
  - {phase: prompt, shape: [1, 128, 4]}
  - {phase: prompt, shape: [1, 128, 2]}
  - {phase: prompt, shape: [1, 128, 1]}
  - {phase: prompt, shape: [1, 128, 0]}
  - {phase: decode, shape: [8, 1, 128]}
  - {phase: decode, shape: [8, 1, 64]}
  - {phase: decode, shape: [8, 1, 32]}
  - {phase: decode, shape: [8, 1, 24]}
  - {phase: decode, shape: [8, 1, 16]}
  - {phase: decode, shape: [8, 1, 12]}
  - {phase: decode, shape: [8, 1, 8]}
  - {phase: decode, shape: [8, 1, 2]}
  - {phase: decode, shape: [4, 1, 128]}
  - {phase: decode, shape: [4, 1, 64]}
  - {phase: decode, shape: [4, 1, 32]}
  - {phase: decode, shape: [4, 1, 24]}
  - {phase: decode, shape: [4, 1, 16]}
  - {phase: decode, shape: [4, 1, 12]}
  - {phase: decode, shape: [4, 1, 8]}
  - {phase: decode, shape: [4, 1, 4]}
  - {phase: decode, shape: [4, 1, 2]}
  - {phase: decode, shape: [4, 1, 1]}
  - {phase: decode, shape: [2, 1, 128]}
  - {phase: decode, shape: [2, 1, 64]}
  - {phase: decode, shape: [2, 1, 32]}
  - {phase: decode, shape: [2, 1, 24]}
  - {phase: decode, shape: [2, 1, 16]}
  - {phase: decode, shape: [2, 1, 12]}
  - {phase: decode, shape: [2, 1, 8]}
  - {phase: decode, shape: [2, 1, 4]}
  - {phase: decode, shape: [2, 1, 2]}
  - {phase: decode, shape: [2, 1, 1]}
  - {phase: decode, shape: [1, 1, 64]}
  - {phase: decode, shape: [1, 1, 16]}
  - {phase: decode, shape: [1, 1, 12]}
  - {phase: decode, shape: [1, 1, 8]}
  - {phase: decode, shape: [1, 1, 4]}
  - {phase: decode, shape: [1, 1, 1]}
profile_run:
  - {phase: prompt, shape: [1, 256, 3]}
  - {phase: prompt, shape: [2, 128, 0]}
  - {phase: decode, shape: [8, 1, 128]}
