"""Compares a stage's results with the CPU's before its first frame, and falls back if they differ."""
