"""How long the rest of a job will take."""

from collections.abc import Sequence
from statistics import fmean

from accelmon.jobs.records import Case

_SETUP_S = 1.0  # a guess, until a case has shown what it takes beside its timing


def _key(case: Case) -> str:
    return f"{case['workload']} {case['device']} {case['params']}"


class Pace:
    """A case is expected to take what its last repeat took, or else what cases have taken on average."""

    def __init__(self) -> None:
        self._took_s: dict[str, float] = {}
        self._current: Case | None = None
        self._known_s = 0.0  # of the later cases that have run before
        self._unknown = 0
        self._mean_s: float | None = None

    def begin(self, case: Case, later: Sequence[Case]) -> None:
        times = [self._took_s.get(_key(other)) for other in later]
        self._current, self._known_s, self._unknown = case, sum(filter(None, times)), times.count(None)
        self._mean_s = fmean(self._took_s.values()) if self._took_s else None

    def end(self, case: Case, took_s: float) -> None:
        self._took_s[_key(case)] = took_s

    def job_left_s(self, elapsed_s: float, case_left_s: float | None) -> float | None:
        """`case_left_s` is the worker's word, which it has only once it is timing."""
        case = self._current
        if case is None or case["min_time_s"] is None:
            return None
        if case_left_s is None:
            expected_s = self._took_s.get(_key(case)) or self._mean_s or 0
            case_left_s = max(expected_s - elapsed_s, case["min_time_s"] + _SETUP_S)
        return case_left_s + self._known_s + self._unknown * (self._mean_s or elapsed_s + case_left_s)
