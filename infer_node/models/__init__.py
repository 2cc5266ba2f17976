"""Finding a model, recognising its family, and reading its outputs."""
