import contextlib

import jax
import numpy as np
import pytest
from padplan.jax import CompileError, CountCompiles, ForbidCompile


@pytest.fixture
def double():
    return jax.jit(lambda x: 2 * x)


def test_a_warm_shape_passes_and_a_cold_one_raises_every_time(double):
    double(np.ones(2))
    with ForbidCompile():
        assert double(np.ones(2)).tolist() == [2, 2]
    for _ in range(2):
        with pytest.raises(CompileError, match="while serving"), ForbidCompile("while serving"):
            double(np.ones(3))
    assert double(np.ones(3)).tolist() == [2, 2, 2]


def test_tracing_alone_is_no_compilation(double):
    with ForbidCompile() as watcher:
        double.lower(np.ones(2))
    assert watcher.count == 0


def test_a_swallowed_error_comes_back(double):
    with pytest.raises(CompileError), ForbidCompile(), contextlib.suppress(RuntimeError):
        double(np.ones(2))


def test_each_new_shape_counts_once(double):
    with CountCompiles() as compiles:
        for size in (2, 3, 2):
            double(np.ones(size))
    double(np.ones(4))
    assert compiles.count == 2
    assert compiles.seconds > 0
