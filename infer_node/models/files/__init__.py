"""Where a model's files are, and how they get there."""
