"""Internal. One case across the machines of a torchrun launch.

torchrun starts accelmon once for each rank. The first on each node is that node's runner, with a worker for
each of the node's ranks, and the others leave at once. So a node has one sampler and one set of readings.
"""
