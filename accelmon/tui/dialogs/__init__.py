"""Internal. What opens over a screen, made of Textual's own widgets."""
