"""`framebus view`: a web page of the channels."""
