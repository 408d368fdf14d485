import json
import subprocess
import sys

import padplan
import pytest
from padplan import Cost, Plan, Recorder, Settings
from support import ROOT

TRACE = ROOT / "examples/requests.csv"
ENGINE = {"max_num_seqs": 32, "max_num_batched_tokens": 512, "max_model_len": 4096}


def recording(plan, phase, shapes):
    recorder = Recorder(plan)
    for shape in shapes * 100:
        recorder.record(phase, shape)
    return recorder


def test_a_fit_equals_the_commands(tmp_path):
    flags = "--runner vllm --max-graphs 9 --hedge 0.1 -o plan.yaml --summary summary.json"
    command = [sys.executable, "-m", "padplan", "fit", *flags.split(), "--workload", TRACE]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    fitted = padplan.fit(Settings("vllm"), TRACE, max_graphs=9, hedge=0.1)
    assert fitted.plan.to_yaml() == (tmp_path / "plan.yaml").read_text()
    assert fitted.summary == json.loads((tmp_path / "summary.json").read_text())


@pytest.mark.parametrize(
    ("runner", "phase", "shape"),
    [
        ("gaudi", "decode", (5, 1, 96)),
        ("gaudi", "prompt", (1, 384, 5)),
        ("tpu", "tokens", 48),
        ("vllm", "tokens", 21),
        ("sglang", "decode", 21),
        ("sglang", "prefill", 100),
        ("custom", "frames", 21),
    ],
)
def test_fit_reads_what_the_recorder_saves(runner, phase, shape, tmp_path):
    axes = {"frames": [8, 16, 32, 64]} if runner == "custom" else None
    plan = Plan(Settings(runner, axes=axes, num_blocks=256, **ENGINE))
    recording(plan, phase, [shape]).save(tmp_path / "shapes.json")
    fitted = padplan.fit(plan.settings, [tmp_path / "shapes.json"], hedge=0, align=1)
    assert fitted.plan.lookup(phase, shape) == shape != plan.lookup(phase, shape)
    assert fitted.summary["trial"]["held_out"]


def test_score_counts_waste_by_the_cost_that_is_given(tmp_path):
    plan = Plan(Settings(axes={"tokens": [10, 40]}))
    workload = recording(plan, "tokens", [10, 20, 50]).workload()
    score = padplan.score(plan, workload)
    assert (score["waste"], score["missed_steps"]) == (pytest.approx(20 / 30), 100)
    assert [(used["bucket"], used["steps"]) for used in score["usage"]] == [(10, 100), (40, 100)]
    (tmp_path / "costs.csv").write_text("tokens,ms\n10,1\n20,4\n40,5\n")
    for cost in (Cost(tmp_path / "costs.csv"), Cost({10: 1, 20: 4, 40: 5})):
        assert padplan.score(plan, workload, cost=cost)["waste"] == pytest.approx(1 / 5)


def test_each_budget_holds():
    settings = Settings("vllm")
    workload = padplan.Workload(TRACE, settings=settings, row_count=300)
    assert padplan.fit(settings, workload, max_warmup=60, per_graph=10).plan.graphs == 6
    assert padplan.fit(settings, workload, max_waste=0.05).summary["waste"] <= 0.05
    assert padplan.fit(settings, max_graphs=4).summary["trial"] is None
    points = padplan.curve(settings, workload)["points"]
    assert points[0]["waste"] > points[-1]["waste"]


@pytest.mark.parametrize(
    ("budget", "error", "cause"),
    [
        ({"max_graphs": 0}, padplan.BudgetError, "smallest that works"),
        ({"max_warmup": 60}, padplan.SettingError, "per_graph"),
        ({"max_graphs": 9, "max_waste": 0.1}, padplan.SettingError, "only one"),
    ],
)
def test_a_bad_budget_is_refused(budget, error, cause):
    with pytest.raises(error, match=cause):
        padplan.fit(Settings("vllm"), **budget)
