"""The decoder's end of the bus."""
