"""Internal. The training loops, and what they share. Everything here imports torch."""
