"""Internal. The networks, a file a family. Everything here imports torch."""
