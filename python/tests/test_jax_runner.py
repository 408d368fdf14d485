from pathlib import Path

import jax
import jax_model
import jax_runner
import numpy as np
import padplan
import pytest
from jax_runner import Request, Runner
from padplan.jax import CompileError, CountCompiles, ForbidCompile
from support import ROOT

TRACE = ROOT / "examples/requests.csv"
SETTINGS = {"max_num_seqs": 8, "max_num_batched_tokens": 64, "max_model_len": 4096}


@pytest.fixture
def plan(tmp_path):
    padplan.Plan(padplan.Settings("tpu", **SETTINGS), stock=True).save(tmp_path / "plan.yaml")
    return padplan.Plan.load(tmp_path / "plan.yaml")


@pytest.fixture
def runner(plan):
    return Runner(plan, jax_model.random_weights(16, layers=2))


@pytest.fixture
def traffic(plan):
    steps = list(padplan.Replay(TRACE, plan.settings, row_count=60))
    return list(jax_runner.batches(steps, 10_000))


def serve(runner, traffic):
    for batch in traffic:
        runner.serve(batch)


def test_nothing_compiles_after_warm_up(runner, traffic):
    with CountCompiles() as compiles:
        assert runner.profile_run() > 0
        runner.warm_up()
    assert compiles.count == runner.plan.graphs == 3
    used = {runner.plan.lookup("tokens", jax_runner.size_of(batch)) for batch in traffic}
    assert used == {16, 32, 64}
    with ForbidCompile(), runner.guard.strict():
        serve(runner, traffic)
    assert runner.guard.misses()["total"] == 0


def test_a_cold_rung_compiles_and_the_guard_sees_it(runner, traffic):
    runner.profile_run()
    runner.warm_up(leave_cold=[32])
    with pytest.raises(padplan.ColdShapeError, match="bucket 32"), runner.guard.strict():
        serve(runner, traffic)
    with pytest.raises(CompileError), ForbidCompile():
        serve(runner, traffic)
    with CountCompiles() as compiles:
        serve(runner, traffic)
    assert compiles.count == 1
    assert all(16 < miss["shape"] <= 32 for miss in runner.guard.misses()["listed"])


def test_outputs_agree_with_and_without_padding(runner):
    first, second = list(range(1, 25)), list(range(100, 105))
    # In chunks, so that the second step reads what the first, and its padding, left in the cache.
    runner.serve([Request(first[:22], 0), Request(second[:4], 0)])
    padded = runner.serve([Request(first[22:], 22), Request(second[4:], 4)])

    cache = jax_model.empty_cache(runner.weights, 2)
    inputs = np.array(first + second), np.array([24, 5]), np.array([0, 0])
    unpadded, _ = jax.jit(jax_model.forward)(runner.weights, cache, *inputs)
    np.testing.assert_allclose(padded, unpadded, atol=1e-5)
    without_context = runner.serve([Request(first[22:], 0), Request(second[4:], 0)])
    assert np.abs(without_context - padded).max() > 1e-2


def test_the_loop_closes(plan, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax_runner, "TIMED_RUNS", 3)
    Path("trace.csv").write_text("".join(TRACE.read_text().splitlines(keepends=True)[:100]))
    common = ["plan.yaml", "--trace", "trace.csv", "--width", "16", "--steps", "50"]
    jax_runner.main(["compare", *common])
    rows = [line[24:].split() for line in capsys.readouterr().out.splitlines()[3:]]
    results = [jax_runner.Result(*map(float, row[:8])) for row in rows]
    assert [result.late_compiles for result in results] == [0] * 4
    assert results[0].graphs == plan.graphs > results[3].graphs
