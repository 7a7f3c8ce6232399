"""Internal. Lines of inked text, their colours, and how they reach the terminal."""
