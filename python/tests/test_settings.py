import pickle

import padplan
import pytest
from padplan import Settings


def test_stronger_sources_win(tmp_path, monkeypatch):
    config, script = tmp_path / "config.yaml", tmp_path / "launch.sh"
    config.write_text("runner: gaudi\nengine: {max_num_seqs: 8, block_size: 64, num_blocks: 9}")
    script.write_text("vllm serve model --block-size 128 --max-num-seqs 16", encoding="utf-16")
    monkeypatch.setenv("VLLM_BUCKETING_STRATEGY", "lin")
    monkeypatch.setenv("VLLM_PROMPT_BS_BUCKET_MAX", "2")
    settings = Settings(
        config=config, env_files=[script], env={"VLLM_PROMPT_BS_BUCKET_MAX": 4}, max_num_seqs=32
    )
    assert settings.to_dict() == {
        "runner": "gaudi",
        "engine": {"max_num_seqs": 32, "block_size": 128, "num_blocks": 9},
        "env": {"VLLM_BUCKETING_STRATEGY": "lin", "VLLM_PROMPT_BS_BUCKET_MAX": "4"},
    }
    assert settings.sources["block_size"] == f"{script}:1"


def test_engine_keys_take_python_values():
    base = Settings(
        "tpu", compilation_sizes=(96, 640), enable_prefix_caching=False, block_size=None
    )
    changed = Settings(base=base, max_model_len=4096)
    assert changed.to_dict()["engine"] == {
        "compilation_sizes": [96, 640],
        "prefix_caching": False,
        "max_model_len": 4096,
    }
    assert pickle.loads(pickle.dumps(changed)) == changed != base


def test_a_stray_variable_warns():
    with pytest.warns(padplan.PadplanWarning, match="HOME is not a bucket variable"):
        Settings("gaudi", env={"HOME": "/"})


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"runner": "npu"}, padplan.SettingError, "npu"),
        ({"max_num_seq": 4}, padplan.SettingError, "did you mean max_num_seqs"),
        ({"max_num_seqs": -4}, padplan.SettingError, "-4"),
        ({"axes": {"tokens": []}}, padplan.SettingError, "at least one rung"),
        ({"config": "missing.yaml"}, FileNotFoundError, "missing.yaml"),
        ({"config": __file__}, padplan.InputError, "test_settings.py"),
    ],
)
def test_bad_settings_name_the_cause(arguments, error, cause):
    with pytest.raises(error, match=cause):
        Settings(**arguments)


def test_the_bucket_file_is_found_beside_its_script(tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("docker run -e VLLM_BUCKETING_FROM_FILE=/in/container/b.txt image")
    arguments = {"env_files": [script], "max_model_len": 4096, "num_blocks": 64}
    with pytest.raises(padplan.SettingError, match=r"/in/container/b\.txt, which is not here"):
        Settings("gaudi", **arguments)

    (tmp_path / "b.txt").write_text("(1, 256, 0)\n(4, 1, 16)\n")
    with pytest.warns(padplan.PadplanWarning, match=r"reading .*b\.txt for /in/container"):
        settings = Settings("gaudi", **arguments)
    assert padplan.Plan(settings, stock=True).buckets("decode") == [(4, 1, 16)]
