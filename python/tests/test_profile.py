import json

import padplan
import pytest
from padplan import profile
from support import ROOT

LAYERS = ROOT / "tests/data/golden/layerwise"


def test_layers_prints_as_vllm_does():
    table = profile.layers(LAYERS / "dense.json", "decode_1", table="model")
    assert str(table) == (LAYERS / "dense.decode_1.model.txt").read_text(encoding="utf-8")
    outermost = profile.layers(LAYERS / "dense.json", "prefill", depth=0)
    assert {row["depth"] for row in outermost.rows} == {0}
    with pytest.raises(padplan.PadplanError, match="decode_2"):
        profile.layers(LAYERS / "dense.json", "decode_9")


def test_a_timeline_merges_with_a_pytorch_trace(tmp_path):
    host, torch, merged = (tmp_path / name for name in ("host.json", "torch.json", "merged.json"))
    timeline = padplan.Timeline()
    with timeline.span("step"):
        pass
    timeline.save(host)
    base = timeline.to_dict()["traceEvents"][-1]["ts"] - 250
    kernel = {"ph": "X", "name": "matmul", "pid": 1, "tid": 1, "ts": 5, "dur": 1}
    torch.write_text(json.dumps({"baseTimeNanoseconds": base * 1000, "traceEvents": [kernel]}))

    assert profile.merge(host, torch, merged)["torch_events"] == 1
    whole = merged.read_text()
    spans = [event for event in json.loads(whole)["traceEvents"] if event["ph"] == "X"]
    assert {span["name"]: span["ts"] for span in spans} == {"matmul": 5, "step": 250}

    torch.write_text('{"traceEvents": [{"ph"')
    with pytest.raises(padplan.InputError, match=r"torch\.json"):
        profile.merge(host, torch, merged)
    assert merged.read_text() == whole


def test_config_follows_its_switches():
    def plugins(**switches):
        return {plugin["name"]: plugin for plugin in profile.config(**switches)["Plugins"]}

    assert not plugins()["HwTrace"]["enable"]
    assert plugins(hardware_trace=True)["HwTrace"]["enable"]
    assert plugins(api_groups=["hccl"])["HostProfiler"]["values"]["api_group"]["HCCL"]["value"]
    assert profile.variables("/p.json", "/traces")["HABANA_PROF_CONFIG"] == "/p.json"


def test_shapes_follow_the_cost_and_make_a_table_that_fit_reads(tmp_path):
    plan = padplan.Plan(padplan.Settings("tpu", max_num_batched_tokens=256))
    (tmp_path / "sizes.csv").write_text("size,count\n20,900\n100,1\n999,7\n")
    with pytest.warns(padplan.PadplanWarning, match="7 steps have no bucket"):
        costliest = profile.shapes(plan, tmp_path / "sizes.csv")[0]
    assert (costliest["shape"], costliest["reasons"], costliest["steps"]) == (32, ["cost"], 900)
    assert profile.shapes(plan)[0]["reasons"] == ["peak_memory"]

    (tmp_path / "costs.csv").write_text(profile.cost_table(plan).replace(",\n", ",1.5\n"))
    cost = padplan.Cost(tmp_path / "costs.csv")
    assert padplan.score(plan, tmp_path / "sizes.csv", cost=cost)["cost"] == 901 * 1.5
