"""Time padplan's lookups from Python beside the same jobs in plain Python, in one run.

    maturin develop --release && python benches/python_lookup.py [--peers FILE]

FILE is Python source. Each function in it that is named like a baseline here replaces that one.
"""

import argparse
import bisect
import random
import runpy
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import padplan
from padplan import tpu

Shape = tuple[int, int, int]
CALLS = 2000
ROUNDS = 31


def get_padded_token_len(sizes: list[int], size: int) -> int:
    return sizes[bisect.bisect_left(sizes, size)]


def get_padded_num_reqs_with_upper_limit(count: int, limit: int) -> int:
    return min(1 << (count - 1).bit_length() if count > 8 else 8, limit)


def get_token_paddings(low: int, high: int, gap: int) -> list[int]:
    sizes = [low]
    while sizes[-1] < high:
        sizes.append(sizes[-1] + (gap if 0 < gap < 2 * sizes[-1] else sizes[-1]))
    return sizes


def get_req_paddings(low: int, high: int) -> list[int]:
    sizes = [max(low, 8)]
    while sizes[-1] < high:
        sizes.append(min(2 * sizes[-1], high))
    return sizes


def find_equal_or_closest_greater_config(buckets: list[Shape], shape: Shape) -> Shape | None:
    """Search to the first bucket in tuple order, then scan for one that is large enough."""
    _, query, blocks = shape
    for index in range(bisect.bisect_left(buckets, shape), len(buckets)):
        bucket = buckets[index]
        if bucket[1] >= query and bucket[2] >= blocks:
            return bucket
    return None


class Calls(NamedTuple):
    """A function, and the one to three arguments of each call."""

    function: Callable[..., object]
    arguments: Sequence[tuple[object, ...]]

    def results(self) -> list[object]:
        return [self.function(*arguments) for arguments in self.arguments]

    def timer(self) -> timeit.Timer:
        names = "a, b, c,"[: 3 * len(self.arguments[0])]
        loop = f"for {names} in calls: call({names})"
        scope = {"calls": self.arguments, "call": self.function}
        return timeit.Timer(loop, timer=time.process_time, globals=scope)


def ladder_cases(peers: dict[str, Any]) -> Iterator[tuple[str, Calls, Calls]]:
    def same_calls(name: str, calls: Sequence[tuple[object, ...]]) -> tuple[Calls, Calls]:
        return Calls(getattr(tpu, name), calls), Calls(peers[name], calls)

    for top, gap in [(8192, 0), (16384, 256)]:
        rungs = tpu.get_token_paddings(16, top, gap)
        sizes = [random.randint(1, top) for _ in range(CALLS)]
        ours, theirs = same_calls("get_padded_token_len", [(rungs, size) for size in sizes])
        pad = Calls(padplan.Ladder(rungs).pad, [(size,) for size in sizes])
        yield f"Ladder.pad, {len(rungs)} rungs", pad, theirs
        yield f"tpu.get_padded_token_len, {len(rungs)} rungs", ours, theirs
        name = "get_token_paddings"
        yield f"tpu.{name}, {len(rungs)} rungs", *same_calls(name, [(16, top, gap)] * CALLS)
    name = "get_req_paddings"
    yield f"tpu.{name}", *same_calls(name, [(8, 256)] * CALLS)
    name = "get_padded_num_reqs_with_upper_limit"
    yield f"tpu.{name}", *same_calls(name, [(random.randint(1, 256), 256) for _ in range(CALLS)])


def gaudi_cases(peers: dict[str, Any]) -> Iterator[tuple[str, Calls, Calls]]:
    def prompt() -> Shape:
        query = random.randint(1, 8192)
        return 1, query, random.randint(0, (131072 - query) // 128)

    def decode() -> Shape:
        batch = random.randint(1, 256)
        return batch, 1, random.randint(batch, min(8191, 1024 * batch))

    def versus(
        ours: Callable[..., object], phase: str, buckets: list[Shape], shapes: list[Shape]
    ) -> tuple[Calls, Calls]:
        theirs = peers["find_equal_or_closest_greater_config"]
        return (
            Calls(ours, [(phase, shape) for shape in shapes]),
            Calls(theirs, [(buckets, shape) for shape in shapes]),
        )

    for strategy in ("exp", "lin"):
        settings = padplan.Settings(
            "gaudi",
            env={"VLLM_BUCKETING_STRATEGY": strategy},
            max_num_seqs=256,
            max_num_batched_tokens=8192,
            max_model_len=131072,
            num_blocks=8192,
        )
        plan = padplan.Plan(settings, stock=True)
        guard = padplan.Guard(plan)
        guard.warm_up(lambda step: None)
        for phase, draw in [("prompt", prompt), ("decode", decode)]:
            buckets, shapes = plan.buckets(phase), [draw() for _ in range(CALLS)]
            case = f"{strategy} {phase}, {len(buckets)} buckets"
            hits = [shape for shape in shapes if plan.lookup(phase, shape)]
            yield f"Plan.lookup, {case}", *versus(plan.lookup, phase, buckets, shapes)
            yield f"Guard.admit, {case}", *versus(guard.admit, phase, buckets, hits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="FILE", help="functions that replace the baselines")
    path = parser.parse_args().peers
    peers = globals() | (runpy.run_path(path) if path else {})
    random.seed(1)
    print(f"{'best CPU time, loop included':46}{'padplan ns':>12}{'peer ns':>10}{'ratio':>8}")
    for cases in (ladder_cases, gaudi_cases):
        for name, ours, theirs in cases(peers):
            if ours.results() != theirs.results():
                raise SystemExit(f"{name}: the results differ")
            timers = ours.timer(), theirs.timer()
            # The two take turns, so that a busy machine slows both.
            rounds = [[timer.timeit(1) for timer in timers] for _ in range(ROUNDS)]
            fast, slow = (min(it) * 1e9 / len(ours.arguments) for it in zip(*rounds, strict=True))
            print(f"{name:46}{fast:12.0f}{slow:10.0f}{slow / fast:8.1f}")


if __name__ == "__main__":
    main()
