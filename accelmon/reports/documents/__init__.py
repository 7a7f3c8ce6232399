"""Internal. Reports in Markdown and HTML."""
