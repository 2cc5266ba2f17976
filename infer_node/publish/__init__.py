"""Results, on their way to subscribers and to `framebus run`."""
