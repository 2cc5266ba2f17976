"""The `framebus` command, its flags, and the order in which settings apply."""

from framebus_tools.cli.command import main

__all__ = ["main"]
