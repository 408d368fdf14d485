"""Times the module's other calls, on small and large generated inputs.

maturin develop --release && python benches/python_calls.py
"""

import array
import logging
import os
import pickle
import tempfile
import timeit
from collections.abc import Callable

import padplan
from commands import write_requests


def calls(length: int, requests: int, rows: int) -> dict[str, Callable[[], object]]:
    write_requests(requests)
    settings = padplan.Settings("gaudi", max_model_len=length, num_blocks=16384)
    env = {"VLLM_BUCKETING_STRATEGY": "lin", "VLLM_DECODE_BLOCK_BUCKET_MAX": "16384"}
    linear = padplan.Settings(base=settings, env=env)
    plan, workload = padplan.Plan(linear), padplan.Workload("requests.csv", settings=settings)
    plan.save("plan.yaml")
    recorder, timeline, profiler = (
        padplan.Recorder(plan),
        padplan.Timeline(),
        padplan.PhasedProfiler({}),
    )
    buffer, prompts = array.array("i", [0]) * (rows * 128), [[7] * 100] * (rows // 2)
    scheduled = [(1200, 1, 0)] * rows
    step = padplan.Composition(scheduled)

    def span() -> None:
        with timeline.span("step"):
            pass

    def pad_in_python() -> None:
        padded = [row + [0] * (128 - len(row)) for row in prompts] + [[0] * 128] * (rows // 2)
        buffer[:] = array.array("i", [token for row in padded for token in row])

    return {
        "Plan, lin": lambda: padplan.Plan(linear),
        "Plan.check": plan.check,
        "Plan.export": lambda: plan.export("buckets.txt"),
        "Plan.save": lambda: plan.save("plan.yaml"),
        "Plan.load": lambda: padplan.Plan.load("plan.yaml"),
        "pickle and unpickle": lambda: pickle.loads(pickle.dumps(plan)),
        "Workload": lambda: padplan.Workload("requests.csv", settings=settings),
        "fit": lambda: padplan.fit(settings, workload, max_graphs=200),
        "score": lambda: padplan.score(plan, workload),
        "pad_rows": lambda: padplan.pad_rows(buffer, prompts, rows, 128),
        "the same with Python lists": pad_in_python,
        "Composition": lambda: padplan.Composition(scheduled),
        "PhasedProfiler.step": lambda: profiler.step(step),
        "Recorder.record": lambda: recorder.record("decode", (11, 1, 301)),
        "Timeline.span": span,
    }


def microseconds(call: Callable[[], object]) -> float:
    count, seconds = timeit.Timer(call).autorange()
    return 1e6 * seconds / count


def main() -> None:
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        small, large = (
            {name: microseconds(call) for name, call in calls(*size).items()}
            for size in [(16384, 10_000, 8), (1_048_576, 1_000_000, 256)]
        )
    print("| Call | Small, us | Large, us |\n|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:,.2f} | {large[name]:,.2f} |")


if __name__ == "__main__":
    main()
