"""Internal. The logs and the summary of Lambda's benchmark suite, read and written."""
