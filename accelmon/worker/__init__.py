"""Internal. The process that holds a compute context, and checks and times cases."""
