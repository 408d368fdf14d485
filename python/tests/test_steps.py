import array
import gzip
import json
import logging
import time

import numpy as np
import padplan
import pytest
from padplan import Composition, PhasedProfiler
from support import golden, raised

STEPS = "PHASED_PROFILER_NUM_STEPS_TO_PROFILE_FOR"


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_padding_fills_the_front_of_the_buffer(dtype):
    rows = [[1, 2], np.arange(3, 7, dtype=dtype)[::2], np.array([7], dtype=np.int16), range(0)]
    out = np.full(12, 99, dtype=dtype)
    padplan.pad_tokens(out, rows, 6, filler=8)
    assert out.tolist() == [1, 2, 3, 5, 7, 8] + [99] * 6
    padplan.pad_rows(out, rows, 5, 2)
    assert out.tolist() == [1, 2, 3, 5, 7, 0, 0, 0, 0, 0, 99, 99]


def test_padding_takes_a_matrix_or_an_array():
    matrix, flat = np.ones((3, 2), dtype=np.int32), array.array("q", [1, 1])
    padplan.pad_rows(matrix, [[5]], 2, 2, filler=-1)
    padplan.pad_tokens(flat, [[-5]], 2)
    assert (matrix.tolist(), flat.tolist()) == ([[5, -1], [-1, -1], [1, 1]], [-5, 0])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda out: padplan.pad_tokens(out, [[1, 2, 3]], 2), padplan.PaddingError),
        (lambda out: padplan.pad_tokens(out, [[1]], 10**12), padplan.PaddingError),
        (lambda out: padplan.pad_rows(out, [[1], [2]], 1, 4), padplan.PaddingError),
        (lambda out: padplan.pad_rows(out.reshape(2, 4), [[1]], 2, 2), padplan.PaddingError),
        (lambda out: padplan.pad_tokens(out, [[1, 2**31]], 4), OverflowError),
        (lambda out: padplan.pad_tokens(out, [[1, 2.5]], 4), TypeError),
        (lambda out: padplan.pad_tokens(out[::2], [[1]], 4), TypeError),
        (lambda out: padplan.pad_tokens(out.view(np.float32), [[1]], 4), TypeError),
    ],
)
def test_a_refused_batch_leaves_the_buffer_alone(call, error):
    out = np.full(8, 7, dtype=np.int32)
    with pytest.raises(error):
        call(out)
    assert out.tolist() == [7] * 8


def test_filler_rows_are_one_object():
    filler = [0, 0]
    padded = padplan.with_filler_rows([[1, 2]], 3, filler)
    assert padded == [[1, 2], [0, 0], [0, 0]]
    assert padded[1] is padded[2] is filler


@pytest.mark.parametrize("rules", ["0.11.1", "0.32.0"])
def test_phases_equal_the_runners(rules):
    for case in golden("phases"):
        want = case["want"][rules]
        if case["kind"] == "batch":
            found = Composition(case["requests"], rules=rules).to_dict()
            assert found.items() >= ({"phase": None} if raised(want) else want).items()
        elif case["env"].get(STEPS) != "0":
            profiler = PhasedProfiler(case["env"])
            actions = [profiler.step(Composition(step, rules=rules)) for step in case["steps"]]
            found = [(step, *action) for step, action in enumerate(actions) if action]
            assert found == [(event["step"], event["event"], event["phase"]) for event in want]


def test_a_composition_names_its_counts():
    step = Composition([(3, 95, 0), (400, 4, 3)])
    assert (step.tokens, step.prefill_tokens, step.decode_tokens) == (99, 95, 4)
    assert (step.requests, step.min_kv_len, step.phase) == (2, 3, "PREFILL_HEAVY")


def test_the_profiler_reads_the_environment_by_default(monkeypatch):
    monkeypatch.setenv(STEPS, "0")
    with pytest.raises(padplan.SettingError, match=STEPS):
        PhasedProfiler()
    profiler = PhasedProfiler({STEPS: 2})
    profiler.step(Composition([(0, 8, 0)]))
    assert (profiler.current, profiler.finish()) == ("prefill_only", "prefill_only")
    assert profiler.current is None


def test_the_latency_tracker_times_and_logs(caplog):
    with caplog.at_level(logging.DEBUG, "padplan"), padplan.LatencyTracker("load") as tracker:
        time.sleep(0.005)
    elapsed = tracker.elapsed
    assert tracker.elapsed == elapsed >= 0.005
    assert caplog.messages == [f"Latency for 'load': {elapsed:.3f} seconds"]


def test_a_timeline_keeps_spans_that_end_in_an_error(tmp_path):
    timeline = padplan.Timeline("server")
    timeline.counter("batch", real=3)
    with pytest.raises(KeyError), timeline.span("step", track="engine", tokens=3, kind="decode"):
        raise KeyError
    timeline.save(tmp_path / "trace.json.gz")
    trace = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))
    assert trace == timeline.to_dict()
    assert [(event["ph"], event["args"]) for event in trace["traceEvents"][2:]] == [
        ("C", {"real": 3}),
        ("M", {"name": "engine"}),
        ("X", {"tokens": 3, "kind": "decode"}),
    ]
    with pytest.raises(FileNotFoundError, match="nowhere"):
        timeline.save(tmp_path / "nowhere" / "trace.json")
