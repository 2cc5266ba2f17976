"""The commands that are built on the public `Subscriber`. Each is a process of its own, so none can slow inference."""
