"""What a run has to do: a job for each source or camera."""
