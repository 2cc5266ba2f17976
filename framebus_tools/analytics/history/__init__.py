"""The history in `totals.sqlite`: how it is written, replaced, expired and opened for reading."""
