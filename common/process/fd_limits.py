"""The limit on open files."""

import resource

from common.errors import UsageError

BASE_FDS = 48  # ZeroMQ's, the libraries' and our own, before any channel
FDS_PER_CHANNEL = 2  # in the node: its two sockets. A memfd slot costs none.
FDS_PER_SURFACE = 2


def require_fds(needed: int, purpose: str) -> None:
    """Lift the soft limit to the hard one, and say so if even that is too low."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise UsageError(f"the limit on open files is {hard}, and {purpose} needs {needed}: raise it with ulimit -n")
    if soft < hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
