import pickle

import numpy as np
import padplan
import pytest
from padplan import Ladder, tpu
from support import golden, raised


def cases(function):
    found = [case for case in golden("ladders") if case["fn"] == function]
    assert found
    return found


@pytest.mark.parametrize("name", tpu.__all__)
def test_tpu_functions_equal_the_runners(name):
    for case in cases(name):
        if raised(case["want"]) or case["want"] == []:
            with pytest.raises(padplan.PadplanError):
                getattr(tpu, name)(*case["args"])
        else:
            assert getattr(tpu, name)(*case["args"]) == case["want"], case


def test_tpu_functions_take_the_runners_keywords():
    assert tpu.get_token_paddings(min_token_size=16, max_token_size=40, padding_gap=0)[-1] == 64
    assert tpu.get_req_paddings(min_req_size=8, max_req_size=20) == [8, 16, 20]
    assert tpu.get_padded_token_len(paddings=(16, 32), x=np.int32(17)) == 32
    assert tpu.get_padded_num_reqs_with_upper_limit(x=9, upper_limit=12) == 12


@pytest.mark.parametrize("rule", ["linear", "exponential", "padding_aware"])
def test_stock_rules_equal_the_runners(rule):
    for case in cases(rule):
        if case["want"] and not raised(case["want"]):
            options = {key: case[key] for key in case if key == "contiguous_pa"}
            ladder = getattr(Ladder, rule)(*case["args"], **options, stock=True)
            assert ladder.sizes == sorted(set(case["want"])), case


def test_rules_reach_their_maximum():
    assert Ladder.linear(1, 32, 100).sizes[-2:] == [96, 100]
    assert Ladder.tokens(16, 100, gap=32).sizes == [16, 32, 64, 96, 128]
    assert Ladder.requests(8, 20).sizes == [8, 16, 20]


def test_pad_gives_the_smallest_rung_that_holds_the_size():
    ladder = Ladder(iter([1024, 16, 300, 16]))
    for size in [*range(1030), np.int64(17), 2**63, 10**30]:
        assert ladder.pad(size) == next((rung for rung in (16, 300, 1024) if rung >= size), None)


def test_a_ladder_is_a_value():
    ladder = Ladder(np.array([32, 16]))
    assert (list(ladder), len(ladder), repr(ladder)) == ([16, 32], 2, "Ladder([16, 32])")
    assert [size in ladder for size in (16, 17, -1, "16")] == [True, False, False, False]
    assert {pickle.loads(pickle.dumps(ladder))} == {Ladder([16, 32])}
    assert ladder != [16, 32]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: Ladder([]), padplan.SettingError),
        (lambda: Ladder([-1]), padplan.SettingError),
        (lambda: Ladder([1.5]), TypeError),
        (lambda: Ladder([2**40]), padplan.LimitError),
        (lambda: Ladder([16]).pad(-1), padplan.SettingError),
        (lambda: Ladder([16]).pad(-(10**30)), padplan.SettingError),
        (lambda: Ladder.linear(1, 0, 8), padplan.SettingError),
        (lambda: Ladder.linear(1, 1, 2**31 - 1), padplan.LimitError),
    ],
)
def test_bad_input_raises(call, error):
    with pytest.raises(error):
        call()
