"""Internal. What the machine has to run on, and how a request becomes cases."""
