"""Times each command on generated inputs of the usual size and of ten times that.

    cargo build --release && python3 benches/commands.py [target/release/padplan]

Where a command reads a file, the baseline is the time that Python takes only to parse that file.
With PADPLAN_DATA set, the public azure_conv log is timed too.
"""

import csv
import gzip
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

RUNS = 5
Baseline = Callable[[], object] | None
Job = tuple[str, str, Baseline]


def read_csv(name: str) -> Baseline:
    def read() -> int:
        with open(name, newline="") as file:
            return sum(1 for _ in csv.reader(file))

    return read


def read_json(name: str) -> Baseline:
    return lambda: json.loads(Path(name).read_text())


def rewrite_json(name: str) -> Baseline:
    return lambda: Path("baseline.json").write_text(json.dumps(json.loads(Path(name).read_text())))


def write_requests(count: int) -> None:
    dice, clock = random.Random(count), 0.0
    with open("requests.csv", "w") as file:
        file.write("time_ms,input_tokens,output_tokens\n")
        for _ in range(count):
            clock += dice.expovariate(1 / 120)
            lengths = (min(12000, int(dice.lognormvariate(6.5, 1))), int(dice.expovariate(1 / 150)))
            file.write(f"{clock:.0f},{lengths[0] + 1},{lengths[1] + 1}\n")


def write_profiles(events: int) -> None:
    span = {"ph": "X", "name": "aten::mm", "pid": 1, "tid": 1, "dur": 3.5, "args": {"id": 7}}
    spans = [span | {"ts": 1000.125 + index} for index in range(events)]
    Path("torch.json").write_text(json.dumps({"baseTimeNanoseconds": 10**18, "traceEvents": spans}))
    Path("host.json").write_text(json.dumps([span | {"ts": 10**15 + 2000}]))
    entry = {"name": "Linear", "cuda_time_us": 12.5, "pct_cuda_time": 0.25, "invocations": 3}
    rows = [{"entry": entry, "children": []}] * (events // 10)
    Path("layers.json").write_text(json.dumps({"prefill": {"summary_stats": rows}}))


def generated(scale: int) -> Iterator[Job]:
    """A million requests, a million tokens of context and 100,000 buckets at scale 10."""
    write_requests(100_000 * scale)
    write_profiles(100_000 * scale)
    gaudi = f"--runner gaudi --max-model-len {104_858 * scale} --num-blocks 16384"
    steps, plan = read_csv("steps.csv"), read_json("lin.json")
    linear = f"{gaudi} -e VLLM_BUCKETING_STRATEGY=lin -e VLLM_DECODE_BLOCK_BUCKET_MAX=16384"
    yield "ladder", f"ladder linear --min 1 --step 1 --max {10_000 * scale}", None
    yield "plan, exp", f"plan {gaudi} -o exp.yaml", None
    yield "plan, lin, JSON", f"plan {linear} -o lin.json", rewrite_json("lin.json")
    yield "plan, lin, YAML", f"plan {linear} -o lin.yaml", rewrite_json("lin.json")
    yield "check, exp", "check exp.yaml", None
    yield "check, lin", "check lin.yaml", plan
    yield "lookup, lin", "lookup lin.json prompt 1,412,7", plan
    yield "export, lin", "export lin.yaml -o buckets.txt", plan
    yield "warmup, lin", "warmup lin.yaml", plan
    yield "replay", f"replay requests.csv {gaudi} -o steps.csv", steps
    yield "histogram", "histogram --workload steps.csv -o traffic.json", steps
    yield "fit, gaudi", f"fit {gaudi} --workload steps.csv --max-graphs 200 -o fitted.yaml", steps
    contiguous = f"{gaudi} -e VLLM_CONTIGUOUS_PA=1 --max-graphs 200"
    yield "fit, gaudi, contiguous", f"fit {contiguous} --workload steps.csv", steps
    yield "fit, gaudi, no workload", f"fit {gaudi} --max-graphs 200", None
    yield "fit, tpu", "fit --runner tpu --workload steps.csv", steps
    yield "fit, vllm", "fit --runner vllm --workload steps.csv", steps
    yield "fit, sglang", "fit --runner sglang --workload steps.csv", steps
    yield "score", "score fitted.yaml --workload steps.csv --no-curve", steps
    yield "curve, gaudi", "curve fitted.yaml --workload steps.csv", steps
    yield "report, gaudi", "report fitted.yaml --workload steps.csv -o report.html", steps
    yield "profile shapes", "profile shapes fitted.yaml --workload steps.csv", steps
    merge = "profile merge --host host.json --torch torch.json -o merged.json"
    yield "profile merge", merge, rewrite_json("torch.json")
    layers = "profile layers --json-trace layers.json --phase prefill"
    yield "profile layers", layers, read_json("layers.json")
    yield "profile config", "profile config -o profiler.json", None


def public(data: Path) -> Iterator[Job]:
    log = data / "steps/long/azure_conv.steps.csv.gz"
    Path("azure_conv.csv").write_bytes(gzip.decompress(log.read_bytes()))
    engine = "--max-model-len 16384 --num-blocks 8193 --no-prefix-caching"
    trace, steps = shlex.quote(str(data / "traces/azure_conv.csv")), read_csv("azure_conv.csv")
    yield "replay", f"replay {trace} {engine} -o replayed.csv", steps
    for runner, budget in (("gaudi", ""), ("gaudi", "--max-graphs 38"), ("tpu", ""), ("vllm", "")):
        command = f"fit --runner {runner} {engine} {budget} --workload azure_conv.csv"
        yield f"fit, {runner} {budget}", command, steps


def fastest(work: Callable[[], object]) -> float:
    """Up to RUNS times, and fewer once that takes seconds."""
    times: list[float] = []
    while len(times) < RUNS and sum(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def report(program: Path, title: str, jobs: Iterator[Job]) -> None:
    print(f"\n{title}\n\n| Command | ms | MB | Baseline ms | Ratio |\n|---|---|---|---|---|")
    for name, args, baseline in jobs:
        # GNU time, because a child of this process would count this process's memory as its own.
        command = ["time", "-f", "%M", "-o", "peak", str(program), *shlex.split(args)]

        def run(command: list[str] = command) -> None:
            done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            if done.returncode:
                sys.exit(f"{shlex.join(command)}\n{done.stderr.decode()}")

        ours, megabytes = fastest(run), int(Path("peak").read_text()) / 1024
        theirs = fastest(baseline) if baseline else 0
        compared = f"{1000 * theirs:.0f} | {ours / theirs:.2f}" if theirs else " | "
        print(f"| {name} | {1000 * ours:.0f} | {megabytes:.0f} | {compared} |", flush=True)


def main() -> None:
    program = Path(sys.argv[1] if len(sys.argv) > 1 else "target/release/padplan").resolve()
    data = Path(folder).resolve() if (folder := os.environ.get("PADPLAN_DATA")) else None
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if data:
            report(program, "azure_conv", public(data))
        report(program, "The usual size", generated(1))
        report(program, "Ten times that", generated(10))


if __name__ == "__main__":
    main()
