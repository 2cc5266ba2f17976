"""Signals, child processes, limits and retries."""
