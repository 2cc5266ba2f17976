"""`framebus export`: stored results in the formats of other programs."""
