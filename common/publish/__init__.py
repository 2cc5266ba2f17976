"""The socket that subscribers connect to, and its encryption."""
