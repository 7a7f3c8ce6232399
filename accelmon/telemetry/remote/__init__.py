"""Internal. Other machines, through the user's own ssh."""

from accelmon.telemetry.remote.hosts import Hosts, read_hosts

__all__ = ["Hosts", "read_hosts"]
