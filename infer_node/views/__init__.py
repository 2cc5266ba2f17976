"""Further views of a frame, which its decoder cuts from the full-size picture: tiles, and crops."""
