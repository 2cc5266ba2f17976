"""What the history page reads: a tracker's --state and --snapshots."""
