"""`--output-dir`: the results of files, their manifest, and resuming."""
