"""Internal. The screen. Imports run: screens, panes, dialogs, state, app.py, drawing."""
