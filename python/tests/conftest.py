import os

import pytest


@pytest.fixture(autouse=True)
def no_runner_variables(monkeypatch):
    """Settings read the environment, so a developer's own variables would change the results."""
    ours = ("VLLM_", "MIN_TOKEN_BUCKET", "ATTN_", "PHASED_PROFILER_")
    for name in [name for name in os.environ if name.startswith(ours)]:
        monkeypatch.delenv(name)
