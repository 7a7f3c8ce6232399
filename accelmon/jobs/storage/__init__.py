"""Internal. Where jobs are kept: the SQLite store, and a folder for each."""
