"""Which host has which camera."""
