"""Tracks, the rules for zones and lines, and their totals. No sockets."""
