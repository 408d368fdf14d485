from collections import Counter

import padplan
import pytest
from padplan import Replay, Settings, Workload
from support import ROOT

TRACE = ROOT / "examples/requests.csv"


def test_replay_chunks_a_long_prompt_and_logs_what_it_drops(tmp_path, caplog):
    trace = tmp_path / "trace.csv"
    trace.write_text("time_ms,input_tokens,output_tokens\n0,3000,2\n1,9000,1\n")
    replay = Replay(trace, Settings(max_model_len=4096, max_num_batched_tokens=2048))
    assert caplog.messages == replay.notes
    assert any("trace.csv" in note and "4096" in note for note in replay.notes)
    steps = [(step.tokens, step.prefills, step.decode_blocks) for step in replay]
    assert steps == [(2048, [(2048, 0)], 0), (952, [(952, 2048)], 0), (1, [], 24)]


def test_a_workload_counts_the_replayed_steps_and_can_be_saved(tmp_path):
    workload = Workload(TRACE, settings=Settings(), row_count=50)
    tokens = Counter(step.tokens for step in Replay(TRACE, Settings(), row_count=50))
    assert workload.counts("tokens") == tokens
    assert "requests.csv" in workload.notes[0]
    workload.save(tmp_path / "saved.json")
    twice = Workload(tmp_path, settings=Settings()) + workload
    assert twice.series == workload.series
    assert twice.counts("tokens") == tokens + tokens


def test_bad_workloads_name_the_cause(tmp_path):
    (tmp_path / "sizes.csv").write_text("size,count\n8,1\nmany,2\n9,1\n")
    with pytest.raises(padplan.InputError, match=r"sizes\.csv: line 3"):
        Workload(tmp_path / "sizes.csv", settings=Settings())
    with pytest.raises(padplan.SettingError, match="rat"):
        Workload(TRACE, settings=Settings(), rat=3)
