"""Internal. Measuring the user's own work: a command, a running process or a block of Python."""

INTERVAL_S = 0.2  # between readings
