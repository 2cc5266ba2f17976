"""Standard input, a named pipe, or a shell's `<(…)`: a file that can be read only once."""

import fcntl
import os
import re
import select
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from common.errors import UsageError
from decoder_node import watchdog
from decoder_node.errors import SourceError
from decoder_node.sources.byte_stream import CHUNK_BYTES, ByteStream

READ_ONCE = "a pipe cannot be read again: start over, or save it to a file"

_STDIN = ("-", "/dev/stdin")
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")


@dataclass(eq=False)
class Pipe:
    """A named pipe has a `path`. Any other has an `fd`, which a child process must inherit."""

    name: str
    path: str = ""
    fd: int | None = None
    _opened: bool = False

    @classmethod
    def named_by(cls, text: str, name: str) -> "Pipe | None":
        number = 0 if text in _STDIN else int(match[1]) if (match := _DESCRIPTOR.fullmatch(text)) else None
        try:
            if number is None:
                return cls(name, os.path.abspath(text)) if stat.S_ISFIFO(os.stat(text).st_mode) else None
            if os.isatty(number):
                raise UsageError(f"{name} is a terminal: pipe a video into it, as in `cat gate.ts | framebus run -i -`")
            return cls(name, fd=number or fcntl.fcntl(0, fcntl.F_DUPFD_CLOEXEC, 3))  # a child's 0 is its lifeline
        except (OSError, ValueError, OverflowError):
            return None

    def open(self, stack: ExitStack) -> ByteStream:
        if self._opened:
            raise SourceError(f"{self.name}: decoding was interrupted, and {READ_ONCE}")
        self._opened, fd = True, self.fd
        if fd is None:
            fd = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, fd)
        return ByteStream(_chunks(fd), os.path.basename(self.path))


def is_descriptor(text: str) -> bool:
    return text in _STDIN or bool(_DESCRIPTOR.fullmatch(text))


def _chunks(fd: int) -> Iterator[bytes]:
    """Reads until the writer closes the pipe. Waiting for it has no time limit, and does not count as a stall."""
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    while True:
        while not poll.poll(1000):
            watchdog.progress.set()
        if not (chunk := os.read(fd, CHUNK_BYTES)):
            return
        yield chunk
