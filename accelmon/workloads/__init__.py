"""Internal. What can be run."""
