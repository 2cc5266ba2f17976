"""`framebus status`, and the state of channels and nodes, which the view shows too."""
