"""Internal. What tools print, turned into samples. Nothing here opens a file or starts a program."""
