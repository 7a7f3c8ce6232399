"""Parsed samples in a temporary file, so that a log of any format, a pipe included, can be sought in."""

import marshal
import os
import tempfile
import zlib
from bisect import bisect_right
from typing import NamedTuple

from accelmon.telemetry.sample import Sample

_BLOCK_BYTES = 2**19

_Entries = list[tuple[float, bytes]]


class _Block(NamedTuple):
    first: int  # the number of its first sample
    position_s: float
    offset: int
    size: int


class Spool:
    """Samples by number, each with its position in the log. Its user keeps threads apart."""

    def __init__(self) -> None:
        self.count = 0
        self._file = tempfile.TemporaryFile(prefix="accelmon-replay-")  # noqa: SIM115
        self._blocks: list[_Block] = []
        self._tail: _Entries = []  # not written yet
        self._tail_bytes = 0
        self._cached: tuple[_Block, _Entries] | None = None

    def append(self, position_s: float, sample: Sample) -> None:
        if self._tail_bytes > _BLOCK_BYTES:
            packed = zlib.compress(marshal.dumps(self._tail), 1)
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(packed)
            self._file.flush()
            self._blocks.append(_Block(self.count - len(self._tail), self._tail[0][0], offset, len(packed)))
            self._tail, self._tail_bytes = [], 0
        self._tail.append((position_s, marshal.dumps(dict(sample))))
        self._tail_bytes += len(self._tail[-1][1])
        self.count += 1

    def _read(self, block: _Block) -> _Entries:
        if not self._cached or self._cached[0] != block:
            self._file.seek(block.offset)
            self._cached = block, marshal.loads(zlib.decompress(self._file.read(block.size)))
        return self._cached[1]

    def get(self, number: int) -> tuple[float, Sample]:
        first, entries = self.count - len(self._tail), self._tail
        if number < first:
            block = self._blocks[bisect_right(self._blocks, number, key=lambda block: block.first) - 1]
            first, entries = block.first, self._read(block)
        position_s, packed = entries[number - first]
        return position_s, marshal.loads(packed)

    def count_until(self, position_s: float) -> int:
        """How many samples lie at or before the position."""
        first, entries = self.count - len(self._tail), self._tail
        if self._blocks and position_s < entries[0][0]:
            place = bisect_right(self._blocks, position_s, key=lambda block: block.position_s)
            block = self._blocks[max(0, place - 1)]
            first, entries = block.first, self._read(block)
        return first + bisect_right(entries, position_s, key=lambda entry: entry[0])

    def close(self) -> None:
        self._file.close()
