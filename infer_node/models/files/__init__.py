"""Finds or downloads a model's files, and reads its labels and metadata."""
