"""Waiting for what a sampler shows."""

import os
import time
from pathlib import Path


def by_id(sample):
    return {device["id"]: device for device in sample["devices"]}


def statuses(sample):
    return [device["status"] for device in sample["devices"]]


def codes(sample):
    return [problem["code"] for problem in sample["problems"]]


def pick(record, expected):
    """The part of a record that `expected` speaks of."""
    return {key: record[key] for key in expected}


def samples_until(stream, condition, seconds=30):
    """Every sample up to the first that meets the condition."""
    deadline, seen = time.monotonic() + seconds, []
    for sample in stream:
        seen.append(sample)
        if condition(sample):
            return seen
        assert time.monotonic() < deadline, sample
    raise AssertionError("the stream ended")


def until(stream, condition):
    return samples_until(stream, condition)[-1]


def force(**sources):
    """Writes the setting that forces each vendor's source."""
    folder = Path(os.environ["ACCELMON_CONFIG"])
    folder.mkdir(exist_ok=True)
    lines = ["[sources]", *(f'{vendor} = "{source}"' for vendor, source in sources.items())]
    (folder / "settings.toml").write_text("\n".join(lines), encoding="utf-8")
