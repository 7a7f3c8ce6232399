"""A saved log's readings: one for each moment, though several tools told of it, with all that is in doubt."""

from collections.abc import Iterator

from accelmon.telemetry.formats.amd_smi import with_static
from accelmon.telemetry.formats.detect import read_sections
from accelmon.telemetry.formats.sections import Format, Sections
from accelmon.telemetry.formats.values import CutShort, FormatError
from accelmon.telemetry.metrics import METRICS
from accelmon.telemetry.sample import Sample, new_problem

_SAME_S = 2.0  # a stamp may be in whole seconds, and a tool takes up to another to start


def _figures(sample: Sample) -> set[tuple[str, str]]:
    return {
        (device["id"], key) for device in sample["devices"] for key in METRICS if device.get(key) is not None
    }


def _joined(earlier: Sample, later: Sample) -> Sample | None:
    """Of samples in two formats. With no time to go by, they are one if neither repeats the other."""
    if earlier["host"] or later["host"]:
        return None
    if later["time"] is None:
        same = _figures(earlier).isdisjoint(_figures(later))
    else:
        same = earlier["time"] is not None and abs(later["time"] - earlier["time"]) < _SAME_S
    if not same:
        return None
    devices = [*earlier["devices"], *with_static(later["devices"], earlier["devices"])]
    return {**later, "time": earlier["time"], "devices": list({one["id"]: one for one in devices}.values())}


def readings_of(lines: Sections) -> Iterator[Sample]:
    """Each waits for the next, so that the last can say what is wrong with the rest of the log."""
    held = fault = None
    formats: list[Format | None] = []  # that `held` came from
    cut = []
    try:
        for sample in read_sections(lines):
            if held and lines.format not in formats and (both := _joined(held, sample)):
                held, formats = both, [*formats, lines.format]
                continue
            if held:
                yield held
            held, formats = sample, [lines.format]
    except (FormatError, OSError) as error:
        if held and isinstance(error, CutShort):
            cut = [new_problem("log-cut", f"The end of the log is left out: {error}")]
        else:
            fault = error
    if held:
        untold = [note for note in lines.notes() if note not in held["problems"]]
        yield {**held, "problems": [*held["problems"], *untold, *cut]}
    if fault:
        raise fault
