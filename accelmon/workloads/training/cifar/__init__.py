"""Internal. CIFAR-10 as NumPy arrays: read, downloaded or made up."""
