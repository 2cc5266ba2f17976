"""CURVE encryption for the publishing socket. Only subscribers whose public key is in a folder may connect."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from common.errors import UsageError
from framebus.keys import public_key, secret_key

log = logging.getLogger(__name__)

_MAX_WARNINGS = 100


class _AllowList:
    """Reads the folder at each handshake, so that keys can be added and removed without a restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._warned: set[str] = set()

    def keys(self) -> Iterator[bytes]:
        for path in self._folder.glob("[!.]*.key"):
            try:
                yield public_key(path)
            except ValueError as error:
                self._warn_once(str(error))

    def callback(self, domain: str, key: bytes) -> bool:
        if not (allowed := key in self.keys()):
            self._warn_once(f"refused a subscriber, because its key {key.decode()} is not in {self._folder}")
        return allowed

    def _warn_once(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(text)
            log.warning("%s", text)


@contextmanager
def encrypted(socket: "zmq.Socket[bytes]", key_file: str | None, allowed_keys: str | None) -> Iterator[None]:
    """Enter before the socket binds, and leave after it closes: with no authenticator, CURVE admits any key."""
    if not (key_file and allowed_keys):
        raise UsageError("--secret-key and --allowed-keys go together")
    allow_list = _AllowList(Path(allowed_keys))
    if not list(allow_list.keys()):
        raise UsageError(f"--allowed-keys must be a folder with a client's .key file in it, and {allowed_keys} is not")
    try:
        socket.curve_secretkey = secret_key(key_file)
    except ValueError as error:
        raise UsageError(str(error)) from None
    socket.curve_server, socket.zap_domain = True, b"framebus"
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    try:
        authenticator.configure_curve_callback("framebus", allow_list)
        yield
    finally:
        authenticator.stop()
