"""A runner on JAX: it loads a plan, warms it, and serves replayed steps without compiling again.

JAX_PLATFORMS=cpu python examples/jax_runner.py serve plan.yaml
JAX_PLATFORMS=cpu python examples/jax_runner.py measure plan.yaml -o costs.csv
JAX_PLATFORMS=cpu python examples/jax_runner.py compare
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import jax
import jax_model
import numpy as np
import padplan
from numpy.typing import NDArray
from padplan.jax import CountCompiles, ForbidCompile

TOKENS = "tokens"
TIMED_RUNS = 15


class Request(NamedTuple):
    tokens: list[int]
    computed: int


class Runner:
    """The model under one plan. It pads tokens to a bucket, and requests to the engine's limit."""

    def __init__(self, plan: padplan.Plan, weights: jax_model.Weights) -> None:
        self.plan, self.weights, self.guard = plan, weights, padplan.Guard(plan)
        self.requests: int = plan.settings.to_dict()["engine"]["max_num_seqs"]
        self.cache = jax_model.empty_cache(weights, self.requests)
        # A function of its own, so that no runner profits from another's compilations.
        self.forward = jax.jit(partial(jax_model.forward), donate_argnums=1)
        self.tokens = np.zeros(plan.buckets(TOKENS)[-1], np.int32)
        self.lengths, self.computed = np.zeros((2, self.requests), np.int32)

    def padded(self, batch: Sequence[Request], size: int) -> tuple[NDArray[np.int32], ...]:
        if size > len(self.tokens):
            self.tokens = np.zeros(size, np.int32)
        padplan.pad_tokens(self.tokens, [request.tokens for request in batch], size)
        padplan.pad_tokens(self.lengths, [[len(it.tokens) for it in batch]], self.requests)
        padplan.pad_tokens(self.computed, [[it.computed for it in batch]], self.requests)
        return self.tokens[:size], self.lengths, self.computed

    def run(self, batch: Sequence[Request], size: int) -> NDArray[np.float32]:
        """Give the next-token logits of each request, computed at `size` tokens."""
        logits, self.cache = self.forward(self.weights, self.cache, *self.padded(batch, size))
        # Slicing in JAX would compile once for each number of requests.
        return np.asarray(logits)[: len(batch)]

    def profile_run(self) -> int:
        """Run the plan's largest shapes, and give the most working memory of any, in bytes."""
        peak = 0
        for step in self.plan.profile_run():
            if step.phase == TOKENS:
                batch = dummy_batch(step)
                self.run(batch, step.shape)
                arguments = self.weights, self.cache, *self.padded(batch, step.shape)
                memory = self.forward.lower(*arguments).compile().memory_analysis()
                peak = max(peak, memory.temp_size_in_bytes if memory else 0)
        return peak

    def warm_up(self, leave_cold: Collection[int] = ()) -> None:
        for step in self.plan.warmup():
            if step.phase == TOKENS and step.shape not in leave_cold:
                self.run(dummy_batch(step), step.shape)
                self.guard.mark_warm(TOKENS, step.shape)

    def serve(self, batch: Sequence[Request]) -> NDArray[np.float32]:
        return self.run(batch, self.guard.admit(TOKENS, size_of(batch)))


def size_of(batch: Sequence[Request]) -> int:
    return sum(len(request.tokens) for request in batch)


def dummy_batch(step: padplan.WarmupStep) -> list[Request]:
    return [
        Request([0] * group["query_tokens"], group["context_tokens"])
        for group in step.dummy_requests()
        for _ in range(group["count"])
    ]


def batches(steps: Sequence[padplan.Step], most: int) -> Iterator[list[Request]]:
    """Give an even sample of `steps`, with random tokens."""
    random = np.random.default_rng(0)
    for index in np.linspace(0, len(steps) - 1, min(most, len(steps)), dtype=int):
        step = steps[index]
        # A step does not say how long each decoding request is, and only its window matters here.
        parts = [(1, jax_model.WINDOW)] * step.decode_requests + step.prefills
        ids = iter(random.integers(jax_model.VOCABULARY, size=step.tokens).tolist())
        yield [Request([next(ids) for _ in range(query)], computed) for query, computed in parts]


def measure_costs(runner: Runner, path: Path) -> None:
    """Write the time of each rung, and of the size midway between two, as a cost table."""
    rungs = runner.plan.buckets(TOKENS)
    sizes = sorted({*rungs, *((low + high) // 2 for low, high in pairwise(rungs))})
    times: dict[int, list[float]] = {size: [] for size in sizes}
    # The sizes take turns, so that a busy moment does not single one out. The first turn compiles.
    for _ in range(1 + TIMED_RUNS):
        for size in sizes:
            with padplan.LatencyTracker() as latency:
                runner.run([Request([0] * size, 0)], size)
            times[size].append(latency.elapsed * 1000)
    rows = [f"{size},{statistics.median(times[size][1:]):.4f}\n" for size in sizes]
    path.write_text("".join(["tokens,ms\n", *rows]))


class Result(NamedTuple):
    graphs: int
    memory_mb: float
    warmup_s: float
    warmup_cpu_s: float
    padding_percent: float
    serving_s: float
    serving_cpu_s: float
    late_compiles: int


def clocks() -> NDArray[np.float64]:
    return np.array([time.perf_counter(), time.process_time()])


def trial(runners: Sequence[Runner], traffic: Sequence[Sequence[Request]]) -> list[Result]:
    """Start each runner, then let them take turns at every step, so that noise hits all alike."""
    starts = []
    for runner in runners:
        # Otherwise JAX reuses part of its work on sizes that an earlier runner had too.
        jax.clear_caches()  # type: ignore[no-untyped-call, unused-ignore]
        before = clocks()
        with CountCompiles() as compiles:
            memory = runner.profile_run()
            runner.warm_up()
        wall, cpu = clocks() - before
        starts.append((compiles.count, memory / 1e6, wall, cpu))
    for runner in runners[:-1]:
        runner.warm_up()

    seconds = np.zeros((len(runners), 2))
    with ForbidCompile() as late:
        for turn, batch in enumerate(traffic):
            for index in np.roll(range(len(runners)), turn):
                before = clocks()
                with runners[index].guard.strict():
                    runners[index].serve(batch)
                seconds[index] += clocks() - before

    sizes = [size_of(batch) for batch in traffic]
    padded = [sum(runner.guard.admit(TOKENS, size) for size in sizes) for runner in runners]
    return [
        Result(*start, 100 * (tokens / sum(sizes) - 1), wall, cpu, late.count)
        for start, tokens, (wall, cpu) in zip(starts, padded, seconds, strict=True)
    ]


def fitted_plans(
    stock: padplan.Plan, seen: Sequence[padplan.Step], cost: padplan.Cost
) -> dict[str, padplan.Plan]:
    recorder = padplan.Recorder(stock)
    for step in seen:
        recorder.record(TOKENS, step.tokens)
    fit = partial(padplan.fit, stock.settings, recorder.workload())
    return {
        "fitted to tokens": fit().plan,
        "fitted to times": fit(cost=cost).plan,
        "fitted to times, fewer": fit(cost=cost, max_graphs=(stock.graphs + 2) // 2).plan,
    }


def print_results(plans: dict[str, padplan.Plan], results: Sequence[Result]) -> None:
    print(f"{'plan':24}", *Result._fields, TOKENS, sep="  ")
    for (name, plan), result in zip(plans.items(), results, strict=True):
        cells = (f"{round(value, 2):{len(key)}}" for key, value in result._asdict().items())
        print(f"{name:24}", *cells, plan.buckets(TOKENS), sep="  ")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=["serve", "measure", "compare"])
    parser.add_argument("plan", nargs="?", help="a tpu plan file (default: a stock plan)")
    parser.add_argument("--trace", default=Path(__file__).with_name("requests.csv"))
    parser.add_argument("--steps", type=int, default=2000, help="the most steps to serve")
    parser.add_argument("--width", type=int, default=128, help="the model's hidden size")
    parser.add_argument("-o", "--output", type=Path, default="costs.csv", help="for measure")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    default = padplan.Settings("tpu", max_num_seqs=128, max_num_batched_tokens=2048)
    plan = padplan.Plan.load(options.plan) if options.plan else padplan.Plan(default, stock=True)
    weights = jax_model.random_weights(options.width, layers=2)
    if options.job == "measure":
        measure_costs(Runner(plan, weights), options.output)
        return

    steps = [step for step in padplan.Replay(options.trace, plan.settings) if step.tokens]
    plans = {options.plan or "stock": plan}
    if options.job == "compare":
        seen, steps = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        with tempfile.TemporaryDirectory() as folder:
            measure_costs(Runner(plan, weights), Path(folder, "costs.csv"))
            plans |= fitted_plans(plan, seen, padplan.Cost(Path(folder, "costs.csv")))
        print(f"Fitted to the first {len(seen)} steps, and judged on the later ones.")
    traffic = list(batches(steps, options.steps))
    print(f"Serving {len(traffic)} of {len(steps)} steps on {jax.default_backend()}.")
    print_results(plans, trial([Runner(plan, weights) for plan in plans.values()], traffic))


if __name__ == "__main__":
    main()
