"""Internal. A job's runner: its start, its place in the queue, its workers and what it records."""
