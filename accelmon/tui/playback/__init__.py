"""Internal. Playing a saved log in the screen."""
