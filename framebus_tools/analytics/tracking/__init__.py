"""Follows objects from frame to frame. Start at `tracker`; the other files are what it knows of each track."""
