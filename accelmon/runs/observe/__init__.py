"""Internal. Measuring the user's own work: a command, a running process or a block of Python."""
