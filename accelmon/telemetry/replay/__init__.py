"""Internal. A saved log, summed up or played."""

from accelmon.telemetry.replay.player import Replay

__all__ = ["Replay"]
