"""Decoding and scaling on an Intel GPU, with a small binding of oneVPL 2.x."""
