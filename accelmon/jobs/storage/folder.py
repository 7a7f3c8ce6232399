"""A job's folder: the events that viewers follow, its output, and the file that cancels it."""

import shutil
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from accelmon.common.folders import data_folder, local_folder, make_private

_TAIL_BYTES = 8192


class JobFolder:
    def __init__(self, job_uuid: str) -> None:
        name = str(UUID(job_uuid))  # an imported job's must never name another path
        self.path = data_folder() / "jobs" / name
        with suppress(OSError):
            if (spare := local_folder() / "jobs" / name).exists():
                self.path = spare

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def log(self) -> Path:
        return self.path / "output.log"

    @property
    def cancel_file(self) -> Path:
        return self.path / "cancel"

    def prepare(self) -> None:
        """Readies the folder for a new runner. Where home is full or read-only, a local one stands in."""
        try:
            self._reset()
        except OSError:
            with suppress(OSError):  # with no folder at all, the launcher still hears the results
                self.path = local_folder() / "jobs" / self.path.name
                self._reset()

    def _reset(self) -> None:
        make_private(self.path)
        self.cancel_file.unlink(missing_ok=True)
        self.events.write_bytes(b"")
        self.log.touch()

    def output(self, since: int = 0) -> str:
        """From that byte on."""
        try:
            with self.log.open("rb") as log:
                log.seek(since)
                return log.read().decode("utf-8", "replace")
        except OSError:
            return ""

    def last_lines(self, count: int, since: int = 0) -> list[str]:
        lines = self.output(max(since, self.log_size() - _TAIL_BYTES)).splitlines()
        return [line for line in lines if line.strip()][-count:]

    def log_size(self) -> int:
        try:
            return self.log.stat().st_size
        except OSError:
            return 0

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
