"""The bus directory: a lock file and two sockets, in a place that only their owner can write to."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common.errors import UsageError

MAX_PATH_BYTES = 107 - len("/control")  # what fits in a Unix socket's address


class Bus:
    """The paths of a bus. The node or a decoder creates the directory, whichever starts first."""

    def __init__(self, directory: str | None) -> None:
        self.directory = Path(directory or _default_directory()).absolute()
        self.control = self.directory / "control"
        self.frames = self.directory / "frames"
        self.frames_endpoint = f"ipc://{self.frames}"
        if len(bytes(self.directory)) > MAX_PATH_BYTES or not str(self.directory).isprintable():
            raise UsageError(f"the bus {self.directory} needs a plain path of {MAX_PATH_BYTES} bytes at most")
        self.check()

    def check(self) -> None:
        """Checks owner and mode: anyone who can write here could impersonate the node and read every camera."""
        try:
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
            link, info = self.directory.lstat(), self.directory.stat()
        except OSError as error:
            raise UsageError(f"cannot use {self.directory} as the bus: {error.strerror}") from None
        if other_owners := {link.st_uid, info.st_uid} - {os.geteuid()}:
            raise UsageError(
                f"the bus {self.directory} belongs to user {min(other_owners)}, and this is user {os.geteuid()}: "
                "run the node and its decoders as one user, or choose another --bus"
            )
        if info.st_mode & stat.S_IWOTH:
            raise UsageError(f"everyone can write to the bus {self.directory}: chmod it to 700, or choose another")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the bus's lock. Without it, a second node could silently take over the sockets."""
        try:
            lock = (self.directory / "lock").open("a")
        except OSError as error:
            raise UsageError(f"cannot write to the bus {self.directory}: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"another node is using the bus {self.directory}") from None
            self._remove_sockets()
            try:
                yield
            finally:
                self._remove_sockets()

    def _remove_sockets(self) -> None:
        for path in (self.control, self.frames):
            if path.is_socket():
                path.unlink()


def _default_directory() -> str:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return f"{runtime}/framebus" if runtime else f"/tmp/framebus-{os.geteuid()}"
