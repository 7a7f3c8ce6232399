"""Internal. What kernel workloads compute with: one interface, and its form on each back end."""
