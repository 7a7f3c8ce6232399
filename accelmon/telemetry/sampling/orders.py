"""What the sampler process is told as it starts."""

from typing import TypedDict


class Orders(TypedDict):
    parent: int
    interval: float
    start_s: float  # how long the first sample may wait for drivers and tools to start
    hurry: bool  # write a sample at once, before there are two readings to take rates from
    sources: dict[str, str]  # vendor -> the one source to use
    vendors: list[str]  # those to read; all if empty
    careful: bool  # say what is about to be read
    suspects: list[str]  # the cards or vendors that crashed an earlier sampler
    rest_s: float  # how long to leave the suspects alone
