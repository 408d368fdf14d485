format: 1
runner: sglang
stock: false
engine:
  decode_max_bs: 20
  prefill_max_bs: 100
  attention_tp_size: 2
env: {}
buckets:
  decode:
    - 2
    - 4
    - 8
    - 12
    - 16
    - 20
  prefill:
    - 2
    - 4
    - 8
    - 12
    - 16
    - 20
    - 24
    - 28
    - 32
    - 48
    - 64
    - 80
    - 96
    - 100
graphs: 20
warmup:
  - {phase: prefill, shape: 100}
  - {phase: prefill, shape: 96}
  - {phase: prefill, shape: 80}
  - {phase: prefill, shape: 64}
  - {phase: prefill, shape: 48}
  - {phase: prefill, shape: 32}
  - {phase: prefill, shape: 28}
  - {phase: prefill, shape: 24}
  - {phase: prefill, shape: 20}
  - {phase: prefill, shape: 16}
  - {phase: prefill, shape: 12}
  - {phase: prefill, shape: 8}
  - {phase: prefill, shape: 4}
  - {phase: prefill, shape: 2}
  - {phase: decode, shape: 20}
  - {phase: decode, shape: 16}
  - {phase: decode, shape: 12}
  - {phase: decode, shape: 8}
  - {phase: decode, shape: 4}
  - {phase: decode, shape: 2}
profile_run:
  - {phase: decode, shape: 20}
  - {phase: prefill, shape: 100}
