"""Runs `framebus run` as a child, and yields its frames. `framebus_tools.cli.analyse` is the child's side."""

import json
import logging
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec

from framebus.messages import Frame
from framebus.stored import to_entry

log = logging.getLogger("framebus")

Source = str | os.PathLike[str]

_GRACE_SECONDS = 10.0
_LINES_KEPT = 10
_USAGE_STATUS = 2


def analyse(
    source: Source | Iterable[Source] | None = None, model: Source | None = None, **options: object
) -> Generator[Frame, None, None]:
    """Yield each analysed frame of a source, or of a list of them. Closing or dropping the generator ends the run.

    Args:
        source: Files, folders or addresses. Their channels are "0", "1", … Without it, the cameras of `config`.
        model: A catalogue name, or a model's file.
        options: The long flags of `framebus run`, with _ for -, such as `fps=5` and `classes=["person"]`.

    Raises:
        ImportError: Only the light client is installed.
        ValueError: An option, the model or the site's file cannot be used.
        RuntimeError: A source or the run failed. The other sources' frames are yielded first.
    """
    if find_spec("framebus_tools") is None:
        raise ImportError(
            "framebus.analyse needs the whole of framebus, and only framebus-client is installed: "
            "run `pip uninstall framebus-client`, and then `pip install` the wheel, URL or clone of framebus"
        )
    if isinstance(source, int):
        raise TypeError(f'a source is a path or an address, such as "/dev/video{source}"')
    listed = [] if source is None else [source] if isinstance(source, str | bytes | os.PathLike) else list(source)
    sources = list(map(os.fsdecode, listed))
    if source is not None and not (sources and all(sources)):
        raise ValueError("a source, or the list of them, is empty")
    values = {name: _plain(value) for name, value in {"model": model, **options}.items() if value is not None}
    return _run(json.dumps([sources, values]).encode(), "-" in sources)


def _plain(value: object) -> bool | str | list[object]:
    if isinstance(value, bool):
        return value
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    return list(map(_plain, value)) if isinstance(value, Iterable) else str(value)


def _run(request: bytes, reads_stdin: bool) -> Generator[Frame, None, None]:
    """The request goes through a pipe, because it may hold passwords, which `ps` would show."""
    parent, (theirs, ours), child_log = os.getpid(), os.pipe(), _ChildLog()
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "framebus_tools.cli.analyse", str(parent), str(theirs)],
            stdin=None if reads_stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=child_log.writer,
            pass_fds=[theirs],
            start_new_session=True,  # Ctrl-C is for the caller alone
        )
    except OSError:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
        os.close(child_log.writer)
    try:
        with suppress(BrokenPipeError), open(ours, "wb") as pipe:
            pipe.write(request)
        for line in child.stdout or ():
            entry = to_entry(line) if line.endswith(b"\n") else None  # a kill may cut the last
            if entry and isinstance(entry.message, Frame):
                yield entry.message
        child.wait()
    finally:
        if os.getpid() == parent:  # a fork of the caller has a copy of this generator
            _end(child)
            child_log.wait()
    if status := child.returncode:
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        raise (ValueError if status == _USAGE_STATUS else RuntimeError)(f"framebus run {ending}{child_log.reason}")


def _end(child: "subprocess.Popen[bytes]") -> None:
    """Stops the child, reading its output to the end so that it can finish storing. Its own children die with it."""
    child.terminate()
    try:
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=_GRACE_SECONDS)
    finally:
        with child:
            child.kill()


class _ChildLog:
    """Passes the child's log on to our logger, and keeps its last errors."""

    def __init__(self) -> None:
        reader, self.writer = os.pipe()
        self._errors: deque[str] = deque(maxlen=_LINES_KEPT)
        self._other_lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._thread = threading.Thread(target=self._forward, args=(reader,), name="framebus-log", daemon=True)
        self._thread.start()

    @property
    def reason(self) -> str:
        lines = "\n".join(self._errors or self._other_lines)
        return lines and f": {lines}"

    def wait(self) -> None:
        """Waits until every process that writes to the log has ended."""
        if not sys.is_finalizing() and self._thread is not threading.current_thread():
            self._thread.join(_GRACE_SECONDS)

    def _forward(self, reader: int) -> None:
        with open(reader, encoding="utf-8", errors="replace") as lines:
            for line in filter(str.strip, lines):
                try:
                    record = json.loads(line)
                    level = logging.getLevelNamesMapping()[record["level"].upper()]
                    who = f"channel {record['channel']}: " if "channel" in record else ""
                    text = "\n".join(filter(None, (who + record["message"], record.get("traceback"))))
                except (ValueError, KeyError, TypeError):  # a native library's print
                    level, text = logging.WARNING, line.rstrip()
                    self._other_lines.append(text)
                if level >= logging.ERROR:
                    self._errors.append(text)
                log.log(level, "%s", text)
