"""Further views of a frame, cut from its full-size picture: tiles, and crops for secondary models."""
