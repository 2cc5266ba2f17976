"""The `framebus` command, for a process that starts it as its child."""

from framebus_tools.cli.command import main

main()
