"""Internal. Results as tables, comparisons and files."""
