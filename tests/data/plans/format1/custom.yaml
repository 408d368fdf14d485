format: 1
runner: custom
stock: false
engine: {}
env: {}
axes:
  images: [1, 2, 4]
  tokens: {rule: linear, min: 16, step: 32, max: 100}
buckets:
  images:
    - 1
    - 2
    - 4
  tokens:
    - 16
    - 32
    - 64
    - 96
    - 100
graphs: 8
warmup:
  - {phase: images, shape: 4}
  - {phase: images, shape: 2}
  - {phase: images, shape: 1}
  - {phase: tokens, shape: 100}
  - {phase: tokens, shape: 96}
  - {phase: tokens, shape: 64}
  - {phase: tokens, shape: 32}
  - {phase: tokens, shape: 16}
profile_run:
  - {phase: images, shape: 4}
  - {phase: tokens, shape: 100}
