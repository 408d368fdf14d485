format: 1
runner: gaudi
stock: false
engine: {max_num_seqs: 4, max_num_batched_tokens: 256, max_model_len: 512, block_size: 128, num_blocks: 64}
env: {VLLM_BUCKETING_STRATEGY: lin}
buckets:
  prompt: [[1, 128, 4], [1, 256, 3]]
  decode: [[4, 1, 16]]
graphs: 3
warmup:
  - {phase: prompt, shape: [1, 256, 3]}
  - {phase: prompt, shape: [1, 128, 4]}
  - {phase: decode, shape: [4, 1, 16]}
profile_run:
  - {phase: prompt, shape: [1, 256, 3]}
