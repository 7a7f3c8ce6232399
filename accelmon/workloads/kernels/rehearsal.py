"""Tries small sizes first, so that a size that would hang the device is refused instead."""

from collections.abc import Callable
from time import perf_counter

from accelmon.common.units import format_clock, format_seconds
from accelmon.workloads.bench import Bench, Trial, Unsupported

LONGEST_CALL_S = 300

_TELLING_S = 0.02  # a call this long is no longer mostly overhead
_CERTAIN_S = 0.2  # nor is it a moment's wait for a busy core, so a size can be refused on its word
_SMALLEST = 256  # a multiple of any tile that a user's kernel is likely to assume


def seconds_of(bench: Bench, trial: Trial) -> float:
    bench.wait()
    started = perf_counter()
    trial.call()
    bench.wait()
    return perf_counter() - started


def rehearse(bench: Bench, trial_of_size: Callable[[int], Trial], size: int, work: float) -> None:
    """Predicts a call that does `work` from ever larger ones up to half of `size`."""
    small, predicted_s = _SMALLEST, 0.0
    while 2 * small <= size:
        trial = trial_of_size(small)
        seconds = min(seconds_of(bench, trial) for _ in range(2))  # the first may compile
        predicted_s = seconds * work / trial.work
        harmless = predicted_s <= (bench.watchdog_s or LONGEST_CALL_S)
        if seconds >= (_TELLING_S if harmless else _CERTAIN_S):
            break
        small *= 2
    _judge(bench, predicted_s)


def _judge(bench: Bench, predicted_s: float) -> None:
    if predicted_s > LONGEST_CALL_S:
        raise Unsupported(
            f"One call would take about {format_clock(predicted_s)} here, going by a smaller size. "
            "Choose a smaller size, or a precision or kernel that is fast on this device."
        )
    if bench.watchdog_s and predicted_s > bench.watchdog_s:
        raise Unsupported(
            f"One call would take about {format_seconds(predicted_s)}, and the display's watchdog may reset "
            f"this GPU after {bench.watchdog_s:g} s. Choose a smaller size."
        )
    if predicted_s > 1:
        bench.progress(0, f"about {format_seconds(predicted_s)} a call", left_s=4 * predicted_s)
