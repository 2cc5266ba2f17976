"""The decoder: one channel's source → decode → fit → slot."""
