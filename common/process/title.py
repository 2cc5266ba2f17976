"""What a process is called, in its log and in `ps`."""

from setproctitle import setproctitle

from common.log import start_logging


def name_process(name: str) -> None:
    """In `ps`, the name replaces the whole command line, and so any password in it."""
    start_logging(name)
    setproctitle(name)
