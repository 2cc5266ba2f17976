"""`framebus report`: the history as counts for each hour or day, in a table, CSV, JSON or a chart."""
