"""Where an HTTP server listens."""

import errno
import socket

from common.errors import AddressInUse, UsageError
from common.sanitize import redact


def listen_on(address: str) -> socket.socket:
    """`[ADDRESS:]PORT`. A bare port is on loopback."""
    host, _, port = address.rpartition(":")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        cause = getattr(error, "strerror", "write PORT or ADDRESS:PORT")
        kind = AddressInUse if getattr(error, "errno", None) == errno.EADDRINUSE else UsageError
        raise kind(f"cannot serve HTTP on {redact(address)}: {cause}") from None
