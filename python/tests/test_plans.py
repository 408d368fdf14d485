import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import padplan
import pytest
from padplan import Guard, Plan, Recorder, Settings, Workload

GAUDI = {"max_model_len": 8192, "num_blocks": 4096, "max_num_batched_tokens": 2048}
GAP = (1, 1665, 49)


@pytest.fixture
def gaudi():
    return Plan(Settings("gaudi", **GAUDI))


@pytest.fixture
def custom():
    return Plan(Settings("custom", axes={"tokens": {"rule": "tokens", "min": 16, "max": 64}}))


def test_lookup_equals_a_scan(gaudi):
    for phase in gaudi.phases:
        buckets = gaudi.buckets(phase)
        for shape in np.random.default_rng(1).integers(1, [3, 2200, 70], size=(300, 3)):
            shape = shape if phase == "prompt" else shape[[2, 0, 1]]
            covering = (bucket for bucket in buckets if (bucket >= shape).all())
            found = {gaudi.lookup(phase, form) for form in (shape, tuple(shape), shape.tolist())}
            assert found == {next(covering, None)}


def test_lookup_gives_a_number_on_one_axis(custom):
    sizes = (17, np.int32(64), 65, 10**30)
    assert [custom.lookup("tokens", size) for size in sizes] == [32, 64, None, None]
    assert custom.fallback("tokens", 65) == 65


@pytest.mark.parametrize(
    ("phase", "shape", "cause"),
    [
        ("tokens", 4, "prompt, decode"),
        ("prompt", 4, "batch,query,blocks"),
        ("prompt", (1, -4, 0), "negative"),
        ("prompt", (1, 4), "length 3"),
    ],
)
def test_a_mistake_is_no_miss(gaudi, phase, shape, cause):
    with pytest.raises(ValueError, match=cause):
        gaudi.lookup(phase, shape)


def test_check_finds_the_gap_that_mending_closes(gaudi):
    stock = Plan(gaudi.settings, stock=True)
    assert (stock.stock, stock.lookup("prompt", GAP)) == (True, None)
    gap = stock.check()["gaps"][0]
    assert stock.lookup(gap["phase"], gap["shape"]) is None
    assert (stock.check()["passed"], gaudi.check()["passed"]) == (False, True)
    assert stock.mended() == gaudi != stock
    assert "raised" in {change["change"] for change in gaudi.changes_from(stock)}
    assert not stock.peaks_above(stock)
    assert gaudi.peaks_above(stock)[0].shape == (1, 2048, 51)
    longer = gaudi.with_settings(Settings(base=gaudi.settings, max_model_len=16384))
    assert not longer.check()["covered"]


@pytest.mark.parametrize(("name", "start"), [("plan.yaml", "format: 1"), ("plan.json", "{")])
def test_plans_are_saved_and_pickled(gaudi, custom, tmp_path, name, start):
    for plan in (gaudi, custom, Plan(gaudi.settings, stock=True)):
        plan.save(tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)
        assert Plan.load(tmp_path / name) == pickle.loads(pickle.dumps(plan)) == plan
    assert pickle.loads(pickle.dumps(custom.settings)) == custom.settings


def test_a_bad_plan_file_is_named(tmp_path):
    (tmp_path / "plan.yaml").write_text("format: 99\n")
    with pytest.raises(padplan.InputError, match=r"plan\.yaml.*format 99"):
        Plan.load(tmp_path / "plan.yaml")


def test_an_export_gives_the_plan_back(gaudi, tmp_path):
    export = gaudi.export(tmp_path / "buckets.txt")
    (tmp_path / "buckets.txt").write_text(export["file"])
    loaded = Plan(Settings("gaudi", env=export["env"], **GAUDI), stock=True)
    assert all(loaded.buckets(phase) == gaudi.buckets(phase) for phase in gaudi.phases)
    assert "export VLLM_BUCKETING_FROM_FILE=" in export["shell"]


def test_own_buckets_are_checked(custom):
    assert not Plan.from_buckets(custom.settings, {"tokens": [48]}).check()["covered"]


def test_a_misspelt_variable_warns():
    settings = Settings("gaudi", env={"VLLM_PROMPT_BS_BUCKET_MAXX": 4}, **GAUDI)
    assert "unknown" in {verdict["verdict"] for verdict in settings.verdicts()}
    with pytest.warns(padplan.PadplanWarning, match=r"MAXX.*BUCKET_MAX"):
        Plan(settings)


def test_a_long_call_lets_other_threads_run(tmp_path):
    settings = Settings(axes={"tokens": {"rule": "linear", "min": 1, "step": 1, "max": 200_000}})
    plan, go, order = Plan(settings), threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and order.append("other"))
    other.start()
    interval = sys.getswitchinterval()
    # Now the other thread runs only if this one gives up the lock.
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(100):
            if not order:
                plan.to_yaml()
        order.append("done")
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert order == ["other", "done"]


def test_the_guard_warms_each_step_of_the_plan(gaudi):
    guard, steps = Guard(gaudi, strict=True), []
    guard.warm_up(steps.append)
    assert [step.shape for step in steps] == [step.shape for step in gaudi.warmup()]
    assert (len(steps), guard.cold()) == (gaudi.graphs, [])
    assert steps[0].dummy_requests()[0]["count"] == steps[0].shape[0]
    assert guard.admit("prompt", GAP) == gaudi.lookup("prompt", GAP)
    with pytest.raises(padplan.ColdShapeError, match="no bucket"):
        guard.admit("prompt", (1, 9000, 0))


def test_the_guard_is_strict_only_in_its_block(custom):
    guard = Guard(custom)
    guard.mark_warm("tokens", 16)
    with pytest.raises(padplan.ColdShapeError, match="bucket 32"), guard.strict():
        guard.admit("tokens", 20)
    with ThreadPoolExecutor(4) as threads:
        ran = list(threads.map(lambda size: guard.admit("tokens", size), [3, 20, 99] * 50))
    assert ran == [16, 32, 99] * 50
    listed = [{"phase": "tokens", "shape": size, "count": n} for size, n in [(20, 51), (99, 50)]]
    assert guard.misses() == {"total": 101, "listed": listed}


def test_a_recording_is_a_workload(gaudi, tmp_path):
    recorder = Recorder(gaudi)
    for shape in [(3, 1, 40), (3, 1, 40), (4, 1, 50)]:
        recorder.record("decode", shape)
    recorder.save(tmp_path / "shapes.json")
    saved = Workload(tmp_path / "shapes.json", settings=gaudi.settings)
    assert saved.counts("decode") == {(3, 1, 40): 2, (4, 1, 50): 1}


def test_a_full_recorder_warns_and_keeps_every_count(custom):
    recorder = Recorder(custom, capacity=8)
    for size in range(1, 65):
        recorder.record("tokens", size)
    with pytest.warns(padplan.PadplanWarning, match=f"{recorder.rounded} of 64 shapes"):
        assert sum(recorder.workload().counts("tokens").values()) == 64
