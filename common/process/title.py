"""What a process is called, in its log and in `ps`."""

from setproctitle import getproctitle, setproctitle

from common.log import start_logging

# The library locates the command line from the environment's memory. It must do so before any variable is changed.
getproctitle()


def name_process(name: str) -> None:
    start_logging(name)
    show_in_ps(name)


def show_in_ps(title: str) -> None:
    """The title replaces the whole command line, and so any password in it."""
    setproctitle(title)
