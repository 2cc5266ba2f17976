"""`framebus run`: a node and its decoders, supervised."""
