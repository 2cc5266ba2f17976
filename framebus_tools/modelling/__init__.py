"""`framebus models`, `tune` and `quantize`."""
