#!/bin/sh
# An invented launch script, for trying `padplan plan --env-file`.
export VLLM_PROMPT_BS_BUCKET_MAX=2
export VLLM_DECODE_BLOCK_BUCKET_MAX=2048

vllm serve "$MODEL" \
    --max-model-len 4096 \
    --max-num-seqs 128 \
    --max-num-batched-tokens 2048
