"""Internal. The OpenCL kernels, and what builds, tunes and launches them."""
