"""Internal. What runs in the sampler process."""
