"""Render nodes, libva, and the comparison that checks a GPU's pictures."""
