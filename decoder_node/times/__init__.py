"""Reads the times that recorders write: in the names of files, and inside them."""
