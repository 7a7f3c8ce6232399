"""Internal. The sampler process, and how its parent talks to it."""
