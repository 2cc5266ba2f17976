"""`framebus track`: detections → tracks → events → totals."""
