"""The last readings of a long log, from its two ends.

The start sets the reader up, and then the file skips to its end. Wherever that might not give what reading
all of it does, this gives nothing.
"""

import string
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from accelmon.telemetry.formats.detect import sections
from accelmon.telemetry.formats.lines import decoded_lines
from accelmon.telemetry.formats.moments import readings_of
from accelmon.telemetry.formats.sections import ZEROS
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import Sample

LONG_BYTES = 2**20

_ENOUGH = 10  # readings of each machine, in each stretch
_UNSETTLED = 4  # after a skip, so many samples may be pieces of two
_LEAST_END_BYTES = 2**15
_LOOKS = 16  # in a log that names machines, in case one comes and goes
_CHUNK_BYTES = 2**18


class _Skim:
    def __init__(self, path: Path, columns: str | None) -> None:
        self._path, self._size = path, path.stat().st_size
        self._lines = sections(self._source(), columns)
        self._counts: Counter[str | None] = Counter()  # of the present stretch's samples, by host
        self._stretches: list[dict[str | None, Sample]] = [{}]  # the last samples of each
        self._unsettled = self._notes = 0
        self._skipped = 0, 0  # from where and to where

    def _from(self, start: int) -> Iterator[str]:
        with self._path.open("rb") as file:
            if start:
                file.seek(start)
                file.readline(LONG_BYTES)
                self._unsettled, self._lines.muted = _UNSETTLED, True
                self._counts.clear()
                self._stretches.append({})
            yield from decoded_lines(file)

    def _has_enough(self) -> bool:
        hosts = self._stretches[0]
        return bool(hosts) and all(self._counts[host] >= _ENOUGH for host in hosts)

    def _source(self) -> Iterator[str]:
        read = 0
        for line in self._from(0):
            yield line
            read += len(line)
            if read < self._size / 8 and not self._lines.needs_whole and self._has_enough():
                break
        else:
            return
        self._notes = len(self._lines.notes())
        end = self._size - max(2 * read, _LEAST_END_BYTES)
        self._skipped = read, end
        for look in range(1, _LOOKS) if any(self._stretches[0]) else ():
            for line in self._from(end * look // _LOOKS):
                yield line
                if self._has_enough():
                    break
            else:
                raise FormatError("a machine's readings end early.")
        yield from self._from(end)

    def _header_holds(self, header: str) -> bool:
        """Whether the header that was last met is the one that the last rows stand under.

        Any header has letters that rows lack, and memory is searched for a single byte at many GB/s.
        """
        (start, end), known = self._skipped, header.encode()
        with self._path.open("rb") as file:
            file.seek(end)
            rows = file.read()
            if known in rows:
                return True
            letters = [letter for letter in f"{string.ascii_lowercase}_".encode() if letter not in rows]
            file.seek(start)
            file.readline(LONG_BYTES)
            while file.tell() < end and (chunk := file.read(_CHUNK_BYTES)):
                rest = file.readline(LONG_BYTES)
                if any(letter in chunk or letter in rest for letter in letters):
                    lines = map(bytes.rstrip, (chunk + rest).splitlines())
                    unlike = {line.translate(ZEROS): line for line in lines if line != known}
                    if any(self._lines.format_of(line.decode(errors="replace")) for line in unlike.values()):
                        return False
        return bool(letters)

    def last_samples(self) -> list[Sample] | None:
        header = ""
        for sample in readings_of(self._lines):
            if self._unsettled:
                self._unsettled -= 1
                self._lines.muted = self._unsettled > 0
                continue
            self._counts[sample["host"]] += 1
            self._stretches[-1][sample["host"]] = sample
            header = self._lines.header
        first, last = self._stretches[0], self._stretches[-1]
        is_regular = last is first or (
            all(_devices(stretch) == _devices(first) for stretch in self._stretches)
            and len(self._lines.notes()) == self._notes
            and not self._lines.needs_whole
            and self._header_holds(header)
        )
        return [last[host] for host in first] if is_regular else None


def _devices(samples: dict[str | None, Sample]) -> dict[str | None, list[str]]:
    return {host: [device["id"] for device in sample["devices"]] for host, sample in samples.items()}


def from_the_ends(path: Path, columns: str | None) -> list[Sample] | None:
    """The last reading of each machine, or None if the log must be read whole."""
    try:
        if not path.is_file() or path.stat().st_size < LONG_BYTES:
            return None
        with path.open("rb") as file:
            if b"\0" in file.read(100):  # compressed, or UTF-16
                return None
        return _Skim(path, columns).last_samples()
    except (FormatError, OSError):
        return None  # reading it whole gives the cause, with the right line
