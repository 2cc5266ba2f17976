"""What a process is called, in its log and in `ps`."""

from setproctitle import getproctitle, setproctitle

from common.log import start_logging

getproctitle()  # now, since the library finds the command line by way of the first variable, which we may yet replace


def name_process(name: str) -> None:
    start_logging(name)
    show_in_ps(name)


def show_in_ps(title: str) -> None:
    """The title replaces the whole command line, and so any password in it."""
    setproctitle(title)
