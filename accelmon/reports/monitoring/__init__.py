"""Internal. What the devices do or did, in words: readings, processes, users, a log and the history."""
