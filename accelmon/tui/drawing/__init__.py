"""Internal. Lines of inked text, and how they reach the terminal."""
