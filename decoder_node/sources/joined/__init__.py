"""Recordings that were joined into one file: splits those that can be played, and reports the rest."""
