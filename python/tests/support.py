"""Paths and data that several test files use."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[2]


def golden(name):
    lines = (ROOT / "tests/data/golden" / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def raised(result):
    return isinstance(result, dict) and "error" in result
