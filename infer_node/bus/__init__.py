"""The node's end of the bus."""
