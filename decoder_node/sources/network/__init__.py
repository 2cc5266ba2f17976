"""The protocols for which FFmpeg alone is not enough, with their logins and TLS."""
