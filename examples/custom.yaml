# The axes of an invented runner, for `padplan plan --config`.
runner: custom
axes:
  tokens: {rule: tokens, min: 16, max: 2048}
  requests: [8, 32, 128, 256]
